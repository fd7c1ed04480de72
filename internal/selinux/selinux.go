// Package selinux owns giving files the labels that the machine's policy wants.
// Without them sshd, for one, may not read the keys that the agent wrote.
package selinux

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Restore gives each path its default label. It does not descend into directories,
// follows no symlink at the end of a path, and passes over paths that do not exist.
// Where SELinux is off it does nothing.
func Restore(ctx context.Context, paths ...string) error {
	if len(paths) == 0 || !enabled() {
		return nil
	}
	// On standard input, so that neither their number nor their spelling matters.
	cmd := exec.CommandContext(ctx, "restorecon", "-i", "-0", "-f", "-")
	cmd.Stdin = strings.NewReader(strings.Join(paths, "\x00") + "\x00")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot restore SELinux labels (restorecon is in the package policycoreutils): %w: %s",
			err, strings.Join(strings.Fields(string(out)), " "))
	}
	return nil
}

func enabled() bool {
	if _, err := os.Stat("/sys/fs/selinux/enforce"); err != nil {
		return false
	}
	// Until a policy is loaded, every process has the label "kernel".
	label, err := os.ReadFile("/proc/self/attr/current")
	return err == nil && strings.Contains(string(label), ":")
}
