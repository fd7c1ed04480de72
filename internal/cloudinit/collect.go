package cloudinit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/host"
)

func (c *cli) newCollectLogsCommand() *cobra.Command {
	var tarfile string
	var redact bool
	cmd := &cobra.Command{
		Use: "collect-logs", Short: "Pack the logs, the status and the settings for a bug report", Args: cobra.NoArgs,
		RunE: c.runAsRoot(func(cmd *cobra.Command, _ []string) error {
			if err := c.collectLogs(cmd.Context(), tarfile, redact); err != nil {
				return err
			}
			fmt.Fprintln(cmd.ErrOrStderr(), "Wrote", tarfile+"; look for secrets in it before you share it")
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.StringVarP(&tarfile, "tarfile", "t", "cloud-init.tar.gz", "the file to write")
	flags.BoolVarP(&redact, "redact-sensitive", "r", false, "leave out the user-data, and the settings that only root may read")
	flags.BoolP("include-userdata", "u", false, "accepted and ignored")
	flags.CountP("verbose", "v", "accepted and ignored")
	return cmd
}

func (c *cli) collectLogs(ctx context.Context, tarfile string, redact bool) error {
	temporary, err := os.MkdirTemp("", "landfall-logs-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temporary)
	folder := time.Now().UTC().Format("cloud-init-logs-2006-01-02")
	to := root(filepath.Join(temporary, folder))

	// What is missing is often why logs are collected, so it stops nothing.
	current, _ := c.Daemon.Status(ctx)
	state, _ := marshal(current, " ")
	journal, _ := host.Output(ctx, "journalctl", "--boot=0", "--output=short-precise", "--unit=landfall*", "--unit=cloud-*")
	errs := []error{
		to.write("version", []byte(Version()+"\n"), 0o600), to.write("agent-status.json", state, 0o600), to.write("journal.txt", []byte(journal), 0o600),
	}
	for top, isLog := range map[string]bool{
		mainLog: true, outputLog: true, host.LogDir: true,
		runDir: false, "/etc/cloud": false, "/etc/landfall": false, userDataFile: false, vendorFile: false,
	} {
		errs = append(errs, fs.WalkDir(os.DirFS(string(c.root)), top[1:], func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return ignoreMissing(err)
			}
			if info, err := entry.Info(); err != nil || redact && !isLog && info.Mode()&0o004 == 0 {
				return ignoreMissing(err)
			}
			data, err := os.ReadFile(c.path(name))
			if err != nil {
				return ignoreMissing(err)
			}
			return to.write(name, data, 0o600)
		}))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	packed := filepath.Join(temporary, "packed")
	if err := host.Run(ctx, "tar", "-czf", packed, "-C", temporary, folder); err != nil {
		return err
	}
	data, err := os.ReadFile(packed)
	if err != nil {
		return err
	}
	return os.WriteFile(tarfile, data, 0o600)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
