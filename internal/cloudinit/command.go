package cloudinit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/status"
)

const exitUsage = 2

// Daemon is the agent that may be running on this machine.
type Daemon interface {
	Status(context.Context) (status.Status, error)
	// Apply has it read the configuration again, and Hold waits until its boot has passed a point.
	Apply(context.Context) error
	Hold(ctx context.Context, point string) error
	Retry(ctx context.Context, step string) error
	Skip(ctx context.Context, step string) error
}

// Agent is what the commands need from the packages above this one.
type Agent struct {
	Daemon Daemon
	// StopDaemon keeps the daemon down until the next boot, or "init".
	StopDaemon func(context.Context) error
	Plan       Planner
	// InStep says that one of the daemon's steps has started this process.
	InStep bool
}

// cli is one run of the cloud-init command.
type cli struct {
	root
	Agent
	privileged   bool
	agentStopped func(context.Context) bool
	// code is the exit code, where it is not simply that of an error.
	code int
	ran  bool
}

// Main is the cloud-init command. It returns the exit code.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer, agent Agent) int {
	c := cli{root: thisMachine, Agent: agent, privileged: os.Geteuid() == 0, agentStopped: serviceStopped}
	return c.main(ctx, args, stdout, stderr)
}

func (c *cli) main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var showVersion, allStages bool
	cmd := &cobra.Command{
		Use:   "cloud-init",
		Short: "The commands of cloud-init, provided by Landfall",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case showVersion:
				fmt.Fprintln(cmd.OutOrStdout(), "/usr/bin/cloud-init", Version())
				return nil
			case allStages:
				return c.runAsRoot(func(cmd *cobra.Command, _ []string) error {
					return c.runStages(cmd.Context(), []string{"init", "config", "final"}, cmd.ErrOrStderr())
				})(cmd, args)
			}
			return errors.New("a subcommand is required; see --help")
		},
	}
	cmd.Flags().BoolVarP(&showVersion, "version", "v", false, "print the version")
	cmd.Flags().BoolVar(&allStages, "all-stages", false, "do as init and modules do")
	cmd.PersistentFlags().BoolP("debug", "d", false, "accepted and ignored")
	cmd.PersistentFlags().Bool("force", false, "accepted and ignored")
	cmd.AddCommand(c.newStatusCommand(), c.newQueryCommand(), c.newCleanCommand(), c.newSingleCommand(), c.newSchemaCommand(),
		c.newDevelCommand(), c.newAnalyzeCommand(), c.newCollectLogsCommand(), &cobra.Command{
			Use: "features", Short: "List the formats of a network's description", Args: cobra.NoArgs,
			Run: func(cmd *cobra.Command, _ []string) {
				fmt.Fprintln(cmd.OutOrStdout(), "NETWORK_CONFIG_V1\nNETWORK_CONFIG_V2")
			},
		})
	cmd.AddCommand(c.newStageCommands()...)
	return c.execute(ctx, cmd, args, stdout, stderr)
}

// execute returns the exit code.
func (c *cli) execute(ctx context.Context, cmd *cobra.Command, args []string, stdout, stderr io.Writer) int {
	cmd.CompletionOptions.DisableDefaultCmd, cmd.SilenceErrors, cmd.SilenceUsage = true, true, true
	cmd.SetArgs(append([]string{}, args...))
	cmd.SetOut(stdout)
	cmd.SetErr(stderr)
	if err := cmd.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, cmd.Name()+":", err)
		if !c.ran {
			return exitUsage
		}
		return max(c.code, 1)
	}
	return c.code
}

// run marks the point after which an error is not one of usage.
func (c *cli) run(work func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c.ran = true
		return work(cmd, args)
	}
}

func (c *cli) runAsRoot(work func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return c.run(func(cmd *cobra.Command, args []string) error {
		if !c.privileged {
			return errors.New("only root may do this; use sudo")
		}
		return work(cmd, args)
	})
}

func (c *cli) usage(problem string) error {
	c.code = exitUsage
	return errors.New(problem)
}
