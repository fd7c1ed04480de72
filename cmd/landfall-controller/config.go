package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func newConfigCommand(t *target) *cobra.Command {
	return group("config", "Give a node or a group steps, checks and teardown",
		"Give a node or a group landfall.steps, checks, teardown and secrets, which come after those of the user-data.\nA member has its group's and its own, merged by name. Each node must allow `config`.",
		newConfigSetCommand(t), newConfigShowCommand(t), newConfigStatusCommand(t), newConfigRevertCommand(t), newConfigClearCommand(t))
}

func newConfigSetCommand(t *target) *cobra.Command {
	var chosen selection
	var force bool
	cmd := &cobra.Command{
		Use:   "set NODE FILE",
		Short: "Check a file, and make it the node's configuration",
		Long: `Check a file, or - for standard input, and make it the node's configuration, in place
of any earlier one. The node need not be connected. From now on, wait answers for it.

A group's goes to one member, and then to growing batches, and halts at the first
that fails. Setting the same file again lets a halted rollout go on.`,
		Example: "  landfall-controller config set web-1 steps.yaml && landfall-controller wait web-1\n  landfall-controller config set --group ci steps.yaml && landfall-controller wait --group ci",
		Args:    chosen.arguments("FILE"),
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, args []string) error {
			if force && chosen.group == "" {
				return usagef("--force is for a group's configuration; a node's own is never held back")
			}
			words, file := args[:len(args)-1], args[len(args)-1]
			text, err := readInput(cmd, file, userdata.MaxControllerConfig)
			if err != nil {
				return err
			}
			// The controller checks too, but here each finding gets a line and the file's name.
			findings := userdata.CheckControllerConfig(file, text)
			for _, finding := range findings {
				cmd.PrintErrln(finding)
			}
			if findings.HasErrors() {
				return exitCode(status.ExitFailed)
			}
			if chosen.group != "" {
				_, err := client.SetGroupConfig(cmd.Context(), chosen.group, string(text), force)
				return err
			}
			return chosen.each(cmd, client, words, func(name string, _, _ io.Writer) error {
				_, err := client.SetConfig(cmd.Context(), name, string(text))
				return err
			})
		}),
	}
	chosen.addGroupFlag(cmd)
	cmd.Flags().BoolVar(&force, "force", false, "give a group's configuration to all members at once")
	return cmd
}

func newConfigShowCommand(t *target) *cobra.Command {
	var chosen selection
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show NODE...",
		Short:   "Print a node's own configuration, or a group's, as it was set",
		Example: "  landfall-controller config show web-1\n  landfall-controller config show --group ci",
		Args:    chosen.arguments(),
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, args []string) error {
			show := func(out io.Writer, config any, text string, err error) error {
				switch {
				case err != nil:
					return err
				case asJSON:
					return printJSON(out, config)
				case text == "":
					return tunnel.Problemf(tunnel.CodeNotAllowed, "only a token that allows config may read the text; --json shows its digest")
				case isTerminal(cmd.OutOrStdout()):
					out = &textOnly{to: out}
				}
				_, err = io.WriteString(out, text)
				return err
			}
			if chosen.group != "" {
				config, err := client.GroupConfig(cmd.Context(), chosen.group)
				return show(cmd.OutOrStdout(), config, config.Text, err)
			}
			return chosen.each(cmd, client, args, func(name string, out, _ io.Writer) error {
				config, err := client.Config(cmd.Context(), name)
				return show(out, config, config.Text, err)
			})
		}),
	}
	chosen.addGroupFlag(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the digest, and who set it when")
	return cmd
}

func newConfigClearCommand(t *target) *cobra.Command {
	var chosen selection
	cmd := &cobra.Command{
		Use:     "clear NODE...",
		Short:   "Remove a node's own configuration, or a group's; what its steps did stays",
		Example: "  landfall-controller config clear web-1",
		Args:    chosen.arguments(),
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, args []string) error {
			if chosen.group != "" {
				return client.ClearGroupConfig(cmd.Context(), chosen.group)
			}
			return chosen.each(cmd, client, args, func(name string, _, _ io.Writer) error { return client.ClearConfig(cmd.Context(), name) })
		}),
	}
	chosen.addGroupFlag(cmd)
	return cmd
}
