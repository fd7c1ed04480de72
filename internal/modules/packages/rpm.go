package packages

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// rpmTool is dnf, yum or zypper, all of which wait for their locks themselves.
type rpmTool struct {
	*module.Machine
	command, env                         []string
	updateArgs, upgradeArgs, installArgs []string
	versionSeparator                     string
	// successes are exit statuses that only inform.
	successes []int
}

func dnf(m *module.Machine, program string) rpmTool {
	return rpmTool{
		Machine: m, command: []string{program, "-y"}, versionSeparator: "-",
		updateArgs: []string{"makecache"}, upgradeArgs: []string{"upgrade"}, installArgs: []string{"install"},
	}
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

func (r rpmTool) call(ctx context.Context, args []string) error {
	return r.WithRetries(ctx, r.command[0]+" "+args[0], func(int) error {
		err := r.Spawn(ctx, bootstrap.Command{Argv: slices.Concat(r.command, args), Env: r.env})
		if exit, ok := errors.AsType[*bootstrap.ExitError](err); ok && slices.Contains(r.successes, exit.Code) {
			return nil
		}
		return err
	})
}
