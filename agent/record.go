package agent

import (
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/status"
)

const recordVersion = 1

// bootRecord is what a daemon leaves for the next one in the same boot. An upgrade
// may come between them, so fields may be added but not changed.
type bootRecord struct {
	Version int `json:"version"`
	// Began is when the deadline began to count, on the boot's clock.
	Began time.Duration `json:"began"`
	// Booted is set once steps may have been started and volumes mounted.
	Booted bool `json:"booted,omitempty"`
	Ready  bool `json:"ready,omitempty"`
	// Idle is set by a daemon that has no usable configuration to work toward.
	Idle bool `json:"idle,omitempty"`
	// Reboot says why the machine is about to reboot.
	Reboot string     `json:"reboot,omitempty"`
	Drain  drainState `json:"drain,omitzero"`
	// ReadyAfter is the time from power-on until the node was first ready, or negative if
	// that was not noted. Chain is what decided it.
	ReadyAfter time.Duration `json:"ready_after,omitempty"`
	Chain      []status.Link `json:"chain,omitempty"`
	// LoadCrashes counts the daemons in a row that began to read the configuration
	// and never ended that, this one included.
	LoadCrashes int `json:"load_crashes,omitempty"`
}

// drainState is how far a drain has come. Its State is empty when there is none.
type drainState struct {
	State status.State `json:"state,omitempty"`
	cause
}

// recorder keeps the facts' record in a file.
type recorder struct {
	path    string
	uptime  func() time.Duration
	tracker *tracker
	mu      sync.Mutex
	// restarted is set if an earlier daemon had begun this boot.
	restarted bool
}

// openRecord takes up where an earlier daemon left off.
func openRecord(path string, uptime func() time.Duration, t *tracker) *recorder {
	r := &recorder{path: path, uptime: uptime, tracker: t}
	r.update(func(record *bootRecord) {
		var err error
		*record, err = durable.Load[bootRecord](path, recordVersion)
		// Only a boot that was under way keeps its deadline. Any other may be days old.
		if err != nil || record.Ready || record.Idle {
			record.Version, record.Began, record.Idle = recordVersion, uptime(), false
		}
		if record.Drain.State == status.Draining {
			record.Drain = drainState{status.Failed, cause{"drain_interrupted", `the agent restarted during a drain; use "agent drain" again, or "agent resume"`}}
		}
		if record.Ready && record.ReadyAfter == 0 {
			record.ReadyAfter = -1
		}
		r.restarted = err == nil
		record.LoadCrashes++
	})
	return r
}

// update changes the file, and then the status to match.
func (r *recorder) update(change func(*bootRecord)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	record := r.tracker.read().record
	change(&record)
	err := durable.Save(r.path, recordVersion, record, 0o600)
	r.tracker.warnWhile(err, "run_unwritable", "a restart of the agent would forget a drain; free some space in /run")
	r.tracker.update(func(f *facts) {
		f.overdue = f.overdue && f.record.Began == record.Began
		f.wasReady = f.wasReady && record.Ready
		f.record = record
	})
}

// restartDeadline goes with an operator's act: the deadline counts from now.
func (r *recorder) restartDeadline(record *bootRecord) { record.Began = r.uptime() }

// beginAgain follows a new configuration, for which the node has yet to be ready.
func (r *recorder) beginAgain(record *bootRecord) { record.Began, record.Ready = r.uptime(), false }

// becomeReady notes that the boot has reached its goal, unless that has been replaced.
func (r *recorder) becomeReady(goal graph.Node, powerOn time.Duration) {
	var chain []status.Link
	after, now, current := r.uptime()-powerOn, r.tracker.clock(), false
	r.tracker.view(func(f *facts) {
		if current = f.current(goal) != nil; current && f.record.ReadyAfter == 0 {
			chain = f.chain(now-after, now-(powerOn+after-f.record.Began), now, r.restarted)
		}
	})
	if !current {
		return
	}
	r.update(func(record *bootRecord) {
		if record.Ready = true; record.ReadyAfter == 0 {
			record.ReadyAfter, record.Chain = after, chain
		}
	})
	r.tracker.update(func(f *facts) { f.wasReady = f.record.Ready })
}
