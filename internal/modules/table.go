package modules

import (
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/accounts"
	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/modules/scripts"
	"github.com/landfall-agent/landfall/internal/modules/ssh"
	"github.com/landfall-agent/landfall/internal/modules/system"
	"github.com/landfall-agent/landfall/internal/modules/tools"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Milestone is a point of the boot that is no step: something that the daemon does, or
// waits for, between them.
type Milestone string

// The milestones.
const (
	// LocalFS waits for systemd, or files would be written under a /tmp or /var that is yet
	// to be mounted or emptied.
	LocalFS Milestone = "local-fs"
	// Guard makes the mount points unwritable.
	Guard Milestone = "guard"
	// Volumes gives each volume its first try, and goes on looking after them.
	Volumes Milestone = "volumes"
	// Homes gives new volumes to their owners. The steps that write to a volume follow it.
	Homes Milestone = "homes"
	// Login lets sshd, and on a first boot the image's services, start.
	Login Milestone = "login"
	// Mounted follows the required volumes, and tells systemd of them.
	Mounted Milestone = "mounted"
	// MultiUser and Network wait for systemd and for the network's service.
	MultiUser Milestone = "multi-user"
	Network   Milestone = "network"
	// Packages is what "after: [packages]" follows.
	Packages Milestone = "packages"
	// Scripts plans again, for scripts that earlier steps have left.
	Scripts Milestone = "scripts"
	// Finish is where the scripts have ended.
	Finish Milestone = "finish"
	// CloudConfig tells those who wait for cloud-init how it has ended.
	CloudConfig Milestone = "cloud-config"
	// Teardown waits until a shutdown would run the teardown. That matters in the rpm, whose
	// scripts run before multi-user.target.
	Teardown Milestone = "teardown"
	// OwnSteps is the place of landfall.steps.
	OwnSteps Milestone = "steps"
	// Ready follows the checks.
	Ready Milestone = "ready"

	accountsMade    Milestone = "accounts-made"
	cloudConfigDone Milestone = "cloud-config-done"
	stepsDone       Milestone = "steps-done"
)

// Node returns the milestone's name in the graph.
func (m Milestone) Node() string { return "boot/" + string(m) }

// OnlyJoins reports whether the milestone has no work, and only stands for what it follows.
func (m Milestone) OnlyJoins() bool {
	return m == Packages || m == Finish || m == accountsMade || m == cloudConfigDone || m == stepsDone
}

// PackagesStep is the step that installs the key packages.
const PackagesStep = "cloud-config/package_update_upgrade_install"

// stretch is a milestone, and the modules that follow it.
type stretch struct {
	Milestone
	// installs marks modules that may use the package manager, or write anywhere.
	installs bool
	modules  []module.Module
}

// table is the order of the boot, which for the modules is cloud-init's.
var table = []stretch{
	{Milestone: LocalFS},
	{Milestone: Guard, modules: []module.Module{
		system.SetHostname,
		system.UpdateHostname,
		files.WriteMetadata,
		system.HostsTemplate,
		scripts.Boothooks,
		system.RandomSeed,
		scripts.BootCmd,
		files.Early,
		system.EtcHosts,
		system.ResolvConf,
		system.CACerts,
	}},
	{Milestone: Volumes, modules: []module.Module{
		system.Swap,
		accounts.Users,
		files.Owned,
		ssh.UsersKeys,
		ssh.Keys,
		ssh.OwedRSAKey,
		ssh.SpareKeys,
		accounts.Passwords,
	}},
	{Milestone: Homes},
	{Milestone: Login},
	{Milestone: Mounted},
	{Milestone: MultiUser},
	{Milestone: Network, installs: true, modules: []module.Module{
		system.WireGuard,
		packages.Snap,
		packages.SnapUsers,
		ssh.ImportID,
		system.Keyboard,
		packages.GrubDpkg,
		packages.AptPipelining,
		packages.Apt,
		packages.UbuntuPro,
		packages.RHSubscription,
		packages.YumRepos,
		packages.Zypper,
		packages.Download,
		// These may install packages, so they follow the repositories.
		system.Locale,
		system.Rsyslog,
		system.NTP,
		system.Timezone,
		system.DisableEC2Metadata,
		packages.Packages,
	}},
	{Milestone: Packages, installs: true, modules: []module.Module{
		accounts.Shells,
		files.LateOwners,
		files.Deferred,
		tools.Puppet,
		tools.Chef,
		tools.Ansible,
		tools.SaltMinion,
	}},
	{Milestone: Scripts, installs: true, modules: []module.Module{
		scripts.Vendor,
		scripts.PerOnce,
		scripts.PerBoot,
		scripts.PerInstance,
		scripts.User,
		scripts.RunCmd,
	}},
	{Milestone: Finish, modules: []module.Module{
		accounts.LastShells,
		ssh.Fingerprints,
		ssh.KeysToConsole,
		system.PhoneHome,
		system.FinalMessage,
	}},
	{Milestone: CloudConfig},
	{Milestone: Teardown},
	{Milestone: OwnSteps, modules: []module.Module{system.PowerState}},
	{Milestone: Ready},
}

// modules is the table's, in order.
var modules = slices.Concat(module.Mapped(table, func(s stretch) []module.Module { return s.modules })...)

func jobsOf(m module.Module, p *module.Planner) []module.Job {
	if m.Plan == nil || p.Omitted[m.Name] {
		return nil
	}
	return planOrFail(m, p)
}

// omitted returns the modules that cloud-init would not run, because the list that
// usually has them is given and no list names them.
func omitted(config *userdata.Config) map[string]bool {
	names := map[string]bool{}
	for _, row := range modules {
		if config.Has(row.List) && !config.ListsModule(row.Name) {
			names[row.Name] = true
		}
	}
	return names
}

// overridable returns the names that an entry of landfall.overrides can have. That
// of a module holds for its MODULE:PART and MODULE@VOLUME too.
func overridable(steps []Step) []string {
	var names []string
	for _, step := range steps {
		if step.Own {
			continue
		}
		if end := strings.IndexAny(step.Name, ":@"); end >= 0 {
			names = append(names, step.Name[:end])
		}
		names = append(names, step.Name)
	}
	return names
}
