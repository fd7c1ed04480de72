package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

func newShellCommand(t *target) *cobra.Command {
	request := tunnel.Request{Op: tunnel.OpShell}
	cmd := &cobra.Command{
		Use:   "shell NODE",
		Short: "Open a login shell on a node",
		Long: `Open a login shell on a node, on a terminal. It needs neither sshd nor PAM. The node must allow ` + "`exec`" + `.

The exit status is the shell's, or 255 if it could not be run to its end. If this
program is stopped, the terminal is hung up.`,
		Example: "  landfall-controller shell web-1 --user dev",
		Args:    arguments(0, "NODE"),
		RunE: t.remote(func(cmd *cobra.Command, client *api.Client, args []string) error {
			node, err := onlyNode(cmd.Context(), client, args[0])
			if err != nil {
				return err
			}
			code, err := runShell(cmd, client, node, request)
			return remoteExit(cmd.Context(), code, err, func(err error) { report(cmd, err) })
		}),
	}
	cmd.Flags().StringVar(&request.User, "user", "", "`NAME` of the account (default root)")
	return cmd
}

func runShell(cmd *cobra.Command, client *api.Client, node string, request tunnel.Request) (int, error) {
	// Listened for first, so that no change falls between this and the size that is sent.
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	terminal := -1
	if file, ok := cmd.InOrStdin().(*os.File); ok && isTerminal(file) {
		terminal = int(file.Fd())
		request.Term, request.Window = os.Getenv("TERM"), windowOf(terminal)
	}
	stream, err := client.Open(cmd.Context(), node, request)
	if err != nil {
		return 0, err
	}
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stream.Close()
	if terminal >= 0 {
		// Keys such as ^C are now bytes, which the node's terminal turns into signals.
		before, err := term.MakeRaw(terminal)
		if err != nil {
			return 0, err
		}
		defer func() { _ = term.Restore(terminal, before) }()
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		watcher.Go(func() {
			for {
				select {
				case <-resized:
					_ = stream.Resize(windowOf(terminal)) // the reader finds out if the stream is broken
				case <-ctx.Done():
					return
				}
			}
		})
	}
	return exchange(cmd.Context(), stream, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
}

func windowOf(terminal int) tunnel.Window {
	columns, rows, err := term.GetSize(terminal)
	if err != nil {
		return tunnel.Window{}
	}
	return tunnel.Window{Rows: uint16(rows), Columns: uint16(columns)}
}
