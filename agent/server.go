package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const (
	maxRequestSize = 4096
	requestWithin  = 10 * time.Second
	// maxGuests bounds the connections of users other than root, who always gets in.
	maxGuests = 128
)

// handler answers one request. Only root is privileged.
type handler func(ctx context.Context, asked request, privileged bool, send func(reply) error) error

// listen needs the daemon's lock held, since it removes whatever is at path.
func listen(path string) (*net.UnixListener, error) {
	_ = os.Remove(path) // if it stays, the next line says so
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("cannot open the local socket: %w", err)
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func serve(ctx context.Context, listener *net.UnixListener, handle handler) {
	var clients sync.WaitGroup
	defer clients.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	guests := make(chan struct{}, maxGuests)
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			if retry.Sleep(ctx, 100*time.Millisecond) != nil { // it may be short of descriptors
				return
			}
			continue
		}
		if isRoot(conn) {
			clients.Go(func() { converse(ctx, conn, true, handle) })
			continue
		}
		select {
		case guests <- struct{}{}:
			clients.Go(func() { converse(ctx, conn, false, handle); <-guests })
		default:
			_ = conn.Close()
		}
	}
}

func isRoot(conn *net.UnixConn) (root bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
			root = err == nil && peer.Uid == 0
		})
	}
	return root
}

func converse(ctx context.Context, conn net.Conn, privileged bool, handle handler) {
	var listening sync.WaitGroup
	defer listening.Wait()
	defer conn.Close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	var asked request
	_ = conn.SetReadDeadline(time.Now().Add(requestWithin))
	limit := int64(maxRequestSize)
	if privileged {
		limit += 2 * userdata.MaxSize // which has room for user-data in base64
	}
	if json.NewDecoder(io.LimitReader(conn, limit)).Decode(&asked) != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	listening.Go(func() {
		_, _ = io.CopyN(io.Discard, conn, maxRequestSize)
		hangUp() // the client has gone
	})

	replies := json.NewEncoder(conn)
	last := reply{End: true}
	if err := handle(ctx, asked, privileged, func(r reply) error { return replies.Encode(r) }); err != nil {
		last.Error = err.Error()
	}
	if ctx.Err() == nil { // or else the client sees that the daemon went away
		_ = replies.Encode(last)
	}
}
