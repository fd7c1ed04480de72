package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
)

// forGroup gives a command a --group that it cannot do without.
func forGroup(cmd *cobra.Command, name *string) *cobra.Command {
	cmd.Flags().StringVar(name, "group", "", "`NAME` of the group")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *name == "" {
			return errors.New("--group is missing")
		}
		return arguments(0)(cmd, args)
	}
	return cmd
}

func newConfigStatusCommand(t *target) *cobra.Command {
	var name string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status --group NAME",
		Short: "Show which member has which configuration, and where a rollout stopped",
		Long: `Show which member has which configuration, and where a rollout stopped.

It exits 0 if the rollout is complete, 1 if it has halted, and 3 while it goes on.`,
		Example: "  landfall-controller config status --group ci",
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, _ []string) error {
			rollout, err := client.Rollout(cmd.Context(), name)
			switch {
			case err != nil:
				return err
			case asJSON:
				err = printJSON(cmd.OutOrStdout(), rollout)
			default:
				err = printRollout(cmd.OutOrStdout(), rollout)
			}
			if err != nil {
				return err
			}
			return exitCode(map[string]int{registry.RolloutHalted: status.ExitFailed, registry.RolloutRolling: status.ExitOther}[rollout.State])
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return forGroup(cmd, &name)
}

func shortDigest(digest string) string { return cmp.Or(digest[:min(len(digest), 12)], "none") }

func printRollout(out io.Writer, r registry.RolloutInfo) error {
	rows := [][]string{{"NAME", "CONFIG", "HAS IT", "OWN", "STATE", "REASON"}}
	has := 0
	for _, m := range r.Members {
		if m.Has && m.Digest == r.Digest {
			has++
		}
		rows = append(rows, []string{m.Name, shortDigest(m.Digest), yesOrNo(m.Has), yesOrNo(m.Own), string(m.State), m.Reason})
	}
	lines := []string{fmt.Sprintf("%s: %d of %d members have %s, which %s set at %s", r.State, has, len(r.Members), shortDigest(r.Digest), r.SetBy, r.SetAt.Format(time.RFC3339))}
	switch {
	case r.Digest == "":
		lines[0] = "group " + r.Group + " has no configuration"
	case r.State == registry.RolloutRolling:
		lines = append(lines, r.Reason)
	case r.State == registry.RolloutHalted:
		lines = append(lines, r.Reason, "The other members, and new ones, keep "+shortDigest(r.GoodDigest)+". Set a fixed file, or the same to go on, or run `landfall-controller config revert --group "+r.Group+"`.")
	}
	for _, line := range append(lines, "") {
		if _, err := fmt.Fprintln(out, status.Printable(line)); err != nil {
			return err
		}
	}
	return printTable(out, rows)
}

func newConfigRevertCommand(t *target) *cobra.Command {
	var name string
	return forGroup(&cobra.Command{
		Use:   "revert --group NAME",
		Short: "Put back a group's last good configuration",
		Long: `End a group's rollout, and put back the last good configuration on all members at once.
After a rollout that is complete, put back the one before it. What steps did stays.`,
		Example: "  landfall-controller config revert --group ci",
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, _ []string) error {
			return client.RevertGroupConfig(cmd.Context(), name)
		}),
	}, &name)
}
