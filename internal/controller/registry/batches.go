package registry

import (
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
)

// readyTimeout is how long a member may take to be ready with a new configuration.
const readyTimeout = time.Hour

// member is what a rollout knows of a node.
type member struct {
	name string
	status.Condition
	turn store.Turn
	// given is set once it has taken the configuration that it is due.
	given bool
	// own is set if it has a configuration of its own, which may hide the group's change.
	own bool
	// mayReturn is set while it has not been away for long.
	mayReturn bool
}

// move is what a rollout does next.
type move struct {
	// passed are the members that have newly passed, and batch those whose turn begins.
	passed, batch []member
	lastBatch     bool
	complete      bool
	halt          *store.Halt
	// awaited are the members that keep it from going on.
	awaited []member
}

// nextMove gives a configuration to one member more than have been ready with it, once
// none is still at work on it. So the batches are of 1, 2, 4 and so on.
func nextMove(rollout *store.Rollout, members []member, now time.Time) move {
	var next move
	var others, left []member
	halt := func(m member, what string) move {
		return move{passed: next.passed, halt: &store.Halt{Node: m.name, Incident: store.Incident{At: now, Code: m.Code, Reason: m.name + " " + what + ": " + m.Reason}}}
	}
	passed := 0
	for _, m := range members {
		switch {
		case m.turn.BeganAt.IsZero():
			others = append(others, m)
		case m.State == status.Failed || m.State == status.Degraded:
			return halt(m, "is "+string(m.State))
		case m.turn.Passed:
			passed++
		case m.State == status.Ready:
			passed, next.passed = passed+1, append(next.passed, m)
		case m.State == status.Starting && now.Sub(m.turn.BeganAt) > readyTimeout:
			return halt(m, "is not ready after "+status.Span(readyTimeout))
		case m.State == status.Starting, m.mayReturn && (m.given || m.Code == CodeControllerGone):
			next.awaited = append(next.awaited, m)
		case m.given && m.State == status.Lost:
			return halt(m, "took the configuration and is lost")
		case m.given:
			left = append(left, m)
		}
	}
	switch {
	case len(left) > max(passed, 1):
		// One may have been due to go anyway. More look like the configuration's doing.
		return halt(left[0], "and others took the configuration and went down before they were ready")
	case len(next.awaited) > 0:
		return next
	case rollout.LastBatch && passed > 0:
		next.complete = true
		return next
	}

	// Those whose replica has just gone are not away: they would all get it at once.
	returning := those(others, func(m member) bool { return m.mayReturn && m.Code == CodeControllerGone })
	candidates := slices.Concat(
		those(others, func(m member) bool { return m.State == status.Ready && !m.own }),
		those(others, func(m member) bool { return m.State == status.Ready && m.own }),
		those(others, func(m member) bool { return m.State == status.Starting }),
	)
	next.lastBatch = len(candidates) > 0 && len(candidates) <= passed+1 && len(returning) == 0
	if len(candidates) == 0 && passed == 0 {
		// The failure of one that has failed already proves little, but nothing else can try it.
		candidates = those(others, func(m member) bool { return m.State == status.Failed || m.State == status.Degraded })
	}
	if next.batch = candidates[:min(len(candidates), passed+1)]; len(next.batch) == 0 {
		next.awaited, next.complete = returning, len(returning) == 0
	}
	return next
}

func those(members []member, chosen func(member) bool) []member {
	return slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !chosen(m) })
}
