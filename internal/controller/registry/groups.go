package registry

import (
	"context"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// States of a group's configuration.
const (
	RolloutComplete = "complete"
	RolloutRolling  = "rolling"
	RolloutHalted   = "halted"
)

// GroupConfigInfo is the configuration that was last set for a group, and how far it has come.
type GroupConfigInfo struct {
	Group string `json:"group"`
	ConfigInfo
	State string `json:"state"`
	// GoodDigest is of the configuration that new members get. It is empty for none.
	GoodDigest string      `json:"good_digest"`
	Halt       *store.Halt `json:"halt,omitempty"`
}

func describeGroup(g store.Group) GroupConfigInfo {
	info := GroupConfigInfo{Group: g.Name, ConfigInfo: describeConfig(g.Good), State: RolloutComplete, GoodDigest: g.Good.Digest}
	if g.Rollout != nil {
		info.ConfigInfo, info.State, info.Halt = describeConfig(g.Rollout.Config), RolloutRolling, g.Rollout.Halt
	}
	if info.Halt != nil {
		info.State = RolloutHalted
	}
	return info
}

// SetForGroup checks a configuration and begins to roll it out, or with force gives it to
// all members at once. The text of a halted rollout lets that go on.
func (cs *Configs) SetForGroup(ctx context.Context, who, group string, text []byte, force bool) (GroupConfigInfo, error) {
	config, warnings, err := newConfig(who, string(text), cs.now())
	if err != nil {
		return GroupConfigInfo{}, err
	}
	err = cs.editGroup(ctx, group, func(ctx context.Context, q store.Queries, g *store.Group) error {
		switch earlier := g.Rollout; {
		case force || config.Digest == g.Good.Digest:
			return settle(ctx, q, g, config, cs.now())
		case earlier != nil && earlier.Config.Digest == config.Digest && earlier.Halt == nil:
			return nil
		}
		return cs.beginRollout(ctx, q, g, config)
	})
	if err != nil {
		return GroupConfigInfo{}, err
	}
	cs.audit(who, "config set", "group", group, "digest", config.Digest, "force", force)
	// So that a group with no members has it before its first machine is made.
	if err := cs.advance(ctx, group); err != nil {
		return GroupConfigInfo{}, err
	}
	info, err := cs.GetForGroup(ctx, group)
	info.Warnings = warnings
	return info, err
}

// beginRollout replaces any earlier one. The member at which that halted goes first, so that
// a fix that fails too spoils no second machine.
func (cs *Configs) beginRollout(ctx context.Context, q store.Queries, g *store.Group, config store.Config) error {
	earlier := g.Rollout
	g.Rollout = &store.Rollout{Config: config}
	if earlier == nil {
		return nil
	}
	members, err := q.Members(ctx, g.Name)
	if err != nil {
		return err
	}
	if err := q.DeleteTurns(ctx, g.Name); err != nil {
		return err
	}
	resumed := earlier.Config.Digest == config.Digest
	for _, node := range members {
		turn := store.Turn{BeganAt: cs.now(), Passed: resumed && node.Turn.Passed}
		goesOn := resumed && !node.Turn.BeganAt.IsZero() || earlier.Halt != nil && earlier.Halt.Node == node.Name
		if turn.Passed || goesOn && cs.connected(&node) {
			if err := q.PutTurn(ctx, g.Name, node.Name, turn); err != nil {
				return err
			}
		}
	}
	return nil
}

// settle ends any rollout, and makes a configuration the one for all members.
func settle(ctx context.Context, q store.Queries, g *store.Group, config store.Config, now time.Time) error {
	if config.Digest != g.Good.Digest {
		g.Previous, g.Good = g.Good, config
	}
	g.Rollout, g.ChangedAt = nil, now
	return q.DeleteTurns(ctx, g.Name)
}

// RevertForGroup puts back, on all members at once, the last good configuration, or after a
// rollout that is complete the one before it.
func (cs *Configs) RevertForGroup(ctx context.Context, who, group string) error {
	err := cs.editGroup(ctx, group, func(ctx context.Context, q store.Queries, g *store.Group) error {
		switch {
		case g.Rollout != nil:
			return settle(ctx, q, g, g.Good, cs.now())
		case g.Previous.Digest == "":
			return tunnel.Problemf(CodeNotFound, "group %s has no rollout and no earlier configuration; `landfall-controller config clear --group %[1]s` removes the one it has", group)
		}
		// Not swapped, or a second revert would bring back what the first took away.
		g.Good, g.Previous, g.ChangedAt = g.Previous, store.Config{}, cs.now()
		return nil
	})
	if err == nil {
		cs.audit(who, "config revert", "group", group)
	}
	return err
}

// ClearForGroup removes a group's configuration from all members at once.
func (cs *Configs) ClearForGroup(ctx context.Context, who, group string) error {
	err := cs.editGroup(ctx, group, func(ctx context.Context, q store.Queries, g *store.Group) error {
		return settle(ctx, q, g, store.Config{}, cs.now())
	})
	if err == nil {
		cs.audit(who, "config clear", "group", group)
	}
	return err
}

// GetForGroup returns a group's configuration.
func (cs *Configs) GetForGroup(ctx context.Context, group string) (GroupConfigInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	g, err := findGroup(ctx, cs.store.Queries, group)
	info := describeGroup(g)
	if err == nil && info.Digest == "" {
		err = tunnel.Problemf(CodeNotFound, "the controller holds no configuration for group %s", group)
	}
	return info, err
}

// findGroup refuses a name that no token and no configuration has ever had, as a typo.
func findGroup(ctx context.Context, q store.Queries, name string) (store.Group, error) {
	if ValidName(name) {
		g, err := q.Group(ctx, name)
		if err != nil || g.Serial > 0 {
			return g, err
		}
		if tokens, err := q.TokensFor(ctx, store.GroupToken, name); err != nil || len(tokens) > 0 {
			return g, err
		}
	}
	return store.Group{}, tunnel.Problemf(CodeNotFound, "there is no group named %q; `landfall-controller token create --group NAME` makes one", name)
}

// editGroup saves what change makes of a group, and has every replica look at what its nodes are due.
func (cs *Configs) editGroup(ctx context.Context, name string, change func(context.Context, store.Queries, *store.Group) error) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	defer retry.Wake(cs.upkeepNow)
	// One subject for all groups, or two edits could each hold a replica's row that the other needs.
	return cs.store.Edit(ctx, "/groups", store.Durable, func(q store.Queries) error {
		g, err := findGroup(ctx, q, name)
		if err != nil {
			return err
		}
		if err := change(ctx, q, &g); err != nil {
			return err
		}
		if err := q.PutGroup(ctx, &g); err != nil {
			return err
		}
		return q.NotifyAll(ctx)
	})
}
