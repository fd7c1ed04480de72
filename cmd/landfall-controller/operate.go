package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// exitNoExec is ssh's code for the same thing, and seldom a command's own.
const exitNoExec = 255

func newRepairCommand(t *target, op, short string) *cobra.Command {
	var chosen selection
	cmd := &cobra.Command{
		Use:     op + " NODE STEP",
		Short:   short,
		Long:    short + ". The boot goes on from there. The node must allow `repair`.",
		Example: "  landfall-controller " + op + " web-1 tools",
		Args:    chosen.arguments("STEP"),
		RunE: t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
			last := len(args) - 1
			return chosen.each(cmd, client, args[:last], func(name string, _, _ io.Writer) error {
				return client.Repair(cmd.Context(), name, op, args[last])
			})
		}),
	}
	chosen.addFlags(cmd, defaultParallel)
	return cmd
}

// runStream runs an operation to its end. input may be nil.
func runStream(ctx context.Context, client *api.Client, node string, request tunnel.Request, input io.Reader, stdout, stderr io.Writer) (int, error) {
	stream, err := client.Open(ctx, node, request)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	return exchange(ctx, stream, input, stdout, stderr)
}

func exchange(ctx context.Context, stream *tunnel.Stream, input io.Reader, stdout, stderr io.Writer) (int, error) {
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	if input != nil {
		// Not waited for: nothing interrupts a read of a terminal. It ends when the
		// caller closes the input, or with the process.
		go func() { _ = stream.Feed(input) }()
	}
	return stream.Collect(stdout, stderr)
}

func newLogsCommand(t *target) *cobra.Command {
	var follow, raw bool
	cmd := &cobra.Command{
		Use:     "logs NODE [STEP]",
		Short:   "Print the output of a node's steps",
		Long:    "Print the output of one of a node's steps, or of all. The node must allow `logs`.\nWith --follow, a node that is expected is waited for.",
		Example: "  landfall-controller logs web-1 tools -f",
		Args:    arguments(1, "NODE"),
		RunE: t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
			request := tunnel.Request{Op: tunnel.OpLogs, Follow: follow}
			if len(args) > 1 {
				request.Step = args[1]
			}
			var chosen selection
			if follow {
				chosen.parallel = -1 // none of them ends, to make room for the next
			}
			return chosen.each(cmd, client, args[:1], func(name string, out, progress io.Writer) error {
				if follow {
					if err := awaitArrival(cmd.Context(), client, name, progress); err != nil {
						return err
					}
				}
				if !raw {
					out = &textOnly{to: out}
				}
				_, err := runStream(cmd.Context(), client, name, request, nil, out, out)
				return err
			})
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing as the step writes")
	cmd.Flags().BoolVar(&raw, "raw", false, "pass on control characters and escape sequences")
	return cmd
}

// awaitArrival returns once a node is no longer expected.
func awaitArrival(ctx context.Context, client *api.Client, name string, progress io.Writer) error {
	pause := retry.Backoff{First: retryPause, Max: time.Second}
	for said := ""; ; {
		node, err := client.Node(ctx, name)
		switch {
		case err != nil && (said == "" || !api.Transient(err)):
			return err
		case err != nil:
		case node.State != status.Expected:
			return nil
		case node.Reason != said:
			said = node.Reason
			_, _ = fmt.Fprintf(progress, "waiting for %s, which is %s\n", name, node.Headline(time.Now()))
		}
		if err := pause.Sleep(ctx); err != nil {
			return err
		}
	}
}

// remoteExit turns the end of a command on a node into this program's.
func remoteExit(ctx context.Context, code int, err error, explain func(error)) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		explain(err)
		return exitCode(exitNoExec)
	case code < 0 || code > exitNoExec:
		return exitCode(exitNoExec)
	}
	return exitCode(code)
}

// remote is online for a command whose exit status is that of another on a node. A
// failure to choose the nodes must not look like a failure there.
func (t *target) remote(do func(cmd *cobra.Command, client *api.Client, args []string) error) func(*cobra.Command, []string) error {
	return t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
		err := do(cmd, client, args)
		_, explained := errors.AsType[exitCode](err)
		if _, wrongCall := errors.AsType[usageError](err); err == nil || explained || wrongCall {
			return err
		}
		return remoteExit(cmd.Context(), 0, err, func(err error) { report(cmd, err) })
	})
}

func newExecCommand(t *target) *cobra.Command {
	var raw bool
	var chosen selection
	cmd := &cobra.Command{
		Use:   "exec NODE -- COMMAND [ARG...]",
		Short: "Run a command on a node, as root",
		Long: `Run a command on a node, as root, with no shell and no terminal. The node must allow ` + "`exec`" + `.

Standard input, output and error are passed on, and the exit status is the
command's, or 255 if it could not be run to its end. If this program is stopped,
the command is killed.

With a glob or a group, each node gets the whole of standard input, unless that is
a terminal. Each line is named by its node, a summary follows, and the exit status
is that of the first node that failed.

If the agent restarts, as in an upgrade, the command goes on and is waited for. Some
output may be missing then, so one named node whose output is redirected gives 255.`,
		Example: `  landfall-controller exec web-1 -- systemctl --failed
  landfall-controller exec web-1 -- tar -C /etc -c . >etc.tar
  landfall-controller exec --group ci --state ready -- uptime`,
		Args: func(cmd *cobra.Command, args []string) error {
			nodes := chosen.nodeWords()
			if dash := cmd.ArgsLenAtDash(); len(args) <= nodes || dash >= 0 && dash != nodes || dash < 0 && nodes == 0 {
				return errors.New("give NODE or --group, then --, then the command")
			}
			return chosen.arguments()(cmd, args[:nodes])
		},
		RunE: t.remote(func(cmd *cobra.Command, client *api.Client, args []string) error {
			guard := func(out, final io.Writer) io.Writer {
				if raw || !isTerminal(final) {
					return out
				}
				return &textOnly{to: out}
			}
			words, request := args[:chosen.nodeWords()], tunnel.Request{Op: tunnel.OpExec, Argv: args[chosen.nodeWords():]}
			shared := &sharedInput{source: cmd.InOrStdin()}
			if file, ok := shared.source.(*os.File); ok && isTerminal(file) {
				shared.err = io.EOF
			}
			return chosen.each(cmd, client, words, func(name string, stdout, stderr io.Writer) error {
				input, explain := cmd.InOrStdin(), func(err error) { report(cmd, err) }
				if chosen.many(words) {
					input, explain = &inputCopy{input: shared}, func(err error) { _, _ = fmt.Fprintln(stderr, status.Printable(err.Error())) }
				}
				out, errs := guard(stdout, cmd.OutOrStdout()), guard(stderr, cmd.ErrOrStderr())
				code, err := runStream(cmd.Context(), client, name, request, input, out, errs)
				// One node's redirected output may be an archive, and with a gap in it must not pass for whole.
				if id := detachedID(err); id != "" && (chosen.many(words) || isTerminal(cmd.OutOrStdout())) {
					explainReattach(stderr, id)
					code, err = reattach(cmd.Context(), id, returnWithin, out, func(argv []string, rest io.Writer) (int, error) {
						return runStream(cmd.Context(), client, name, tunnel.Request{Op: tunnel.OpExec, Argv: argv}, nil, rest, errs)
					})
				}
				return remoteExit(cmd.Context(), code, err, explain)
			})
		}),
	}
	chosen.addFlags(cmd, defaultParallel)
	cmd.Flags().BoolVar(&raw, "raw", false, "pass on control characters and escape sequences even to a terminal")
	return cmd
}
