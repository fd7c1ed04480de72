package agent

import (
	"cmp"
	"fmt"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/status"
)

// stepState is all that the daemon knows of a step. Only the stepTable writes it.
type stepState struct {
	name       string
	background bool
	// Result is what the runner last said.
	bootstrap.Result
	// since is Result.Since, or for a step without a record when its state last changed.
	since time.Time
	tail  []string
	// unread is set until its record has been read, for which a volume may have to come.
	unread bool
	// active is set while this daemon is running it, or pausing between its attempts.
	active bool
}

func pendingStep(name string) stepState {
	return stepState{name: name, Result: bootstrap.Result{State: bootstrap.Pending}, since: time.Now()}
}

func (s *stepState) take(result bootstrap.Result, tail []string) {
	if result.State != s.State {
		s.since = time.Now()
	}
	s.Result, s.since, s.tail, s.unread = result, cmp.Or(result.Since, s.since), tail, false
}

func (s *stepState) broken() bool {
	return s.State == bootstrap.Failed || s.State == bootstrap.Interrupted
}

func (s *stepState) graphState() graph.State {
	switch {
	case s.active || s.State == bootstrap.Running:
		return graph.Running
	case s.State == bootstrap.Done || s.State == bootstrap.Skipped:
		return graph.Done
	case s.broken() && !s.Due:
		return graph.Ended
	default:
		return graph.Due
	}
}

// trouble says what is wrong with a broken step, and the cure.
func (s *stepState) trouble() string {
	text := fmt.Sprintf("step %s: %s", s.name, s.Reason)
	if s.Code == "journal_unwritable" || s.Code == "journal_unreadable" {
		return text
	}
	return fmt.Sprintf(`%s; use "agent retry %s" or "agent skip %[2]s"`, text, s.name)
}

// line is the step in the status. A pending one may have a reason that it does not know.
func (s *stepState) line(waits cause) status.Step {
	why := cmp.Or(waits, cause{s.Code, s.Reason})
	return status.Step{
		Name: s.name, Condition: status.Condition{}.Become(status.State(s.State), why.Code, why.Reason, s.since),
		Attempts: s.Attempts, DurationMS: s.Duration.Milliseconds(), Background: s.background, LogTail: s.tail,
	}
}

func (s *stepState) warnings() (all []status.Warning) {
	warn := func(code, message string) { all = append(all, status.Warning{Code: code, Message: message}) }
	for _, warning := range s.Warnings {
		warn(warning.Code, s.name+": "+warning.Message)
	}
	switch {
	case s.Code == bootstrap.CodeWithheld:
		warn(s.Code, fmt.Sprintf(`step %s was not run: %s; "agent retry %[1]s" runs it`, s.name, s.Reason))
	case s.Changed:
		warn("step_changed", fmt.Sprintf(`step %s has changed since it was done, and was not run again; "agent retry %[1]s" runs it`, s.name))
	case s.background && s.broken():
		warn("background_step_failed", "background "+s.trouble())
	}
	return all
}
