package uplink

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
)

const requestTimeout = 15 * time.Second

// operate serves one stream that a controller has opened.
func (s *session) operate(agent context.Context, conn net.Conn) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(context.WithoutCancel(agent))
	defer cancel()
	input, feed := io.Pipe()
	var inUnit atomic.Bool
	helpers.Go(func() {
		select {
		case <-ctx.Done():
		case <-agent.Done():
			if inUnit.Load() {
				_ = retry.Sleep(ctx, partingTimeout) // it ends once the operator has been told
			}
			cancel()
		}
		_ = conn.Close()
		_ = input.Close()
	})

	stream := tunnel.NewStream(conn)
	var request tunnel.Request
	late := time.AfterFunc(requestTimeout, cancel)
	if err := stream.Receive(&request); !late.Stop() || err != nil {
		return
	}
	refusal := tunnel.AsProblem(tunnel.Permit(s.Allow, request.Op), tunnel.CodeNotAllowed)
	s.Log.Info("request from the controller", "op", request.Op, "who", request.Who, "allowed", refusal == nil)
	if stream.Send(tunnel.Result{Problem: refusal}) != nil || refusal != nil {
		return
	}

	resized := make(chan tunnel.Window, 1)
	helpers.Go(func() {
		defer cancel()
		receiveInput(stream, feed, resized)
	})
	helpers.Go(func() {
		defer cancel()
		keepAlive(ctx, stream)
	})
	var result tunnel.Result
	var err error
	switch request.Op {
	case tunnel.OpLogs:
		err = s.Node.Logs(ctx, request.Step, request.Follow, stream.Writer(tunnel.KindData))
	case tunnel.OpRetry:
		err = s.Node.Retry(ctx, request.Step)
	case tunnel.OpSkip:
		err = s.Node.Skip(ctx, request.Step)
	case tunnel.OpDrain:
		// A drain that has begun is not left half done because the tunnel broke.
		err = s.Node.Drain(agent, time.Duration(request.TimeoutMS)*time.Millisecond, request.Force)
	case tunnel.OpExec, tunnel.OpShell:
		command := remoteCommand{request: request, input: input, resized: resized, stdout: stream.Writer(tunnel.KindData), stderr: stream.Writer(tunnel.KindStderr)}
		if s.Units == nil {
			result.ExitCode, err = command.run(ctx)
			break
		}
		inUnit.Store(true)
		s.attended.Add(1)
		defer s.attended.Add(-1)
		result.ExitCode, err = s.runInUnit(agent, ctx, command)
	case tunnel.OpResume:
		err = tunnel.Unsupported(request.Op)
		if node, ok := s.Node.(Resumer); ok {
			err = node.Resume(agent)
		}
	case tunnel.OpConfig:
		err = tunnel.Unsupported(request.Op)
		if node, ok := s.Node.(Configurer); ok {
			err = node.Configure(agent, request.Config)
		}
	case tunnel.OpForward:
		err = forward(ctx, request.Port, input, stream)
	}
	_ = input.Close()
	result.Problem = tunnel.AsProblem(err, tunnel.CodeFailed)
	if stream.Send(result) == nil {
		// The other end closes first. Closing here would start yamux's timer, and its
		// reset would discard whatever a slow reader has not yet taken.
		<-ctx.Done()
	}
}

// receiveInput returns when the other end has gone.
func receiveInput(stream *tunnel.Stream, feed *io.PipeWriter, resized chan tunnel.Window) {
	for {
		kind, payload, err := stream.ReadFrame()
		switch {
		case err != nil:
			return
		case kind == tunnel.KindData:
			_, _ = feed.Write(payload) // input that nothing reads any more is dropped
		case kind == tunnel.KindEOF:
			_ = feed.Close()
		case kind == tunnel.KindResize:
			var window tunnel.Window
			if json.Unmarshal(payload, &window) == nil {
				select {
				case <-resized: // only the latest size matters
				default:
				}
				resized <- window
			}
		}
	}
}

// keepAlive returns when the other end has gone, which unread input could hide.
func keepAlive(ctx context.Context, stream *tunnel.Stream) {
	ticker := time.NewTicker(tunnel.KeepAliveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if stream.WriteFrame(tunnel.KindKeepAlive, nil) != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// forward joins the stream to a port on the node's loopback, and to nothing else.
func forward(ctx context.Context, port int, input io.ReadCloser, stream *tunnel.Stream) error {
	dialer := net.Dialer{Timeout: requestTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		var v6 error
		if conn, v6 = dialer.DialContext(ctx, "tcp", net.JoinHostPort("::1", strconv.Itoa(port))); v6 != nil {
			return tunnel.Problemf(tunnel.CodeFailed, "cannot reach port %d on the node's loopback: %s", port, discovery.Describe(err))
		}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	var sending sync.WaitGroup
	sending.Go(func() {
		_, _ = io.Copy(conn, input) // a server that stops reading may still have an answer
		_ = conn.(*net.TCPConn).CloseWrite()
	})
	if err = stream.Feed(conn); err != nil {
		err = errors.Join(err, input.Close())
	}
	sending.Wait()
	return err
}
