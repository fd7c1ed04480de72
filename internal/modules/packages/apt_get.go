package packages

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

type apt struct{ *module.Machine }

// strictUpdate keeps apt from taking an unreachable mirror for a success.
const strictUpdate = "--option=APT::Update::Error-Mode=any"

func (a apt) update(ctx context.Context) error {
	return a.WithRetries(ctx, "apt-get update", func(n int) error {
		if n == 1 {
			return a.updateOnce(func() error { return a.get(ctx, strictUpdate, "update") })
		}
		// As for cloud-init, the other sources may be enough.
		return a.get(ctx, "update")
	})
}

func (a apt) upgrade(ctx context.Context) error {
	return a.WithRetries(ctx, "apt-get dist-upgrade", func(n int) error {
		if err := a.refreshBefore(ctx, n); err != nil {
			return err
		}
		return a.get(ctx, "dist-upgrade")
	})
}

func (a apt) install(ctx context.Context, packages []userdata.Package) (unknown []userdata.Package, err error) {
	err = a.WithRetries(ctx, "apt-get install", func(n int) error {
		if err := a.refreshBefore(ctx, n); err != nil {
			return err
		}
		known := packages
		if n > 1 {
			// One wrong name makes apt install nothing.
			names, err := a.Capture(ctx, "", "apt-cache", "pkgnames")
			if err != nil {
				return err
			}
			if known, unknown = splitKnown(packages, names); len(known) == 0 {
				return nil
			}
		}
		return a.get(ctx, append([]string{"install"}, packageArgs(known, "=")...)...)
	})
	return unknown, err
}

// refreshBefore reads the lists again before a second try, since a mirror may
// have come back or moved on.
func (a apt) refreshBefore(ctx context.Context, try int) error {
	if try == 1 {
		return nil
	}
	if err := a.get(ctx, "update"); !module.Failed(err) {
		return err
	}
	return nil
}

func splitKnown(packages []userdata.Package, names string) (known, unknown []userdata.Package) {
	for _, pkg := range packages {
		name := pkg.Name
		if end := strings.IndexAny(name, "/=:"); end > 0 {
			name = name[:end]
		}
		if strings.HasPrefix(name, "/") || module.HoldsLines(names, strings.TrimRight(name, "-^")+"\n") {
			known = append(known, pkg)
		} else {
			unknown = append(unknown, pkg)
		}
	}
	return known, unknown
}

func (a apt) get(ctx context.Context, args ...string) error {
	if err := a.waitForLocks(ctx); err != nil {
		return err
	}
	env := []string{"DEBIAN_FRONTEND=noninteractive"}
	// apt refuses to work after a crash of dpkg until this has been run.
	if unfinished, _ := os.ReadDir(a.Path("/var/lib/dpkg/updates")); len(unfinished) > 0 {
		err := a.Spawn(ctx, bootstrap.Command{Argv: []string{"dpkg", "--force-confold", "--configure", "--pending"}, Env: env})
		if err != nil && !module.Failed(err) {
			return err
		}
	}
	return a.Spawn(ctx, bootstrap.Command{Env: env, Argv: slices.Concat([]string{
		"apt-get", "--assume-yes", "--quiet",
		"--option=Dpkg::Options::=--force-confold",
		"--option=Dpkg::Options::=--force-unsafe-io", // a step's writes are synced before it counts as done
		fmt.Sprintf("--option=DPkg::Lock::Timeout=%d", int(lockTimeout.Seconds())),
	}, args)})
}

var aptLocks = []string{"/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"}

// waitForLocks is needed beside apt's own waiting, which leaves out the lists
// and names nobody in the status.
func (a apt) waitForLocks(ctx context.Context) error {
	return waitForLocks(ctx, a.Machine, aptLocks, time.Now().Add(lockTimeout))
}
