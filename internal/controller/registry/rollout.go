package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// errOvertaken undoes a move that was decided on a group which has changed since.
var errOvertaken = errors.New("the group has changed")

// RolloutInfo says which of a group's members has which configuration.
type RolloutInfo struct {
	GroupConfigInfo
	// Reason says what the rollout is waiting for, or why it has halted.
	Reason  string         `json:"reason"`
	Members []MemberConfig `json:"members"`
}

// MemberConfig is how a member stands with its group's configuration.
type MemberConfig struct {
	Name string `json:"name"`
	status.Condition
	// Digest is of the group's configuration that it is due, and Has whether its status answers for that.
	Digest string `json:"digest"`
	Has    bool   `json:"has"`
	// Own is set if a configuration of its own is merged in.
	Own bool `json:"own"`
}

// Rollout returns how far a group's configuration has come, without its text.
func (cs *Configs) Rollout(ctx context.Context, group string) (RolloutInfo, error) {
	g, nodes, err := cs.readGroup(ctx, group)
	if err != nil {
		return RolloutInfo{}, err
	}
	info := RolloutInfo{GroupConfigInfo: describeGroup(g), Members: []MemberConfig{}}
	info.Text = ""
	members := cs.asMembers(nodes)
	for i, m := range members {
		node := &nodes[i]
		info.Members = append(info.Members, MemberConfig{Name: m.name, Condition: m.Condition, Digest: node.GroupConfig, Has: node.Config == node.ReportedConfig, Own: m.own})
	}
	switch info.State {
	case RolloutHalted:
		info.Reason = info.Halt.Reason
	case RolloutRolling:
		info.Reason = "about to go on"
		if awaited := nextMove(g.Rollout, members, cs.now()).awaited; len(awaited) > 0 {
			info.Reason = fmt.Sprintf("waiting for %d of the members, such as %s, which is %s", len(awaited), awaited[0].name, awaited[0].Headline(cs.now()))
		}
	}
	return info, nil
}

// readGroup reads the group first, so that its Serial is no newer than the members' turns.
func (cs *Configs) readGroup(ctx context.Context, name string) (store.Group, []store.Node, error) {
	if err := cs.checkCurrent(); err != nil {
		return store.Group{}, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	g, err := findGroup(ctx, cs.store.Queries, name)
	if err != nil {
		return g, nil, err
	}
	nodes, err := cs.store.Members(ctx, name)
	return g, nodes, err
}

func (cs *Configs) asMembers(nodes []store.Node) []member {
	members := make([]member, len(nodes))
	for i := range nodes {
		node := &nodes[i]
		members[i] = member{
			name: node.Name, Condition: summarize(node, cs.connected(node), cs.now()).Condition, turn: node.Turn,
			given: node.Delivered.Sources == node.ConfigSources() || node.Config == node.ReportedConfig, own: node.OwnConfig != "", mayReturn: cs.mayReturn(node),
		}
	}
	return members
}

// rolloutLoop runs on every replica. All that a rollout knows is in the database, so any can make its next move.
func (cs *Configs) rolloutLoop(ctx context.Context) {
	for retry.Sleep(ctx, cs.options.Upkeep) == nil {
		if !cs.Healthy() {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, databaseTimeout)
		groups, err := cs.store.GroupsWithRollout(limited, true)
		cancel()
		for _, group := range groups {
			err = errors.Join(err, cs.advance(ctx, group))
		}
		if err != nil && ctx.Err() == nil {
			cs.log.Warn("cannot go on with a rollout; will try again", "error", err)
		}
	}
}

// advance makes the next move of a group's rollout, if there is one.
func (cs *Configs) advance(ctx context.Context, group string) error {
	seen, nodes, err := cs.readGroup(ctx, group)
	if err != nil || seen.Rollout == nil || seen.Rollout.Halt != nil {
		return err
	}
	next := nextMove(seen.Rollout, cs.asMembers(nodes), cs.now())
	if len(next.passed)+len(next.batch) == 0 && next.halt == nil && !next.complete {
		return nil
	}
	err = cs.editGroup(ctx, group, func(ctx context.Context, q store.Queries, g *store.Group) (err error) {
		switch {
		case g.Serial != seen.Serial:
			return errOvertaken
		case next.complete:
			return settle(ctx, q, g, g.Rollout.Config, cs.now())
		case len(next.batch) > 0:
			g.Rollout.LastBatch = next.lastBatch
		}
		g.Rollout.Halt = next.halt
		for _, m := range next.passed {
			err = errors.Join(err, q.PutTurn(ctx, group, m.name, store.Turn{BeganAt: m.turn.BeganAt, Passed: true}))
		}
		for _, m := range next.batch {
			err = errors.Join(err, q.PutTurn(ctx, group, m.name, store.Turn{BeganAt: cs.now()}))
		}
		return err
	})
	log := cs.log.With("group", group, "digest", seen.Rollout.Config.Digest)
	switch {
	case errors.Is(err, errOvertaken):
		return nil
	case err != nil:
		return err
	case next.halt != nil:
		log.Warn("rollout halted", "node", next.halt.Node, "reason", tunnel.Clip(next.halt.Reason, 1000))
	case next.complete:
		log.Info("rollout complete")
	case len(next.batch) > 0:
		log.Info("rollout goes on", "batch", len(next.batch))
	}
	return nil
}
