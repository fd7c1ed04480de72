package main

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// planEntry is a line of `agent plan`. It holds no secret.
type planEntry struct {
	// Kind is "step", "volume", "check" or "teardown".
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Per        string `json:"per,omitempty"`
	Volume     string `json:"volume,omitempty"`
	Background bool   `json:"background,omitempty"`
	// Skipped is set, with --root, for a step whose work the image has.
	Skipped bool `json:"skipped,omitempty"`
	// After is what one of landfall.steps follows directly, and Lock its lock.
	After   []string `json:"after,omitempty"`
	Lock    string   `json:"lock,omitempty"`
	Summary string   `json:"summary"`
}

func newPlanCommand() *cobra.Command {
	var source userDataSource
	var asJSON bool
	command := &cobra.Command{
		Use:   "plan FILE",
		Short: "Show what a boot would do with user-data, in order",
		Long: `Show the volumes, steps and checks that a boot would make of user-data, in order.
Each built-in step follows the one above it, and each of landfall.steps says what it follows.
With --root, the plan also says what a boot would skip because the image has it baked in;
only that needs root. Nothing is changed. FILE may be - for standard input.
Findings go to standard error; with an error there is no plan, and the exit code is 1.`,
		Example: "  agent plan user-data.yaml\n  agent plan --distro ubuntu --json user-data.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			loaded, err := source.load(command, args[0])
			if err != nil {
				return err
			}
			printFindings(command.ErrOrStderr(), loaded.findings)
			switch {
			case loaded.findings.HasErrors():
				return exitCode(status.ExitFailed)
			case source.root != "":
				if loaded.baked, err = bakedSteps(source.root, loaded.boot); err != nil {
					fmt.Fprintf(command.ErrOrStderr(), "warning: cannot tell what the image has baked in: %s\n", status.Printable(err.Error()))
				}
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), planEntries(loaded))
			}
			return printPlan(command.OutOrStdout(), planEntries(loaded))
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print a JSON list of kind (step, volume, check or teardown), name, per, volume, background, skipped, after, lock and summary")
	source.addFlags(command)
	return command
}

func bakedSteps(root string, boot *modules.Boot) (map[string]bool, error) {
	baked := map[string]bool{}
	for _, step := range boot.Steps() {
		var err error
		if baked[step.Name], err = bootstrap.ImageHas(filepath.Join(root, host.StateDir), step.Step); err != nil {
			return baked, err
		}
	}
	return baked, nil
}

func planEntries(loaded *loadedUserData) []planEntry {
	entries, own := []planEntry{}, loaded.config.Landfall.Steps
	order := userdata.Order(own)
	for _, node := range loaded.boot.Nodes {
		switch step := node.Step; {
		case node.Milestone == modules.Volumes:
			for _, volume := range loaded.volumes {
				entries = append(entries, planEntry{Kind: "volume", Name: volume.Name, Summary: volumeSummary(volume)})
			}
		case node.Kind == modules.CheckNode:
			entries = append(entries, planEntry{Kind: "check", Name: node.Label, Summary: checkSummary(node.Check)})
		case node.Kind == modules.StepNode:
			entry := planEntry{Kind: "step", Name: step.Name, Per: string(step.Per), Volume: step.Volume, Background: step.Background, Summary: step.Summary}
			entry.Skipped = loaded.baked[step.Name]
			if step.Own {
				entry.After, entry.Lock = order[0].Names(), own[0].Lock
				own, order = own[1:], order[1:]
			}
			entries = append(entries, entry)
		}
	}
	for _, step := range loaded.boot.Teardown {
		entries = append(entries, planEntry{Kind: "teardown", Name: step.Name, Summary: "run before a drain or shutdown"})
	}
	return entries
}

func volumeSummary(volume volumes.Volume) string {
	text := "mount " + volume.Device + " at " + volume.Path
	if volume.Encrypt != nil {
		if text += ", encrypted"; volume.Encrypt.Secret != "" {
			text += " with secret " + volume.Encrypt.Secret
		}
	}
	if volume.Format != "" {
		text += ", as " + volume.Format + " if blank"
	}
	if !volume.Required {
		text += " (optional)"
	}
	return text
}

func checkSummary(check userdata.Check) string {
	switch {
	case check.HTTP != "":
		return "get " + userdata.PublicURL(check.HTTP)
	case check.TCP != "":
		return "connect to " + check.TCP
	case check.Unit != "":
		return check.Unit + " is active"
	}
	return "run a command"
}

func printPlan(out io.Writer, entries []planEntry) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, entry := range entries {
		var when []string
		switch entry.Per {
		case "":
		case userdata.PerOnce:
			when = append(when, "once")
		case userdata.PerVolume:
			when = append(when, "per volume "+entry.Volume)
		default:
			when = append(when, "per "+entry.Per)
		}
		if entry.Background {
			when = append(when, "background")
		}
		if entry.Kind == "step" && !strings.Contains(entry.Name, "/") {
			entry.Summary += ", after " + cmp.Or(strings.Join(entry.After, " and "), "the accounts")
		}
		if entry.Lock != "" {
			entry.Summary += ", with the lock " + entry.Lock
		}
		if entry.Skipped {
			entry.Summary = "skipped, as the image has done it: " + entry.Summary
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", entry.Kind, status.Printable(entry.Name),
			status.Printable(strings.Join(when, ", ")), status.Printable(entry.Summary))
	}
	return table.Flush()
}
