package registry

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// reportTimeout is ample for a status to follow the operation that changed it.
const reportTimeout = 2 * time.Second

// Perform has a node retry, skip or resume, within a time limit.
func (r *Relay) Perform(ctx context.Context, name string, request tunnel.Request, limit time.Duration) error {
	before, missing := r.find(ctx, name)
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := r.Open(limited, name, request)
	if err == nil {
		err = Collect(limited, conn, io.Discard)
	}
	switch {
	case err != nil && errors.Is(limited.Err(), context.DeadlineExceeded):
		return timedOut(name, request.Op, limit)
	case missing != nil:
		return err
	case tunnel.CodeOf(err) == tunnel.CodeFailed:
		return tunnel.Problemf(tunnel.CodeFailed, "%s", forOperator(before, err.Error()))
	case err == nil && before.Reported.State.Settled() && before.Reported.State != status.Ready:
		// So that a wait which follows does not answer with the state that was just undone.
		_ = r.poll(ctx, name, reportTimeout, func() (bool, error) {
			now, err := r.find(ctx, name)
			return err != nil || now.Reported.State != before.Reported.State || now.Reported.Reason != before.Reported.Reason, err
		})
	}
	return err
}

func timedOut(name, op string, limit time.Duration) *tunnel.Problem {
	return tunnel.Problemf(CodeTimedOut, "%s did not confirm the %s within %s; it may be frozen or cut off", name, op, status.Span(limit))
}

// Collect copies an operation's output until it ends or ctx does, and closes conn.
func Collect(ctx context.Context, conn net.Conn, output io.Writer) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()
	_, err := tunnel.NewStream(conn).Collect(output, output)
	return err
}
