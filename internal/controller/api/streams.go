package api

import (
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// streamProtocol is the WebSocket subprotocol: binary messages with the bytes of a tunnel's frames.
	streamProtocol = "landfall-stream.1"
	// lastWordTimeout is how long an operator gets to read why a stream is being ended.
	lastWordTimeout = 2 * time.Second
)

func (c call) open(request tunnel.Request) (net.Conn, error) {
	request.Who = c.who
	return c.registry.Relay.Open(c.Context(), c.PathValue("name"), request)
}

// openStream turns the connection into a stream to the node. The first frame is the request.
func openStream(c call) error {
	if !strings.EqualFold(c.Request.Header.Get("Upgrade"), "websocket") {
		return tunnel.Problemf(tunnel.CodeInvalid, "this route needs HTTP/1.1 and the header Upgrade: websocket; a proxy in front of the controller must pass that on")
	}
	socket, err := websocket.Accept(c.ResponseWriter, c.Request, &websocket.AcceptOptions{Subprotocols: []string{streamProtocol}})
	if err != nil {
		return nil // Accept has answered
	}
	operator := tunnel.OverWebSocket(socket)
	defer operator.Close()
	stream := tunnel.NewStream(operator)
	_ = operator.SetReadDeadline(time.Now().Add(bodyTimeout))
	node, err := c.openRequested(stream)
	_ = operator.SetReadDeadline(time.Time{})
	if err != nil {
		sayLast(operator, problemOf(err))
		return nil
	}
	_ = stream.Send(tunnel.Result{}) // if this fails, so does the first copy
	join(c.Context(), operator, node)
	return nil
}

func (c call) openRequested(stream *tunnel.Stream) (net.Conn, error) {
	var request tunnel.Request
	if err := stream.Receive(&request); err != nil {
		return nil, tunnel.Problemf(tunnel.CodeInvalid, "the request did not arrive whole within %s: %v", bodyTimeout, err)
	}
	if !slices.Contains([]string{tunnel.OpLogs, tunnel.OpExec, tunnel.OpShell, tunnel.OpForward}, request.Op) {
		return nil, tunnel.Problemf(tunnel.CodeInvalid, "op is logs, exec, shell or forward")
	}
	if err := c.permit(tunnel.Needs(request.Op)); err != nil {
		return nil, err
	}
	return c.open(request)
}

// sayLast ends a stream with a problem, and gives the operator time to read it.
func sayLast(operator net.Conn, problem *tunnel.Problem) {
	_ = operator.SetDeadline(time.Now().Add(lastWordTimeout))
	if tunnel.NewStream(operator).Send(tunnel.Result{Problem: problem}) == nil {
		_, _ = io.Copy(io.Discard, operator) // closing with input unread would lose it
	}
}

// join copies both ways until either side or ctx ends, and closes both. The node's side goes
// frame by frame, so that the cause of the end of ctx can follow the last.
func join(ctx context.Context, operator, node net.Conn) {
	var input sync.WaitGroup
	defer input.Wait()
	defer operator.Close()
	hangUp := func() {
		_ = node.SetDeadline(time.Unix(1, 0))
		_ = node.Close()
	}
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		_ = operator.SetWriteDeadline(time.Now().Add(lastWordTimeout))
		hangUp()
	})()
	input.Go(func() {
		_, _ = io.Copy(node, operator) // the operator learns of a break from the missing Result
		hangUp()
	})
	from, to := tunnel.NewStream(node), tunnel.NewStream(operator)
	for ctx.Err() == nil {
		kind, payload, err := from.ReadFrame()
		if err != nil || to.WriteFrame(kind, payload) != nil {
			break
		}
	}
	if cause := context.Cause(ctx); tunnel.CodeOf(cause) != "" {
		sayLast(operator, problemOf(cause))
	}
}
