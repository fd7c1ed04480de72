package bootstrap

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/systemd"
)

const (
	journalDir       = "journal"
	imageJournalDir  = "image/journal"
	volumeJournalDir = ".landfall/journal"
)

// Config is what a Runner needs.
type Config struct {
	// StateDir lasts across boots, RunDir for one boot. Each step's log is in LogDir.
	StateDir, RunDir, LogDir string
	// InstanceID names the machine; a new one makes PerInstance steps run again.
	InstanceID string
	// BootID defaults to the kernel's.
	BootID  string
	Systemd *systemd.Manager
	// NoUnits runs commands as children of this process, for a root filesystem that is not
	// booted. They are not flushed, end with their context, and cannot be picked up again.
	NoUnits bool
	// Supervisor is a command that calls Supervise with one further argument.
	Supervisor []string
	// StopsAfter names units that a shutdown stops before any step's.
	StopsAfter []string
	// OptionalMounts are mount points that the machine can do without. A failure to
	// flush one is a warning, except to a step whose VolumePath it is.
	OptionalMounts []string
	// NoFlush records a step as done without waiting for the machine's disks, for
	// work that need not survive a power cut. Commands are flushed all the same.
	NoFlush bool
	// Report, if set, is told of every change to a step. It must not block.
	Report func(step string, result Result)
}

// Runner runs steps and keeps their records. The caller gives the order.
// Different steps may be used concurrently, but only one Runner may use a StateDir.
type Runner struct {
	config  Config
	now     epoch
	flusher *flusher
	// starting is held while a unit is being started.
	starting       chan struct{}
	optionalMounts atomic.Pointer[[]string]

	// volumesMu stands apart from mu, so that a hung volume holds up no step that
	// keeps its record elsewhere.
	volumesMu sync.Mutex

	mu sync.Mutex
	// PerBoot records are kept in RunDir, so that they cost no disk write and a
	// full disk does not hold up a later boot.
	disk, boot, image *journal
}

// Open reads the journals. Damage is no error here: it shows in the Result of
// each step whose record may have been lost.
func Open(config Config) (*Runner, error) {
	r := &Runner{config: config, flusher: newFlusher(), starting: make(chan struct{}, 1), now: epoch{instance: config.InstanceID, boot: config.BootID}}
	r.SetOptionalMounts(config.OptionalMounts)
	var err error
	if r.now.boot == "" {
		if r.now.boot, err = host.BootID(); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.MkdirAll(config.StateDir, 0o700), os.MkdirAll(config.RunDir, 0o700)); err != nil {
		return nil, err
	}
	if r.disk, err = openJournal(config.StateDir, journalDir, r.now); err != nil {
		return nil, err
	}
	if r.boot, err = openJournal(config.RunDir, journalDir, r.now); err != nil {
		return nil, err
	}
	if r.image, err = openJournal(config.StateDir, imageJournalDir, r.now); err != nil {
		return nil, err
	}
	return r, nil
}

// SetOptionalMounts replaces Config.OptionalMounts.
func (r *Runner) SetOptionalMounts(paths []string) { r.optionalMounts.Store(&paths) }

// Recorded reports whether the step has a record of this instance, whatever its Text
// was, that is not provisional.
func (r *Runner) Recorded(step Step) bool {
	r.lockOf(step).Lock()
	defer r.lockOf(step).Unlock()
	j, err := r.journalOf(step)
	if err != nil {
		return false
	}
	known, found := j.records[key{kindStep, step.Name}]
	return found && known.Instance == r.now.instance && !known.Provisional
}

// Inspect returns where a step stands, and changes nothing.
func (r *Runner) Inspect(step Step) Result {
	_, result := r.read(step)
	return result
}

// Provisioned reports whether any lasting step but a provisional one has been
// recorded for this instance.
func (r *Runner) Provisioned() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, known := range r.disk.records {
		if known.Instance == r.now.instance && !known.Provisional && known.Kind != kindNote {
			return true
		}
	}
	return false
}

// Retry makes a step due, whatever its record says. It must not be running.
func (r *Runner) Retry(step Step) error {
	return r.overrule(step, Pending, "", "")
}

// Skip accepts a step as it is, for the given reason. It must not be running.
func (r *Runner) Skip(step Step, reason string) error {
	return r.overrule(step, Skipped, "step_skipped", reason)
}

// Withhold is Skip for a step that nobody has asked to skip. Its code is CodeWithheld.
func (r *Runner) Withhold(step Step, reason string) error {
	return r.overrule(step, Skipped, CodeWithheld, reason)
}

// CodeWithheld is the code of a step after Withhold.
const CodeWithheld = "step_withheld"

// Mend closes the matter of a damaged journal once each of steps, which are all
// the machine's steps, has a record again. A step added later then runs as usual.
// It returns the paths of the journals that had been damaged.
func (r *Runner) Mend(steps []Step) ([]string, error) {
	r.volumesMu.Lock()
	defer r.volumesMu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	journals, complete := map[string]*journal{}, map[string]bool{}
	for _, step := range steps {
		j, err := r.journalOf(step)
		if err != nil {
			return nil, err
		}
		_, recorded := j.records[key{kindStep, step.Name}]
		recorded = recorded || step.Baked
		_, seen := journals[j.path()]
		journals[j.path()], complete[j.path()] = j, recorded && (!seen || complete[j.path()])
	}
	var repaired []string
	for path, j := range journals {
		if _, lost := j.records[key{Kind: kindLoss}]; lost && complete[path] {
			if err := j.remove(key{Kind: kindLoss}); err != nil {
				return repaired, err
			}
			repaired = append(repaired, path)
		}
	}
	return repaired, nil
}

func (r *Runner) overrule(step Step, state State, code, reason string) error {
	old, _ := r.read(step)
	if err := r.forgetReboots(step); err != nil {
		return err
	}
	return r.write(step, record{
		key: old.key, Instance: r.now.instance, Boot: r.now.boot, Digest: step.digest(), Provisional: step.Provisional,
		State: state, Since: time.Now(), Code: code, Reason: reason, Attempts: old.Attempts,
	})
}

// journalOf reads a volume's journal afresh each time: the volume may have been
// replaced, and an open directory would keep it from being unmounted.
func (r *Runner) journalOf(step Step) (*journal, error) {
	switch step.Per {
	case PerBoot:
		return r.boot, nil
	case PerImage:
		return r.image, nil
	case PerVolume:
		return openJournal(step.VolumePath, volumeJournalDir, r.now)
	default:
		return r.disk, nil
	}
}

func (r *Runner) lockOf(step Step) *sync.Mutex {
	if step.Per == PerVolume {
		return &r.volumesMu
	}
	return &r.mu
}

func (r *Runner) read(step Step) (record, Result) {
	r.mu.Lock()
	rebootDue := r.reboots(step).Boot == r.now.boot
	r.mu.Unlock()
	r.lockOf(step).Lock()
	defer r.lockOf(step).Unlock()
	fresh := record{key: key{kindStep, step.Name}, State: Pending}
	j, err := r.journalOf(step)
	if err != nil {
		return fresh, Result{State: Failed, Code: "journal_unreadable", Reason: err.Error()}
	}
	known, found := j.records[fresh.key]
	if step.Baked && (!found || !known.holds(step, r.now)) {
		return fresh, Result{State: Done, Code: CodeBaked, Reason: bakedReason}
	}
	loss, lost := j.records[key{Kind: kindLoss}]
	if !found && lost && (loss.Instance == r.now.instance || step.Per == PerVolume) {
		return fresh, Result{
			State: Failed, Code: "journal_damaged",
			Reason: "the journal " + j.path() + " is damaged, so whether this step ran is unknown",
		}
	}
	if !found || !known.holds(step, r.now) {
		known = fresh
	}
	result := known.result(step, r.now)
	if step.Per == PerImage && known.State == Done && known.Instance != r.now.instance {
		result = Result{State: Done, Code: CodeBaked, Reason: bakedReason}
	}
	if known.State == Pending && rebootDue {
		result.Due, result.Reboot = false, true
	}
	return known, result
}

func (r *Runner) write(step Step, next record) error {
	r.lockOf(step).Lock()
	j, err := r.journalOf(step)
	if err == nil {
		err = j.put(next)
	}
	r.lockOf(step).Unlock()
	if err == nil {
		r.report(step, next.result(step, r.now))
	}
	return err
}

func (r *Runner) report(step Step, result Result) {
	if r.config.Report != nil {
		r.config.Report(step.Name, result)
	}
}

// reboots needs the lock held.
func (r *Runner) reboots(step Step) record {
	counter := record{key: key{kindReboots, step.Name}, Instance: r.now.instance, Provisional: step.Provisional}
	if known, found := r.disk.records[counter.key]; found && known.Instance == r.now.instance {
		return known
	}
	return counter
}

// grantReboot counts a step's wish for a reboot, unless it has had too many.
func (r *Runner) grantReboot(step Step) (granted bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	counter := r.reboots(step)
	if counter.Boot == r.now.boot {
		return true, nil
	}
	if counter.Attempts >= maxReboots {
		return false, nil
	}
	counter.Attempts, counter.Boot = counter.Attempts+1, r.now.boot
	return true, r.disk.put(counter)
}

func (r *Runner) forgetReboots(step Step) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.disk.remove(key{kindReboots, step.Name})
}
