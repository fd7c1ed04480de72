package modules

import (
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

// row gives a module its place in the boot.
type row struct {
	stage Stage
	module.Module
}

// modules are in the order in which they run.
var modules = []row{
	{StageBoot, system.SetHostname},
	{StageBoot, system.UpdateHostname},
	{StageBoot, files.WriteMetadata},
	{StageBoot, system.HostsTemplate},
	{StageBoot, scripts.Boothooks},
	{StageBoot, system.RandomSeed},
	{StageBoot, scripts.BootCmd},
	{StageBoot, files.Early},
	{StageBoot, system.EtcHosts},
	{StageBoot, system.ResolvConf},
	{StageBoot, system.CACerts},

	{StageAccounts, system.Swap},
	{StageAccounts, accounts.Users},
	{StageAccounts, files.Owned},
	{StageAccounts, ssh.UsersKeys},
	{StageAccounts, ssh.Keys},
	{StageAccounts, ssh.OwedRSAKey},
	{StageAccounts, ssh.SpareKeys},
	{StageAccounts, accounts.Passwords},

	{StageFinal, system.WireGuard},
	{StageFinal, packages.Snap},
	{StageFinal, packages.SnapUsers},
	{StageFinal, ssh.ImportID},
	{StageFinal, system.Keyboard},
	{StageFinal, packages.GrubDpkg},
	{StageFinal, packages.AptPipelining},
	{StageFinal, packages.Apt},
	{StageFinal, packages.UbuntuPro},
	{StageFinal, packages.RHSubscription},
	{StageFinal, packages.YumRepos},
	{StageFinal, packages.Zypper},
	// These may install packages, so they follow the repositories.
	{StageFinal, system.Locale},
	{StageFinal, system.Rsyslog},
	{StageFinal, system.NTP},
	{StageFinal, system.Timezone},
	{StageFinal, system.DisableEC2Metadata},
	{StageFinal, packages.Packages},
	{StageFinal, accounts.Shells},
	{StageFinal, files.LateOwners},
	{StageFinal, files.Deferred},
	{StageFinal, tools.Puppet},
	{StageFinal, tools.Chef},
	{StageFinal, tools.Ansible},
	{StageFinal, tools.SaltMinion},

	{StageScripts, scripts.Vendor},
	{StageScripts, scripts.PerOnce},
	{StageScripts, scripts.PerBoot},
	{StageScripts, scripts.PerInstance},
	{StageScripts, scripts.User},
	{StageScripts, scripts.RunCmd},

	{StageFinish, accounts.LastShells},
	{StageFinish, ssh.Fingerprints},
	{StageFinish, ssh.KeysToConsole},
	{StageFinish, system.PhoneHome},
	{StageFinish, system.FinalMessage},

	{StagePower, system.PowerState},
}

func (m row) jobs(p *module.Planner) []module.Job {
	if m.Plan == nil || p.Omitted[m.Name] {
		return nil
	}
	return m.Plan(p)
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
		if step.Stage == StageOwn {
			continue
		}
		if end := strings.IndexAny(step.Name, ":@"); end >= 0 {
			names = append(names, step.Name[:end])
		}
		names = append(names, step.Name)
	}
	return names
}
