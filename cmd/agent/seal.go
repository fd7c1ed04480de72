package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/image/seal"
	"github.com/landfall-agent/landfall/internal/status"
)

func newSealCommand() *cobra.Command {
	var options seal.Options
	var root string
	var force bool
	command := &cobra.Command{
		Use:   "seal",
		Short: "Remove identity, secrets and state, as the last step of baking an image",
		Long: `Remove what two machines must not share: the node's identity, the journal of steps,
cached user-data, logs, SSH host keys, the SSH keys that the platform installed,
rendered network files, cloud-init's instance folders and the machine id. The programs in
/etc/cloud/clean.d are run too. The daemon stays down until the next boot, which is a
first boot.

New SSH logins fail afterwards, so power the machine off from the same session.`,
		Example: "  agent status --wait && agent seal && poweroff\n  agent seal --root /mnt/image",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			report, err := sealRoot(command, root, force, options)
			for _, hook := range report.Ran {
				_, _ = fmt.Fprintln(command.OutOrStdout(), "ran", status.Printable(hook))
			}
			for _, what := range report.Removed {
				_, _ = fmt.Fprintln(command.OutOrStdout(), "removed", status.Printable(what))
			}
			for _, what := range report.Kept {
				_, _ = fmt.Fprintln(command.OutOrStdout(), "kept", status.Printable(what))
			}
			if err != nil {
				return fmt.Errorf("not sealed: %w", err)
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), "sealed")
			return err
		},
	}
	command.Flags().StringVar(&root, "root", "/", "seal the root filesystem in this `directory` instead of the running machine")
	command.Flags().BoolVar(&options.AllKeys, "all-keys", false, "remove every authorized SSH key, not only the platform's")
	command.Flags().BoolVar(&force, "force", false, "seal although the machine is still being provisioned")
	return command
}

func sealRoot(command *cobra.Command, root string, force bool, options seal.Options) (seal.Report, error) {
	dir, err := rootDirectory(root)
	switch {
	case err != nil:
		return seal.Report{}, err
	case dir != "/":
		return seal.Image(command.Context(), dir, options)
	case os.Geteuid() != 0:
		return seal.Report{}, errors.New("this needs root")
	}
	if err := checkIdle(command.Context(), force); err != nil {
		return seal.Report{}, err
	}
	return seal.Machine(command.Context(), options)
}

// rootDirectory returns "/" for the running machine, by whatever link it is named.
func rootDirectory(root string) (string, error) {
	if root == "" { // as from an unset variable, which must not mean this machine
		return "", errors.New("--root is empty")
	}
	dir, err := filepath.Abs(root)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// checkIdle refuses to make an image of a machine that is at work.
func checkIdle(ctx context.Context, force bool) error {
	// With no daemon to ask, nothing is under way.
	if current, err := readStatus(ctx, 0); err == nil && !force && !seal.InStep() {
		if blocker := unfinished(current); blocker != "" {
			return fmt.Errorf("%s; wait for that, or use --force", blocker)
		}
		for _, volume := range current.Volumes {
			if volume.State == status.Mounted {
				return fmt.Errorf("volume %s is mounted; run agent drain first", volume.Name)
			}
		}
	}
	return nil
}

// unfinished names the work that would be baked in half done.
func unfinished(current status.Status) string {
	for _, step := range current.Steps {
		if step.State == status.Running {
			return "step " + step.Name + " is still running"
		}
	}
	if current.State == status.Starting {
		return "the machine is still starting (" + current.Reason + ")"
	}
	return ""
}
