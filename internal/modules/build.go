package modules

import (
	"slices"

	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// lineLock keeps steps without after from overlapping when an earlier one is run again.
const lineLock = "boot/line"

// builder turns the table into a graph. cloud-config becomes a line, in which each node
// follows the end of the one before it: as in cloud-init, a failure stops nothing there.
type builder struct {
	*module.Planner
	nodes []Node
	taken map[string]bool
	// tail is what the next node of the line follows.
	tail []string
	// fork is what an early download follows.
	fork []string
	// builtIn is the steps of the line so far, and groundwork those that make accounts and files.
	builtIn, groundwork []string
	// held is the steps that hold back readiness.
	held []string
	// onVolumes is the steps that wait for Homes.
	onVolumes          []Step
	required, optional []string
	// packagesAside is set if the packages are installed in the background.
	packagesAside bool
}

func (r recipe) build() *Boot {
	b := &builder{Planner: r.Planner, taken: map[string]bool{}}
	installing, download := r.takeDownload(r.steps[Network])
	for _, s := range table {
		if s.Milestone == Mounted && download != nil && download.early {
			b.forkForDownload()
		}
		b.reach(s.Milestone)
		if s.Milestone == r.last {
			break
		}
		steps := r.steps[s.Milestone]
		switch {
		case s.Milestone == Homes:
			steps = b.onVolumes
		case s.Milestone == Network && download != nil:
			steps = b.addDownload(s, installing, download)
		case s.Milestone == Network:
			steps = installing
		}
		b.packagesAside = b.packagesAside || slices.ContainsFunc(steps, func(step Step) bool { return step.Name == PackagesStep && step.Background })
		for _, step := range steps {
			if step.Volume != "" && s.Milestone != Homes {
				b.onVolumes = append(b.onVolumes, step)
			} else {
				b.addBuiltIn(s, step)
			}
		}
	}
	return r.boot(b.nodes)
}

func (b *builder) add(n Node) {
	b.nodes, b.taken[n.Name] = append(b.nodes, n), true
}

func (b *builder) extendLine(n Node) {
	n.After = slices.Concat(n.After, b.tail)
	b.add(n)
	b.tail = []string{n.Name}
}

func milestoneNode(m Milestone) Node {
	return Node{Node: graph.Node{Name: m.Node()}, Kind: WaitNode, Label: string(m), Milestone: m}
}

func stepNode(step Step) Node {
	return Node{Node: graph.Node{Name: step.Name, Digest: step.Text, Standalone: step.Own || step.Script}, Kind: StepNode, Label: step.Name, Step: step}
}

// network is first looked at where something first needs it, since asking costs systemd time.
func (b *builder) network() []string { return b.beside(Network) }

// beside adds a milestone, unless it is there, without making the line wait for it.
func (b *builder) beside(m Milestone) []string {
	if n := milestoneNode(m); !b.taken[n.Name] {
		n.After = b.tail
		b.add(n)
	}
	return []string{m.Node()}
}

// reach adds a milestone, with what else leads to it.
func (b *builder) reach(m Milestone) {
	n := milestoneNode(m)
	switch m {
	case MultiUser, Network:
		if m == MultiUser && !b.taken[n.Name] {
			break
		}
		b.tail = slices.Concat(b.tail, b.beside(m))
		return
	case Guard, Volumes:
		n.Locks = []string{Volumes.Node()} // so that a new configuration's come after the old one's
	case Login:
		b.addVolumes()
	case Mounted:
		if slices.ContainsFunc(b.Landfall.Steps, func(step userdata.Step) bool { return step.After != nil }) {
			b.network()
		}
		// A volume that needs cloud-config's packages or scripts counts as ended, and lets them go on.
		n.After = b.required
		for _, volume := range b.Env.Volumes {
			if volume.Required {
				n.OnVolumes = append(n.OnVolumes, volume.Name)
			}
		}
	case OwnSteps:
		b.addOwnSteps()
		return
	case Ready:
		n.Needs = b.addChecks()
	}
	b.extendLine(n)
}

func (b *builder) addVolumes() {
	for _, volume := range b.Env.Volumes {
		name := VolumeNodeName(volume.Name)
		b.add(Node{Node: graph.Node{Name: name, After: []string{Homes.Node()}}, Kind: VolumeNode, Label: volume.Name})
		if volume.Required {
			b.required = append(b.required, name)
		} else {
			b.optional = append(b.optional, name)
		}
	}
}

func (b *builder) addBuiltIn(s stretch, step Step) {
	if b.taken[step.Name] {
		return // one record cannot serve two steps
	}
	n := stepNode(step)
	if step.Volume != "" {
		n.OnVolumes = []string{step.Volume}
	}
	if s.installs {
		// Or a script could write under a share that is about to be mounted.
		n.Awaits = b.optional
	} else if step.Script {
		n.Awaits = b.network() // as under cloud-init, bootcmd and boothooks may use it
	}
	// Any of these may call the package manager, and a script's text does not tell.
	if step.Name == packages.DownloadStep {
		n.Locks = []string{listsLock}
	} else if step.Name == PackagesStep || s.installs && !step.Background && !b.packagesAside {
		n.Locks = []string{userdata.AfterPackages}
	}
	if step.Name == PackagesStep && b.taken[packages.DownloadStep] {
		n.Awaits = slices.Concat(n.Awaits, []string{packages.DownloadStep})
	}
	if step.Background {
		n.After = b.tail
		b.add(n)
		return
	}
	n.Locks = append(n.Locks, lineLock)
	b.extendLine(n)
	b.builtIn, b.held = append(b.builtIn, n.Name), append(b.held, n.Name)
	if !b.taken[Login.Node()] && !step.Script {
		b.groundwork = append(b.groundwork, n.Name)
	}
}

// join adds a node that only stands for others, so that many steps can name it.
func (b *builder) join(m Milestone, needs []string, after ...string) {
	n := milestoneNode(m)
	n.Needs, n.After = slices.Clone(needs), after
	b.add(n)
}

func (b *builder) addOwnSteps() {
	b.join(accountsMade, b.groundwork, Login.Node(), Network.Node())
	b.join(cloudConfigDone, b.builtIn, b.tail...)
	order := userdata.Order(b.Landfall.Steps)
	onVolumes := b.optionalVolumesOfSteps(order)
	for i, entry := range b.Landfall.Steps {
		n := stepNode(ownStep(entry, b.Env.Volumes))
		n.Needs, n.OnVolumes = slices.Concat(order[i].Steps, []string{accountsMade.Node()}), onVolumes[entry.Name]
		if entry.Per != userdata.PerImage {
			n.Needs, n.Awaits = append(n.Needs, b.required...), b.optional
		}
		if order[i].CloudConfig {
			n.Needs = append(n.Needs, cloudConfigDone.Node())
		}
		if order[i].Packages {
			n.After = []string{Packages.Node()}
			if b.taken[PackagesStep] {
				n.Needs = append(n.Needs, PackagesStep)
			}
		}
		if entry.Lock != "" {
			n.Locks = []string{entry.Lock}
		}
		if entry.Lock == userdata.AfterPackages && b.taken[packages.DownloadStep] {
			n.Locks = append(n.Locks, listsLock)
		}
		if !entry.Background {
			b.tail, b.held = append(b.tail, n.Name), append(b.held, n.Name)
			if entry.After == nil {
				n.Locks = append(n.Locks, lineLock)
			}
		}
		b.addWithSecrets(n, entry.Secrets)
	}
}

// optionalVolumesOfSteps gives a step its own, and those of the steps that it names in after.
func (b *builder) optionalVolumesOfSteps(order []userdata.Prerequisites) map[string][]string {
	index, volumes := map[string]int{}, map[string][]string{}
	for i, entry := range b.Landfall.Steps {
		index[entry.Name] = i
	}
	var of func(name string) []string
	of = func(name string) []string {
		all, known := volumes[name]
		if entry := b.Landfall.Steps[index[name]]; !known {
			if slices.Contains(b.optional, VolumeNodeName(entry.Volume)) {
				all = []string{entry.Volume}
			}
			if entry.After != nil {
				for _, before := range order[index[name]].Steps {
					all = append(all, of(before)...)
				}
			}
			slices.Sort(all)
			volumes[name] = slices.Compact(all)
		}
		return volumes[name]
	}
	for name := range index {
		of(name)
	}
	return volumes
}

// addChecks returns all that readiness needs.
func (b *builder) addChecks() []string {
	b.join(stepsDone, slices.Concat(b.held, b.required), b.tail...)
	needs := []string{stepsDone.Node()}
	for _, check := range b.Landfall.Checks {
		n := Node{Kind: CheckNode, Label: check.Name, Check: check}
		n.Name, n.Needs, n.Digest = "check/"+check.Name, needs[:1:1], module.Fingerprint(check)
		b.addWithSecrets(n, check.Secrets)
		needs = append(needs, n.Name)
	}
	return needs
}
