package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const stdio = "stdio"

func newForwardCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use:   "forward NODE LOCAL:REMOTE",
		Short: "Forward a local port to a port on a node",
		Long: `Forward a local port to a port on a node's loopback. The node must allow ` + "`forward`" + `.

LOCAL is a port on this machine's loopback (0 picks a free one), HOST:PORT, or
"stdio" for a single connection on standard input and output.`,
		Example: `  landfall-controller forward web-1 2222:22
  ssh -o ProxyCommand='landfall-controller forward %h stdio:22' dev@web-1`,
		Args: arguments(0, "NODE", "LOCAL:REMOTE"),
		RunE: t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
			local, port, err := parseForward(args[1])
			if err != nil {
				return err
			}
			node, err := onlyNode(cmd.Context(), client, args[0])
			if err != nil {
				return err
			}
			f := forwarder{client: client, node: node, request: tunnel.Request{Op: tunnel.OpForward, Port: port}}
			if local == stdio {
				return f.once(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
			}
			return f.serve(cmd, local)
		}),
	}
}

func parseForward(spec string) (local string, remote int, err error) {
	wrong := usagef("%q is not LOCAL:REMOTE, such as 2222:22, 0.0.0.0:2222:22 or stdio:22", spec)
	cut := strings.LastIndex(spec, ":")
	port, err := strconv.ParseUint(spec[cut+1:], 10, 16)
	if cut <= 0 || err != nil || port == 0 {
		return "", 0, wrong
	}
	if local = spec[:cut]; local == stdio {
		return local, int(port), nil
	}
	if !strings.Contains(local, ":") {
		local = "127.0.0.1:" + local
	}
	_, localPort, _ := net.SplitHostPort(local)
	if _, err := strconv.ParseUint(localPort, 10, 16); err != nil {
		return "", 0, wrong
	}
	return local, int(port), nil
}

type forwarder struct {
	client  *api.Client
	node    string
	request tunnel.Request
}

// once ends when the far side does, since a pipe's reader must see that.
func (f forwarder) once(ctx context.Context, input io.Reader, output io.Writer) error {
	transfer, finish := context.WithCancel(ctx)
	defer finish()
	_, err := runStream(transfer, f.client, f.node, f.request, input, endNoticer{output, finish}, io.Discard)
	if transfer.Err() != nil {
		return ctx.Err()
	}
	return err
}

type endNoticer struct {
	io.Writer
	ended func()
}

func (e endNoticer) CloseWrite() error { //nolint:unparam // the form that Collect looks for
	e.ended()
	return nil
}

func (f forwarder) serve(cmd *cobra.Command, address string) error {
	ctx := cmd.Context()
	if err := f.check(ctx); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	var connections sync.WaitGroup
	defer connections.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), "forwarding %s to port %d of %s\n", listener.Addr(), f.request.Port, f.node)
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil // being stopped is how forwarding ends
		}
		if err != nil {
			return err
		}
		connections.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			if _, err := runStream(ctx, f.client, f.node, f.request, conn, conn, io.Discard); err != nil && ctx.Err() == nil {
				cmd.PrintErrf("landfall-controller: %s\n", status.Printable(err.Error()))
			}
		})
	}
}

// check says now what the first connection would find out later.
func (f forwarder) check(ctx context.Context) error {
	node, err := f.client.Node(ctx, f.node)
	switch {
	case err != nil:
		return err
	case !node.Connected:
		return fmt.Errorf("%s is not connected; it is %s: %s", f.node, node.State, node.Reason)
	default:
		return tunnel.Permit(node.Allow, tunnel.OpForward)
	}
}
