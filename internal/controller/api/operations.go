package api

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// CodeTimedOut is the code of the problem of a node that did not finish in time.
const CodeTimedOut = "timed_out"

const (
	// DefaultDrainTimeout is what a drain gets unless it is told otherwise.
	DefaultDrainTimeout = 2 * time.Minute
	// DrainGrace is how long past its timeout a node may take to say how a drain ended:
	// the agent's own five seconds, and one for the way back.
	DrainGrace = 6 * time.Second

	repairTimeout  = 30 * time.Second
	streamProtocol = "landfall-stream/1"
)

type drainRequest struct {
	Timeout string `json:"timeout,omitempty"`
	Force   bool   `json:"force,omitempty"`
}

type stepRequest struct {
	Step string `json:"step"`
}

func (c call) open(ctx context.Context, request tunnel.Request) (net.Conn, error) {
	request.Who = c.who
	return c.registry.Open(ctx, c.PathValue("name"), request)
}

// perform waits for an operation that has no output, for so long and no longer.
func (c call) perform(request tunnel.Request, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(c.Context(), limit)
	defer cancel()
	conn, err := c.open(ctx, request)
	if err == nil {
		err = collect(ctx, conn, io.Discard)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return tunnel.Problemf(CodeTimedOut, "%s did not confirm the %s within %s; it may be frozen or cut off", c.PathValue("name"), request.Op, status.Span(limit))
	}
	return c.done(err)
}

// collect copies an operation's output until it ends or ctx does, and closes conn.
func collect(ctx context.Context, conn net.Conn, output io.Writer) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()
	_, err := tunnel.NewStream(conn).Collect(output, output)
	return err
}

func drainNode(c call) error {
	var body drainRequest
	if err := c.decode(&body); err != nil {
		return err
	}
	timeout, err := parseDuration("timeout", body.Timeout, DefaultDrainTimeout)
	if err != nil {
		return err
	}
	return c.perform(tunnel.Request{Op: tunnel.OpDrain, TimeoutMS: max(timeout.Milliseconds(), 1), Force: body.Force}, timeout+DrainGrace)
}

func repairStep(op string) func(call) error {
	return func(c call) error {
		var body stepRequest
		if err := c.decode(&body); err != nil {
			return err
		}
		if body.Step == "" {
			return tunnel.Problemf(tunnel.CodeInvalid, "step is missing")
		}
		return c.perform(tunnel.Request{Op: op, Step: body.Step}, repairTimeout)
	}
}

func getLogs(c call) error {
	follow, err := c.flag("follow")
	if err != nil {
		return err
	}
	conn, err := c.open(c.Context(), tunnel.Request{Op: tunnel.OpLogs, Step: c.URL.Query().Get("step"), Follow: follow})
	if err != nil {
		return err
	}
	c.ResponseWriter.Header().Set("Content-Type", "text/plain; charset=utf-8")
	body := &flushingWriter{to: c.ResponseWriter}
	if err = collect(c.Context(), conn, body); err != nil && body.begun {
		// The status has gone out, so only a broken response can say that the log is cut short.
		panic(http.ErrAbortHandler)
	}
	return err
}

type flushingWriter struct {
	to    http.ResponseWriter
	begun bool
}

func (w *flushingWriter) Write(data []byte) (int, error) {
	w.begun = true
	n, err := w.to.Write(data)
	if err == nil {
		err = http.NewResponseController(w.to).Flush()
	}
	return n, err
}

// openStream turns the connection into a stream to the node.
func openStream(c call) error {
	var request tunnel.Request
	if err := c.decode(&request); err != nil {
		return err
	}
	switch {
	case !strings.EqualFold(c.Request.Header.Get("Upgrade"), streamProtocol):
		return tunnel.Problemf(tunnel.CodeInvalid, "this route needs HTTP/1.1 and the header Upgrade: %s", streamProtocol)
	case request.Op != tunnel.OpLogs && request.Op != tunnel.OpExec && request.Op != tunnel.OpForward:
		return tunnel.Problemf(tunnel.CodeInvalid, "op is logs, exec or forward")
	}
	toNode, err := c.open(c.Context(), request)
	if err != nil {
		return err
	}
	defer toNode.Close()
	conn, buffered, err := http.NewResponseController(c.ResponseWriter).Hijack()
	if err != nil {
		return tunnel.Problemf(tunnel.CodeInvalid, "this route needs HTTP/1.1")
	}
	defer context.AfterFunc(c.Context(), func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Time{})
	// If this fails, the splice ends at once.
	_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+streamProtocol+"\r\n\r\n")
	tunnel.Splice(hijacked{conn, buffered.Reader}, toNode)
	return nil
}

// hijacked reads what the HTTP server had read ahead, and then the connection.
type hijacked struct {
	io.WriteCloser
	ahead *bufio.Reader
}

func (h hijacked) Read(buffer []byte) (int, error) { return h.ahead.Read(buffer) }
