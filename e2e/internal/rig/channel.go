package rig

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/landfall-agent/landfall/e2e/internal/rig/guest"
)

// A channel runs commands in a VM, through the helper in e2e/internal/rig/guest.
type channel struct {
	conn   net.Conn
	closed chan struct{}

	mu      sync.Mutex
	up      bool
	lastID  int
	waiting map[int]chan guest.Reply
}

func newChannel(conn net.Conn) *channel {
	c := &channel{conn: conn, closed: make(chan struct{}), waiting: map[int]chan guest.Reply{}}
	go c.read()
	return c
}

func (c *channel) read() {
	defer close(c.closed)
	lines := bufio.NewReader(c.conn)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		var reply guest.Reply
		if json.Unmarshal(line, &reply) != nil {
			continue // cut short by a reboot
		}
		c.mu.Lock()
		c.up = true
		for id, waiter := range c.waiting {
			switch reply.ID {
			case 0:
				waiter <- guest.Reply{Code: -1, Stderr: []byte("the machine rebooted")}
			case id:
				waiter <- reply
			default:
				continue
			}
			delete(c.waiting, id)
		}
		c.mu.Unlock()
	}
}

func (c *channel) send(request guest.Request) (<-chan guest.Reply, error) {
	c.mu.Lock()
	if !c.up {
		c.mu.Unlock()
		return nil, errors.New("the machine does not take commands yet")
	}
	c.lastID++
	request.ID = c.lastID
	answer := make(chan guest.Reply, 1)
	c.waiting[request.ID] = answer
	c.mu.Unlock()
	return answer, json.NewEncoder(c.conn).Encode(request)
}

func (c *channel) run(ctx context.Context, script, input string) Result {
	answer, err := c.send(guest.Request{Script: script, Input: []byte(input)})
	if err != nil {
		return resultOf("", "", err)
	}
	select {
	case reply := <-answer:
		return Result{Stdout: string(reply.Stdout), Stderr: string(reply.Stderr), Code: reply.Code}
	case <-c.closed:
		return resultOf("", "", errors.New("the machine is off"))
	case <-ctx.Done():
		return resultOf("", "", ctx.Err())
	}
}

func (c *channel) close() {
	_ = c.conn.Close()
	<-c.closed
}

// A monitor speaks QMP, QEMU's control protocol.
type monitor struct {
	conn    net.Conn
	answers *json.Decoder
}

func (m *monitor) call(command string, arguments map[string]any) (json.RawMessage, error) {
	request := map[string]any{"execute": command}
	if arguments != nil {
		request["arguments"] = arguments
	}
	if err := json.NewEncoder(m.conn).Encode(request); err != nil {
		return nil, err
	}
	for {
		var answer struct {
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		switch err := m.answers.Decode(&answer); {
		case err != nil:
			return nil, fmt.Errorf("QMP %s: %w", command, err)
		case answer.Error != nil:
			return nil, fmt.Errorf("QMP %s: %s", command, answer.Error.Desc)
		case answer.Return != nil:
			return answer.Return, nil
		}
		// Anything else is the greeting or an event.
	}
}
