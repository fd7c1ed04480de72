package cloudinit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/network"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// NetworkFiles returns patterns for the network settings that Landfall or cloud-init
// writes for one instance.
func NetworkFiles() []string {
	// The first has dns=none, which would keep a clone on its builder's name servers.
	return append(network.RenderedFiles(),
		"/etc/NetworkManager/conf.d/99-cloud-init.conf", "/etc/NetworkManager/conf.d/30-cloud-init-ip6-addr-gen-mode.conf")
}

// CleanHooks returns, in order, the programs that an image wants run when it forgets its
// instance. That of Ubuntu's installer lets clones look for a seed again.
func CleanHooks(image fs.FS) (hooks []string) {
	names, _ := fs.Glob(image, "etc/cloud/clean.d/*") // the pattern is well formed
	for _, name := range names {
		// Where a link leads is known only once the image is the root.
		link, _ := fs.ReadLink(image, name)
		if info, err := fs.Stat(image, name); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 || err != nil && link != "" {
			hooks = append(hooks, "/"+name)
		}
	}
	return hooks
}

type cleanOptions struct {
	logs, seed, machineID, reboot bool
	configs                       []string
}

func (c *cli) newCleanCommand() *cobra.Command {
	var what cleanOptions
	cmd := &cobra.Command{
		Use:   "clean",
		Short: "Forget this instance, so that the next boot is a first boot",
		Long: `Forget this instance, so that the next boot is a first boot. The agent stops until then,
or until 'cloud-init init'. On this instance, overwrite: true does not act again.
The programs in /etc/cloud/clean.d are run afterwards.
Volumes and the node's key for its controller are kept. To bake an image, use 'agent seal'.`,
		RunE: c.run(func(cmd *cobra.Command, args []string) error {
			// As in cloud-init, --configs takes the words that follow it.
			known := []string{"all", "ssh_config", "network", "datasource", "fstab"}
			stray := len(args) > 0 && len(what.configs) == 0
			what.configs = append(what.configs, args...)
			if stray || slices.ContainsFunc(what.configs, func(name string) bool { return !slices.Contains(known, name) }) {
				return c.usage("--configs takes all, ssh_config, network, datasource and fstab")
			}
			if !c.privileged {
				return errors.New("clean must be run as root")
			}
			return c.clean(cmd.Context(), what, cmd.OutOrStdout(), cmd.ErrOrStderr())
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&what.logs, "logs", "l", false, "remove the logs too")
	flags.BoolVarP(&what.seed, "seed", "s", false, "remove "+cloudDir+"/seed too")
	flags.BoolVar(&what.machineID, "machine-id", false, "have the next boot make a new /etc/machine-id")
	flags.BoolVarP(&what.reboot, "reboot", "r", false, "reboot afterwards")
	flags.StringSliceVarP(&what.configs, "configs", "c", nil, "remove generated settings too: all, ssh_config, network, datasource, fstab")
	return cmd
}

func (c *cli) clean(ctx context.Context, what cleanOptions, stdout, stderr io.Writer) error {
	if err := c.StopDaemon(ctx); err != nil {
		return err
	}
	if err := c.forget(what); err != nil {
		return err
	}
	var failures []error
	for _, hook := range CleanHooks(os.DirFS(string(c.root))) {
		command := exec.CommandContext(ctx, c.path(hook))
		command.Stdout, command.Stderr = stdout, stderr
		if err := command.Run(); err != nil {
			failures = append(failures, fmt.Errorf("the hook %s failed: %w", hook, err))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	if identity, _ := os.ReadDir(c.path(host.IdentityDir)); len(identity) > 0 && !what.reboot {
		fmt.Fprintln(stderr, "cloud-init: the node's key for its controller is kept; before making an image, run 'agent seal'")
	}
	if slices.Contains(what.configs, "fstab") || slices.Contains(what.configs, "all") {
		fmt.Fprintln(stderr, "cloud-init: volumes stay in /etc/fstab until the next boot rewrites it; 'agent seal' removes them")
	}
	if what.reboot {
		return host.Run(ctx, "systemctl", "reboot")
	}
	return nil
}

func (r root) forget(what cleanOptions) error {
	wants := func(config string) bool {
		return slices.Contains(what.configs, config) || slices.Contains(what.configs, "all")
	}
	// The journal is what keeps `overwrite: true` from a disk that has been used.
	if id := r.readID(instanceIDFile); id != "" || r.exists(host.JournalDir) {
		if err := volumes.MarkUsed(r.path(host.VolumesDir), id); err != nil {
			return fmt.Errorf("nothing was removed, or the next boot could overwrite a disk: %w", err)
		}
	}
	patterns := []string{cloudDir + "/*", host.JournalDir, host.PlatformDir, handedBackFile}
	if what.logs {
		patterns = append(patterns, outputLog, mainLog, host.LogDir+"/*")
	}
	if wants("ssh_config") {
		patterns = append(patterns, "/etc/ssh/sshd_config.d/50-cloud-init.conf")
	}
	if wants("network") {
		patterns = append(patterns, NetworkFiles()...)
	}
	var errs []error
	for _, pattern := range patterns {
		matches, err := filepath.Glob(r.path(pattern))
		errs = append(errs, err)
		for _, match := range matches {
			if what.seed || match != r.path(cloudDir+"/seed") {
				errs = append(errs, os.RemoveAll(match))
			}
		}
	}
	if what.machineID {
		// Written in place, since systemd may have mounted a file over it.
		errs = append(errs, os.WriteFile(r.path("/etc/machine-id"), []byte("uninitialized\n"), 0o444))
	}
	return errors.Join(errs...)
}
