package bootstrap

import (
	"errors"
	"fmt"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
)

const (
	// maxInterruptions is how many attempts in a row may be cut short. A step that
	// takes the machine down must not do so for ever.
	maxInterruptions = 3
	maxReboots       = 5
)

// The kinds of record.
const (
	kindStep = "step"
	// kindReboots counts, in Attempts, the reboots that a step has asked for. It is
	// always kept on the root disk, wherever the step's own record is.
	kindReboots = "reboots"
	// kindLoss says that the journal was found damaged, so that a step without a
	// record may have run all the same.
	kindLoss = "loss"
	// kindNote is what SetNote stores. kindNotesLost is kindLoss for notes, and is
	// never mended: nobody can tell which there were.
	kindNote      = "note"
	kindNotesLost = "notes-lost"
)

type key struct {
	Kind string `json:"kind"`
	Name string `json:"name,omitempty"`
}

// record is one line of a journal.
type record struct {
	key
	Instance    string    `json:"instance,omitempty"`
	Boot        string    `json:"boot,omitempty"`
	Digest      string    `json:"digest,omitempty"`
	Provisional bool      `json:"provisional,omitempty"`
	State       State     `json:"state,omitempty"`
	Since       time.Time `json:"since,omitzero"`
	Code        string    `json:"code,omitempty"`
	Reason      string    `json:"reason,omitempty"`
	Attempts    int       `json:"attempts,omitempty"`
	// Failures counts in this boot, Interruptions since an attempt last ended by itself.
	Failures      int `json:"failures,omitempty"`
	Interruptions int `json:"interruptions,omitempty"`
	// Crashes counts how often the step's own code was cut short in this attempt.
	Crashes int `json:"crashes,omitempty"`
	// Attempt names the files and units of the attempt that is running.
	Attempt uint64 `json:"attempt,omitempty"`
	// Began is on the clock of the boot named by Boot.
	Began    time.Duration `json:"began,omitempty"`
	Duration time.Duration `json:"duration,omitempty"`
	Warnings []Warning     `json:"warnings,omitempty"`
	// Text is a note's.
	Text string `json:"text,omitempty"`
}

// epoch is the present, as far as a journal cares.
type epoch struct{ instance, boot string }

// holds reports whether an old record still speaks for a step.
func (r record) holds(step Step, now epoch) bool {
	outlivesInstance := step.Per == PerVolume || step.Per == PerOnce || step.Per == PerImage
	followsText := step.Per == PerChange || step.Per == PerImage || r.Provisional
	switch {
	case step.Per == PerImage && r.Instance != now.instance && r.State != Done:
		return false // what went wrong on one machine, or was excused there, says nothing of the image
	case step.Per == PerBoot && r.Boot != now.boot:
		return false
	case r.Instance != now.instance && !outlivesInstance:
		return false
	default:
		return r.State == Running || !followsText || r.Digest == step.digest()
	}
}

// due reports whether there is work to do on a step with this record.
func (r record) due(step Step, now epoch) bool {
	switch r.State {
	case Pending, Running:
		return true
	case Failed:
		return r.Boot != now.boot && !step.KeepFailure
	case Interrupted:
		return step.OnInterrupt != FailInterrupted && r.Interruptions < maxInterruptions
	default:
		return false
	}
}

func (r record) result(step Step, now epoch) Result {
	result := Result{
		State: r.State, Since: r.Since, Code: r.Code, Reason: r.Reason,
		Attempts: r.Attempts, Duration: r.Duration, Warnings: r.Warnings,
		Due:     r.due(step, now),
		Changed: r.State == Done && r.Digest != step.digest(),
		Mended:  (r.State == Failed || r.State == Interrupted) && r.Digest != step.digest(),
	}
	if result.Due && (r.State != Running || r.Boot != now.boot) {
		result.State = Pending
	}
	return result
}

// begun returns the record of a new attempt.
func (r record) begun(step Step, now epoch, attempt uint64, at time.Time, clock time.Duration) record {
	next := record{
		key: r.key, Instance: now.instance, Boot: now.boot, Digest: step.digest(), Provisional: step.Provisional,
		State: Running, Since: at, Attempts: r.Attempts + 1, Interruptions: r.Interruptions,
		Attempt: attempt, Began: clock,
	}
	if r.Boot == now.boot {
		next.Failures = r.Failures
	}
	return next
}

// timeoutError is the cause of an attempt's context when its time is up.
type timeoutError struct{ limit time.Duration }

func (e timeoutError) Error() string { return "timed out after " + e.limit.String() }

// ended returns the record of an attempt whose Run returned err.
func (r record) ended(step Step, err error, at time.Time) record {
	r.Since, r.Attempt, r.Crashes = at, 0, 0
	switch {
	case err == nil:
		r.State, r.Interruptions = Done, 0
	case errors.Is(err, ErrReboot):
		r.State, r.Code, r.Reason, r.Interruptions = Pending, "step_rebooting", err.Error(), 0
	case errors.Is(err, ErrInterrupted):
		r.State, r.Code, r.Reason = Interrupted, "step_interrupted", err.Error()
		if r.Interruptions++; r.Interruptions >= maxInterruptions {
			r.Reason += fmt.Sprintf(" (%d times in a row)", r.Interruptions)
		}
	case errors.Is(err, ErrStopped):
		r.State, r.Code, r.Reason = Interrupted, "step_stopped", err.Error()
	default:
		r.State, r.Code, r.Reason, r.Interruptions = Failed, "step_failed", err.Error(), 0
		if _, ok := errors.AsType[timeoutError](err); ok {
			r.Code = "step_timeout"
		}
		if r.Failures++; r.Failures <= step.Retries {
			r.State, r.Code = Pending, "step_retrying"
			r.Reason += fmt.Sprintf("; retry %d of %d follows", r.Failures, step.Retries)
		}
	}
	return r
}

// pause is how long to wait before the next attempt.
func (r record) pause() time.Duration {
	var pause time.Duration
	if r.State == Pending {
		backoff := retry.Backoff{First: time.Second, Max: 30 * time.Second}
		for range min(r.Failures, 8) {
			pause = backoff.Next()
		}
	}
	return pause
}
