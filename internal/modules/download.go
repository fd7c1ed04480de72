package modules

import (
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/modules/system"
)

// listsLock keeps the download apart from a user's step that calls the package manager. Modules
// wait for that program's own locks, and so none, such as ssh_import_id, has to wait for the download.
const listsLock = "package lists"

// sourceFiles are the modules that may write the package manager's sources and no more.
// The rest of sourceModules change what it can reach in other ways.
var (
	sourceFiles   = []module.Module{packages.AptPipelining, packages.Apt, packages.YumRepos}
	sourceModules = append([]module.Module{system.WireGuard, packages.Snap, packages.UbuntuPro, packages.RHSubscription}, sourceFiles...)
)

func isOf(rows []module.Module, step Step) bool {
	return slices.ContainsFunc(rows, func(m module.Module) bool { return step.Name == "cloud-config/"+m.Name })
}

// download is where the packages are fetched ahead of their step.
type download struct {
	step Step
	// lead is how many steps of its stretch come before the sources are final.
	lead int
	// early is set if those, and the download, need not wait for the volumes.
	early bool
}

// takeDownload takes the download out of a stretch's steps. It is nil where the packages'
// own step is not due for the first time, or would be held up.
func (r recipe) takeDownload(steps []Step) (rest []Step, d *download) {
	named := func(name string) int { return slices.IndexFunc(steps, func(s Step) bool { return s.Name == name }) }
	at, install := named(packages.DownloadStep), named(PackagesStep)
	if at < 0 {
		return steps, nil
	}
	rest, d = slices.Concat(steps[:at], steps[at+1:]), &download{step: steps[at]}
	// It leaves no record on the disk, and so costs no flush.
	d.step.Per, d.step.Background = bootstrap.PerBoot, true
	for i, step := range steps[:at] {
		if isOf(sourceModules, step) {
			d.lead = i + 1
		}
	}
	lead := steps[:d.lead]
	if install < 0 || steps[install].Background || slices.ContainsFunc(lead, func(s Step) bool { return s.Background }) {
		return rest, nil
	}
	journals := bootstrap.Config{StateDir: host.StateDir, RunDir: host.StepsDir, InstanceID: r.Env.Instance.ID}
	if !bootstrap.Begun(r.Env.Root, journals, d.step.Step) &&
		(bootstrap.Begun(r.Env.Root, journals, steps[install].Step) || cloudinit.AlreadyProvisioned(r.Env.Instance.ID)) {
		return rest, nil
	}
	d.early = len(lead) == 0 || packages.SourcesAreOnlyFiles(r.Planner) && !slices.ContainsFunc(lead, func(s Step) bool { return !isOf(sourceFiles, s) })
	return rest, d
}

// forkForDownload notes, before the line waits for the volumes, what an early download follows.
func (b *builder) forkForDownload() {
	b.fork = slices.Concat(b.tail, b.network())
	if packages.ServicesMayInstall(b.Planner) {
		b.fork = slices.Concat(b.fork, b.beside(MultiUser))
	}
}

// addDownload adds the steps up to the download, and returns the rest.
func (b *builder) addDownload(s stretch, steps []Step, d *download) []Step {
	line := b.tail
	if d.early {
		b.tail = b.fork
	}
	for _, step := range steps[:d.lead] {
		b.addBuiltIn(s, step)
	}
	b.addBuiltIn(s, d.step)
	if d.early {
		b.tail = slices.Concat(line, b.tail)
	}
	return steps[d.lead:]
}
