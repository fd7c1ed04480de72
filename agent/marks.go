package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/modules"
)

// marksNote lists the modules whose marks are known to have reached the disk, so that one
// which is missing was removed by somebody.
const marksNote = "cloud-init/marks"

// marker keeps cloud-init's marks, and runs a module again whose mark was removed.
type marker struct {
	daemon *daemon
	marks  cloudinit.Marks
	// heed is set at the start of a boot, and for an operator. A mere restart of the
	// daemon must run nothing again.
	heed bool
	// set is the marks that have been there.
	set map[string]bool
}

func (m *marker) service() service {
	return service{name: "marks", settings: always, prepare: m.prepare, run: m.record}
}

// stepsByMark also has the marks that people remove whether or not there is a step.
func stepsByMark(steps []modules.Step) map[string][]modules.Step {
	found := map[string][]modules.Step{
		"runcmd": nil, "scripts_user": nil, "scripts_per_instance": nil, "scripts_per_once": nil, "disk_setup": nil, "mounts": nil,
	}
	for _, step := range steps {
		module := cloudinit.ModuleOf(step.Name)
		if module != "" && (step.Per == bootstrap.PerInstance || step.Per == bootstrap.PerOnce && module == "scripts_per_once") {
			found[module] = append(found[module], step)
		}
	}
	return found
}

func (m *marker) prepare() {
	steps := m.daemon.steps
	if steps.runner.Load() == nil {
		return
	}
	note, _ := steps.Note(marksNote) // without it, no mark counts as removed
	m.set = map[string]bool{}
	for module := range strings.FieldsSeq(note) {
		m.set[module] = true
	}
	planned := steps.planned()
	removed := map[string]bool{}
	var missing []string
	for module := range stepsByMark(planned) {
		switch {
		case m.marks.Has(module):
			m.set[module] = true
		case !m.set[module]:
			missing = append(missing, module)
		case m.heed:
			missing, removed[module] = append(missing, module), true
		}
	}
	var errs []error
	for _, step := range planned {
		if module := cloudinit.ModuleOf(step.Name); removed[module] && len(stepsByMark([]modules.Step{step})[module]) > 0 {
			m.daemon.log.Info("running a step again, as its mark was removed", "step", step.Name)
			errs = append(errs, steps.retryIdle(step))
		}
	}
	for _, module := range missing {
		err := m.marks.Set(module)
		if errs = append(errs, err); err == nil {
			m.set[module] = true
		}
	}
	if len(removed) > 0 { // before the steps, or a power cut would have them run a third time
		errs = append(errs, m.marks.Flush())
	}
	m.daemon.tracker.warnOfCloudInitFiles(errors.Join(errs...))
}

// record waits for the end of cloud-config, so that its flushes hold nothing up.
func (m *marker) record(ctx context.Context) {
	t, steps := m.daemon.tracker, m.daemon.steps
	_ = t.until(ctx, func(f *facts) bool { return f.released[finalGate] })
	text := strings.Join(slices.Sorted(maps.Keys(m.set)), " ")
	if note, _ := steps.Note(marksNote); text == "" || note == text || ctx.Err() != nil {
		return
	}
	if m.marks.Flush() == nil {
		_ = steps.SetNote(marksNote, text) // the next boot tries again
	}
}

// retryIdle leaves a step alone that is running, and so needs no retry.
func (s *stepTable) retryIdle(step modules.Step) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	runner := s.runner.Load()
	if _, running := s.running[step.Name]; running || runner.Inspect(step.Step).State == bootstrap.Running {
		return nil
	}
	return runner.Retry(step.Step)
}
