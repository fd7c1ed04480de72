// Package packages owns the modules for packages, their repositories and subscriptions.
package packages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Packages updates, upgrades and installs packages.
var Packages = module.Module{
	Name: "package_update_upgrade_install",
	List: module.FinalList,
	Keys: "packages package_update package_upgrade",
	Plan: planPackages,
}

// packageManager is a distribution's. Each method waits for a held lock, and
// tries again after what may be a mirror's passing failure.
type packageManager interface {
	update(ctx context.Context) error
	upgrade(ctx context.Context) error
	// install leaves out, and returns, packages that no repository has.
	install(ctx context.Context, packages []userdata.Package) (unknown []userdata.Package, err error)
	// downloadAhead refreshes the lists and fills the cache. It tries once, and waits for nothing.
	downloadAhead(ctx context.Context, upgrade bool, packages []userdata.Package) error
}

func chooseManager(p *module.Planner, m *module.Machine) (packageManager, error) {
	switch {
	case m.HasTool("apt-get") && p.Family() == module.Debian:
		return apt{m}, nil
	case m.HasTool("zypper") && p.Family() != module.RedHat:
		return zypper(m), nil
	case m.HasTool("dnf"):
		return dnf(m, "dnf"), nil
	case m.HasTool("yum"):
		return dnf(m, "yum"), nil
	}
	return nil, errors.New("cannot manage packages: the image has none of apt-get, dnf, yum and zypper")
}

func managesPackages(p *module.Planner) bool {
	return (p.PackageUpdate || p.PackageUpgrade || len(p.Packages) > 0) && !p.Omitted["package_update_upgrade_install"]
}

func planPackages(p *module.Planner) []module.Job {
	if !managesPackages(p) {
		return nil
	}
	summary := "refresh the package lists"
	if p.PackageUpgrade {
		summary += ", upgrade"
	}
	if len(p.Packages) > 0 {
		summary += ", install " + module.Listed(packageNames(p.Packages))
	}
	jobs := []module.Job{{Summary: summary, Input: []any{p.PackageUpgrade, p.Packages}, Slow: true, Run: func(ctx context.Context, m *module.Machine) error { return managePackages(ctx, p, m) }}}
	if p.RebootIfRequired && (p.PackageUpgrade || len(p.Packages) > 0) {
		jobs = append(jobs, module.Job{Part: "reboot", Summary: "reboot if a package asks for it", Run: rebootIfRequired})
	}
	return jobs
}

// rebootIfRequired runs again after the reboot, which has emptied /run.
func rebootIfRequired(_ context.Context, m *module.Machine) error {
	if m.Exists("/run/reboot-required") || m.Exists("/run/reboot-needed") {
		return bootstrap.ErrReboot
	}
	return nil
}

func splitSnaps(packages []userdata.Package) (native, snaps []userdata.Package) {
	for _, pkg := range packages {
		if pkg.Manager == "snap" {
			snaps = append(snaps, pkg)
		} else {
			native = append(native, pkg)
		}
	}
	return native, snaps
}

func managePackages(ctx context.Context, p *module.Planner, m *module.Machine) error {
	native, snaps := splitSnaps(p.Packages)
	manager, err := chooseManager(p, m)
	if err != nil {
		return err
	}
	// As in cloud-init, a failure does not keep what follows from being tried.
	var errs []error
	if p.PackageUpdate || p.PackageUpgrade || len(native) > 0 && p.Family() == module.Debian {
		errs = append(errs, manager.update(ctx))
	}
	if a, ok := manager.(apt); ok {
		defer func() {
			if ctx.Err() == nil {
				a.forget()
			}
		}()
		// A resumed step may have an apt-get at work already.
		if !m.Resumed() && errors.Join(errs...) == nil {
			if err := a.download(ctx, p.PackageUpgrade, native); err != nil {
				m.Logf("left to apt-get: %v", err)
			}
		}
	}
	withSnap := p.Distro.Is("ubuntu") && m.HasTool("snap")
	if p.PackageUpgrade {
		errs = append(errs, manager.upgrade(ctx))
		if withSnap {
			errs = append(errs, refreshSnaps(ctx, m))
		}
	}
	if len(native) > 0 {
		unknown, err := manager.install(ctx, native)
		unknown = slices.DeleteFunc(unknown, func(pkg userdata.Package) bool {
			return withSnap && pkg.Manager == "" && installSnap(ctx, m, pkg) == nil
		})
		errs = append(errs, err, unknownPackages(unknown))
	}
	for _, pkg := range snaps {
		errs = append(errs, installSnap(ctx, m, pkg))
	}
	return errors.Join(errs...)
}

// Require installs packages that a module needs, unless program is there.
func Require(ctx context.Context, p *module.Planner, m *module.Machine, program string, names ...string) error {
	if m.HasTool(program) || len(names) == 0 {
		return nil
	}
	return Install(ctx, p, m, module.Mapped(names, func(name string) userdata.Package { return userdata.Package{Name: name} })...)
}

// Install installs packages that a module needs.
func Install(ctx context.Context, p *module.Planner, m *module.Machine, packages ...userdata.Package) error {
	manager, err := chooseManager(p, m)
	if err != nil {
		return err
	}
	if err := manager.update(ctx); err != nil {
		return err
	}
	unknown, err := manager.install(ctx, packages)
	return errors.Join(err, unknownPackages(unknown))
}

func unknownPackages(packages []userdata.Package) error {
	if len(packages) == 0 {
		return nil
	}
	return fmt.Errorf("no repository has %s: check the name, and that its source can be reached", module.Listed(packageNames(packages)))
}

// packageNames are fit to show: a package may be given as a URL with a token.
func packageNames(packages []userdata.Package) []string {
	return module.Mapped(packages, func(pkg userdata.Package) string {
		if strings.Contains(pkg.Name, "://") {
			return "a URL"
		}
		return pkg.Name
	})
}

func packageArgs(packages []userdata.Package, separator string) []string {
	return module.Mapped(packages, func(pkg userdata.Package) string {
		if pkg.Version == "" {
			return pkg.Name
		}
		return pkg.Name + separator + pkg.Version
	})
}
