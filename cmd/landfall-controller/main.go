// Command landfall-controller accepts the tunnels of Landfall nodes, and lets an
// operator see and reach them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/version"
)

// exitCode ends the program with a code, and nothing more to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// failure is an error in doing a command, as opposed to one in calling it.
type failure struct{ error }

// usageError is a wrong call that only the command itself can see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(run(ctx, newRoot()))
}

func run(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	failed, ran := errors.AsType[failure](err)
	if !ran {
		root.PrintErrf("landfall-controller: %v\nSee `%s --help`.\n", err, cmd.CommandPath())
		return status.ExitUsage
	}
	if code, ok := errors.AsType[exitCode](failed.error); ok {
		return int(code)
	}
	if ctx.Err() != nil {
		return 128 + int(syscall.SIGINT)
	}
	return report(root, failed.error)
}

// report prints an error, and returns its exit code.
func report(cmd *cobra.Command, err error) int {
	cmd.PrintErrf("landfall-controller: %s\n", status.Printable(err.Error()))
	return codeOf(err)
}

func codeOf(err error) int {
	switch tunnel.CodeOf(err) {
	case api.CodeNoController:
		return status.ExitNotRunning
	case tunnel.CodeInvalid:
		return status.ExitUsage
	default:
		return status.ExitFailed
	}
}

// action makes a command's RunE, telling its errors apart from cobra's own.
func action(do func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := do(cmd, args)
		if _, wrongCall := errors.AsType[usageError](err); err == nil || wrongCall {
			return err
		}
		return failure{err}
	}
}

// arguments wants the required ones, and at most so many more.
func arguments(optional int, required ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		for i, name := range required {
			if i >= len(args) || args[i] == "" {
				return fmt.Errorf("%s is missing", name)
			}
		}
		if most := len(required) + optional; len(args) > most {
			return fmt.Errorf("too many arguments: %s", strings.Join(args[most:], " "))
		}
		return nil
	}
}

// someNodes wants one name or more.
func someNodes(_ *cobra.Command, args []string) error {
	if len(args) == 0 || slices.Contains(args, "") {
		return errors.New("NODE is missing")
	}
	return nil
}

// group makes a command that only holds others.
func group(use, short, long string, commands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, command := range commands {
		names = append(names, command.Name())
	}
	last := len(names) - 1
	cmd := &cobra.Command{
		Use: use, Short: short, Long: long, Example: commands[0].Example, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("say %s or %s", strings.Join(names[:last], ", "), names[last])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// readInput reads a file, or standard input for "-", up to one byte past a limit.
func readInput(cmd *cobra.Command, path string, limit int64) ([]byte, error) {
	input := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	return io.ReadAll(io.LimitReader(input, limit+1))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "landfall-controller",
		Short: "Accept the tunnels of Landfall nodes, and see and reach those nodes",
		Long: `Accept the tunnels of Landfall nodes, and see and reach those nodes.

Each command works on the controller of this machine (--data), or on one
elsewhere (--server, with an API token in LANDFALL_API_TOKEN). A glob such as
'web-*' can stand for NODE, and for most commands so can --group NAME.

Exit codes: 0 done, or the node is ready; 1 an error, or the node is failed or
degraded; 2 a wrong call; 3 the node is in any other state; 4 the controller
cannot be reached.`,
		Example: `  landfall-controller serve --data ./state --listen :7443
  landfall-controller token create --data ./state --node web-1
  landfall-controller wait --data ./state web-1`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	t := &target{}
	t.addFlags(root)
	root.AddCommand(
		newServeCommand(t), newTokenCommand(t),
		newNodesCommand(t), newStatusCommand(t), newWaitCommand(t),
		newRepairCommand(t, tunnel.OpRetry, "Run a step of a node again"),
		newRepairCommand(t, tunnel.OpSkip, "Accept a step of a node as it is"),
		newLogsCommand(t), newExecCommand(t), newShellCommand(t), newForwardCommand(t),
		newConfigCommand(t), newSecretCommand(t), newDrainCommand(t), newResumeCommand(t), newForgetCommand(t),
		newBackupCommand(t), newRestoreCommand(t), newReadmitCommand(t), newCACommand(t),
	)
	return root
}
