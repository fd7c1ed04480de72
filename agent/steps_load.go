package agent

import (
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/version"
)

// releaseNote names the release that last planned this instance's steps.
const releaseNote = "release"

// load puts a graph in force, in one change with whatever also does. If someone has asked
// for it, steps that failed with another text run again. It returns what becomes of the steps.
func (s *stepTable) load(boot *modules.Boot, asked bool, also func(*facts)) (changes []Change) {
	s.turn.Lock()
	defer s.turn.Unlock()
	before, known := map[string]nodeState{}, s.tracker.read()
	s.tracker.view(func(f *facts) {
		for _, n := range f.nodes {
			before[n.Name] = n
		}
	})
	fresh := map[string]stepState{}
	for _, step := range boot.Steps() {
		old, existed := before[step.Name]
		switch {
		case old.step.active:
			continue
		// The record on a volume is read only where it has been before.
		case step.Per == bootstrap.PerVolume && (!existed || old.step.unread || old.Step.VolumePath != step.VolumePath || !known.setup.mounts.Mounted(old.Step.Volume)):
			fresh[step.Name] = stepState{unread: true}
			continue
		}
		result := s.runner.Load().Inspect(step.Step)
		if asked && result.Mended {
			result = s.inspectEdited(step)
		}
		fresh[step.Name] = stepState{Result: result, tail: s.tail(step.Name, result)}
	}
	s.tracker.update(func(f *facts) {
		also(f)
		f.load(boot)
		for name, state := range fresh {
			if n := f.named(name); state.unread {
				n.step = newNodeState(n.Node).step
			} else {
				n.step.take(state.Result, state.tail)
			}
		}
		if asked {
			changes = f.changesSince(before)
		}
	})
	return changes
}

// withhold keeps an upgrade from provisioning a machine that is in service. A built-in
// step that has no record, while a later one has, is new in this release.
func (s *stepTable) withhold(boot *modules.Boot) {
	runner := s.runner.Load()
	if last, _ := runner.Note(releaseNote); last == version.String() {
		return
	}
	passed := false
	for _, step := range slices.Backward(boot.Steps()) {
		switch {
		case step.Per == bootstrap.PerBoot || step.Volume != "" || step.Ordered:
		case runner.Recorded(step.Step):
			passed = true
		case passed && !step.Own && runner.Inspect(step.Step).Due:
			// If this fails, the step cannot be recorded as begun either.
			_ = runner.Withhold(step.Step, "the release that provisioned this machine did not apply it")
		}
	}
}

func (s *stepTable) noteRelease() {
	_ = s.SetNote(releaseNote, version.String()) // a step says so if the journal cannot be written
}
