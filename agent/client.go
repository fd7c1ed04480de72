package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// ErrNotRunning means that no daemon answered, or that it went away before it had.
var ErrNotRunning = errors.New("the daemon is not running")

// Client talks to the daemon on this machine. Anyone may read the status; all else
// needs root.
type Client struct{ socket string }

// NewClient returns a client of the daemon at socket, which is usually SocketPath.
func NewClient(socket string) *Client { return &Client{socket: socket} }

// Status returns the node's status.
func (c *Client) Status(ctx context.Context) (current Status, err error) {
	err = c.call(ctx, request{Op: opStatus}, func(r reply) (bool, error) {
		if r.Status != nil {
			current = *r.Status
		}
		return true, nil
	})
	return current, err
}

// Watch calls see with the status, and again whenever it has changed, for as long
// as see returns true.
func (c *Client) Watch(ctx context.Context, see func(Status) bool) error {
	return c.call(ctx, request{Op: opStatus, Follow: true}, func(r reply) (bool, error) {
		return r.Status == nil || see(*r.Status), nil
	})
}

// Logs writes a step's output to w, or every step's if step is empty. With follow it
// goes on until the step, or the boot, has ended.
func (c *Client) Logs(ctx context.Context, step string, follow bool, w io.Writer) error {
	return c.copy(ctx, request{Op: opLogs, Name: step, Follow: follow}, w)
}

// TimedLogs is Logs with the time before each line.
func (c *Client) TimedLogs(ctx context.Context, step string, follow bool, w io.Writer) error {
	return c.copy(ctx, request{Op: opLogs, Name: step, Follow: follow, Timestamps: true}, w)
}

func (c *Client) copy(ctx context.Context, asked request, w io.Writer) error {
	return c.call(ctx, asked, func(r reply) (bool, error) {
		_, err := w.Write(r.Output)
		return true, err
	})
}

// Apply has the daemon read the configuration again and take it up, and returns what
// becomes of the steps. It does not wait for them. After an error nothing has changed.
func (c *Client) Apply(ctx context.Context, what Apply) (changes []Change, err error) {
	err = c.call(ctx, request{Op: opApply, Apply: what}, func(r reply) (bool, error) {
		changes = append(changes, r.Changes...)
		return true, nil
	})
	return changes, err
}

// AwaitIdle waits while a step has failed and the boot still has work that does not follow it.
func (c *Client) AwaitIdle(ctx context.Context) error {
	return c.call(ctx, request{Op: opIdle}, nil)
}

// Retry has a step run again. It does not wait for the step.
func (c *Client) Retry(ctx context.Context, step string) error {
	return c.call(ctx, request{Op: opRetry, Name: step}, nil)
}

// Skip accepts a step as it is, ending it first if it is running.
func (c *Client) Skip(ctx context.Context, step string) error {
	return c.call(ctx, request{Op: opSkip, Name: step}, nil)
}

// Drain stops the steps, runs the teardown and unmounts; force ends whatever is in
// the way. It returns within timeout and five seconds, and with nil only if the
// volumes are safe to detach.
func (c *Client) Drain(ctx context.Context, timeout time.Duration, force bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout+drainOverrun+500*time.Millisecond,
		errors.New("the daemon does not answer, so the volumes are not safe to detach"))
	defer cancel()
	return c.call(ctx, request{Op: opDrain, Timeout: timeout, Force: force}, nil)
}

// Resume undoes a drain. It does not wait for the volumes.
func (c *Client) Resume(ctx context.Context) error {
	return c.call(ctx, request{Op: opResume}, nil)
}

// Hold waits until the boot has passed a point: "network" (its configuration is
// written), "guard" (the image's services may start), "login" (accounts
// and the volumes at hand are set up) or "final" (cloud-config has ended).
func (c *Client) Hold(ctx context.Context, point string) error {
	return c.call(ctx, request{Op: opHold, Name: point}, nil)
}

// Teardown runs the teardown steps if the machine is shutting down.
func (c *Client) Teardown(ctx context.Context, timeout time.Duration) error {
	return c.call(ctx, request{Op: opShutdown, Timeout: timeout}, nil)
}

func (c *Client) call(ctx context.Context, asked request, receive func(reply) (more bool, err error)) error {
	lost := func(err error) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return fmt.Errorf("%w (%w)", ErrNotRunning, err)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.socket)
	if err != nil {
		return lost(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := json.NewEncoder(conn).Encode(asked); err != nil {
		return lost(err)
	}
	for replies := json.NewDecoder(conn); ; {
		var r reply
		switch err := replies.Decode(&r); {
		case err != nil:
			return lost(err)
		case r.Error != "":
			return errors.New(r.Error)
		case r.End:
			return nil
		case receive != nil:
			if more, err := receive(r); err != nil || !more {
				return err
			}
		}
	}
}
