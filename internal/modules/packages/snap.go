package packages

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Snap runs snap's assertions and commands.
var Snap = module.Module{Name: "snap", List: module.ConfigList, Keys: "snap", Plan: planSnap}

// SnapUsers has snapd create users.
var SnapUsers = module.Module{Name: "users_groups", Plan: planSnapUsers}

func planSnap(p *module.Planner) []module.Job {
	snap := p.Snap
	if snap == nil || len(snap.Assertions) == 0 && len(snap.Commands) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if !m.HasTool("snap") && !p.Distro.Is("ubuntu") {
			// cloud-init skips the key here, and files shared between
			// distributions count on that.
			m.Warnf("snap_missing", "the snap key is not applied, because snapd is not installed")
			return nil
		}
		if err := waitForSnapd(ctx, m); err != nil {
			return err
		}
		if len(snap.Assertions) > 0 {
			const file = module.InstanceDir + "/snapd.assertions"
			if err := m.WriteFile(file, strings.Join(snap.Assertions, "\n"), 0o644); err != nil {
				return err
			}
			if err := m.Run(ctx, "snap", "ack", m.Path(file)); err != nil {
				return err
			}
		}
		var errs []error
		for i, command := range snap.Commands {
			if len(command.Argv) > 0 && command.Argv[0] != "snap" {
				command.Argv = append([]string{"snap"}, command.Argv...)
			}
			if err := m.Spawn(ctx, module.AsCommand(command)); err != nil {
				errs = append(errs, fmt.Errorf("snap command %d: %w", i+1, err))
			}
		}
		return errors.Join(errs...)
	}
	summary := fmt.Sprintf("add %s and run %s", module.Counted(len(snap.Assertions), "assertion", "assertions"), module.Counted(len(snap.Commands), "command", "commands"))
	return []module.Job{{Summary: summary, Input: snap, Slow: true, Run: run}}
}

// planSnapUsers comes after the other accounts, since snapd starts after logins.
func planSnapUsers(p *module.Planner) []module.Job {
	var addresses []string
	for _, user := range p.Accounts() {
		if user.SnapUser != "" {
			addresses = append(addresses, user.SnapUser)
		}
	}
	if len(addresses) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		errs := []error{waitForSnapd(ctx, m)}
		for _, address := range addresses {
			errs = append(errs, m.Run(ctx, "snap", "create-user", "--sudoer", "--json", address))
		}
		return errors.Join(errs...)
	}
	return []module.Job{{Part: "snap", Summary: "have snapd create " + module.Counted(len(addresses), "user", "users"), Input: addresses, Run: run}}
}

func waitForSnapd(ctx context.Context, m *module.Machine) error {
	m.Progress("waiting for snapd to be seeded")
	defer m.Progress("")
	_, err := m.Capture(ctx, "", "snap", "wait", "system", "seed.loaded")
	return err
}

func installSnap(ctx context.Context, m *module.Machine, pkg userdata.Package) error {
	if err := waitForSnapd(ctx, m); err != nil {
		return err
	}
	// A snap's "version" is an option, such as --channel=edge.
	argv := append([]string{"snap", "install", pkg.Name}, strings.Fields(pkg.Version)...)
	return m.WithRetries(ctx, "snap install "+pkg.Name, func(int) error { return m.Spawn(ctx, bootstrap.Command{Argv: argv}) })
}

func refreshSnaps(ctx context.Context, m *module.Machine) error {
	if hold, err := m.Capture(ctx, "", "snap", "get", "system", "refresh.hold"); err == nil && strings.TrimSpace(hold) == "forever" {
		return nil
	}
	return m.WithRetries(ctx, "snap refresh", func(int) error { return m.Spawn(ctx, bootstrap.Command{Argv: []string{"snap", "refresh"}}) })
}
