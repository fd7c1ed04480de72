// Command agent is Landfall's node agent and its command line. It owns flags and
// printing only.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/agent"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/version"
)

// exitCode ends the program with that code, and prints nothing.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

func main() {
	if code, handled := cloudinitMain(filepath.Base(os.Args[0]), os.Args[1:]); handled {
		os.Exit(code)
	}
	os.Exit(execute(newRoot()))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "agent",
		Short: "Landfall provisions this machine, and says where that stands",
		Long: `Landfall provisions this machine, and says where that stands.

Unless a command says otherwise, its exit code is 0 for success, 1 for an error, 2 for a
wrong call, and 4 when it needs the daemon and that is not running. Anyone may read the
status. Only root may read logs, or have the daemon do something.`,
		Example:       "  agent status --wait\n  agent validate user-data.yaml",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(commands()...)
	return root
}

// execute runs the command line and returns the exit code.
func execute(root *cobra.Command) int {
	// An error from before a command has begun is one in how it was called.
	begun := false
	for _, command := range root.Commands() {
		if run := command.RunE; run != nil {
			command.RunE = func(command *cobra.Command, args []string) error {
				begun = true
				return run(command, args)
			}
		}
	}
	command, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	if code, silent := errors.AsType[exitCode](err); silent {
		return int(code)
	}
	for line := range strings.Lines(err.Error()) {
		root.PrintErrln(status.Printable(strings.TrimRight(line, "\n")))
	}
	switch {
	case !begun:
		root.PrintErrf("Usage: %s\nSee %q.\n", command.UseLine(), command.CommandPath()+" --help")
		return status.ExitUsage
	case errors.Is(err, agent.ErrNotRunning):
		root.PrintErrln(`See "systemctl status landfall.service".`)
		return status.ExitNotRunning
	case errors.Is(err, agent.ErrSealed):
		return status.ExitNotRunning
	default:
		return status.ExitFailed
	}
}

func newClient() *agent.Client { return agent.NewClient(agent.SocketPath) }
