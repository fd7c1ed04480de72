package packages

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
)

const dnfConf = "/etc/dnf/dnf.conf"

// rpmLocks are those on which dnf5 fails at once. The tools wait for their others themselves.
var rpmLocks = []string{"/run/dnf/rpmtransaction.lock", "/usr/lib/sysimage/rpm/.rpm.lock", "/var/lib/rpm/.rpm.lock"}

var (
	dnfDownloadLimit = regexp.MustCompile(`(?m)^\s*(max_parallel_downloads|throttle)\s*=`)
	dnfCacheDir      = regexp.MustCompile(`(?m)^\s*(?:system_)?cachedir\s*=\s*(/\S*)`)
)

// rpmTool is dnf, yum or zypper.
type rpmTool struct {
	*module.Machine
	command, env                         []string
	updateArgs, upgradeArgs, installArgs []string
	versionSeparator                     string
	// successes are exit statuses that only inform.
	successes []int
}

func dnf(m *module.Machine, program string) rpmTool {
	command := []string{program, "-y"}
	if program == "dnf" && m.Exists(dnfConf) && !dnfDownloadLimit.MatchString(dnfSettings(m)) {
		command = append(command, fmt.Sprint("--setopt=max_parallel_downloads=", connections))
	}
	return rpmTool{
		Machine: m, command: command, versionSeparator: "-",
		updateArgs: []string{"makecache"}, upgradeArgs: []string{"upgrade"}, installArgs: []string{"install"},
	}
}

func dnfSettings(m *module.Machine) string {
	more, _ := filepath.Glob(m.Path("/etc/dnf/libdnf5.conf.d/*.conf"))
	texts := module.Mapped(more, func(path string) string { return m.ReadFile(strings.TrimPrefix(path, m.Root)) })
	return strings.Join(append(texts, m.ReadFile(dnfConf)), "\n")
}

func zypper(m *module.Machine) rpmTool {
	const rebootNeeded, restartNeeded = 102, 103
	return rpmTool{
		Machine: m, command: []string{"zypper", "--non-interactive"}, versionSeparator: "=",
		env:        []string{fmt.Sprintf("ZYPP_LOCK_TIMEOUT=%d", int(lockTimeout.Seconds()))},
		updateArgs: []string{"refresh"}, upgradeArgs: []string{"update"}, installArgs: []string{"install", "--auto-agree-with-licenses"},
		successes: []int{rebootNeeded, restartNeeded},
	}
}

func (r rpmTool) update(ctx context.Context) error { return r.call(ctx, r.updateArgs) }

func (r rpmTool) upgrade(ctx context.Context) error { return r.call(ctx, r.upgradeArgs) }

func (r rpmTool) install(ctx context.Context, packages []userdata.Package) ([]userdata.Package, error) {
	return nil, r.call(ctx, slices.Concat(r.installArgs, packageArgs(packages, r.versionSeparator)))
}

// downloadAhead is worth dnf's slow start only while the boot waits for a volume.
func (r rpmTool) downloadAhead(ctx context.Context, upgrade bool, packages []userdata.Package) error {
	if r.command[0] != "dnf" || !slices.ContainsFunc(r.Env.Volumes, func(v volumes.Volume) bool { return v.Required && !r.Env.Mounted(v.Name) }) {
		return nil
	}
	dirs := []string{"/etc/dnf", "/etc/yum.repos.d", "/var/cache/dnf", "/var/cache/libdnf5", "/var/lib/dnf", "/var/lib/rpm"}
	for _, match := range dnfCacheDir.FindAllStringSubmatch(dnfSettings(r.Machine), -1) {
		dirs = append(dirs, match[1])
	}
	if awaitsVolume(r.Machine, dirs...) {
		return errors.New("dnf keeps files on a volume that is not mounted")
	}
	args := r.updateArgs
	switch {
	case upgrade: // which would clear any other packages from the cache
		args = slices.Concat(r.upgradeArgs, []string{"--downloadonly"})
	case len(packages) > 0:
		args = slices.Concat(r.installArgs, []string{"--downloadonly"}, packageArgs(packages, r.versionSeparator))
	}
	r.Progress("downloading packages")
	return r.Spawn(ctx, bootstrap.Command{Argv: slices.Concat(r.command, []string{"--setopt=timeout=10", "--setopt=exit_on_lock=1"}, args)})
}

func (r rpmTool) call(ctx context.Context, args []string) error {
	deadline := time.Now().Add(lockTimeout)
	return r.WithRetries(ctx, r.command[0]+" "+args[0], func(int) error {
		for {
			if err := waitForLocks(ctx, r.Machine, rpmLocks, deadline); err != nil {
				return err
			}
			err := r.Spawn(ctx, bootstrap.Command{Argv: slices.Concat(r.command, args), Env: r.env})
			if exit, ok := errors.AsType[*bootstrap.ExitError](err); ok && slices.Contains(r.successes, exit.Code) {
				return nil
			}
			// dnf5 asks for the lock only after its downloads, when another may have taken it.
			if !module.Failed(err) || lockHolder(r.Machine, rpmLocks) == "" || time.Now().After(deadline) {
				return err
			}
		}
	})
}
