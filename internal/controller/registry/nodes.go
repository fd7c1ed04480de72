package registry

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Nodes says where the nodes stand.
type Nodes struct{ *replica }

// Query chooses nodes. The zero Query is for all.
type Query struct {
	Scope Scope
	// Names has patterns as in a Scope, and States any number of states.
	Names  string
	States []string
	Group  string
	// After and Limit cut a page: After is the last name of the page before.
	After string
	Limit int
}

// Walk visits the chosen nodes, in the database's order of names, while visit returns true.
func (n *Nodes) Walk(ctx context.Context, query Query, visit func(Summary) bool) error {
	if query.Names != "" {
		if err := checkPatterns(query.Names); err != nil {
			return err
		}
	}
	if query.After != "" && !ValidName(query.After) {
		return tunnel.Problemf(tunnel.CodeInvalid, "after is not the name of a node")
	}
	if err := n.checkCurrent(); err != nil {
		return err
	}
	return n.eachNode(ctx, query.After, func(node *store.Node) bool {
		if !query.Scope.Covers(node.Name) || (query.Group != "" && node.Group != query.Group) || (query.Names != "" && !matches(query.Names, node.Name)) {
			return true
		}
		summary := summarize(node, n.connected(node), n.now())
		return (len(query.States) > 0 && !slices.Contains(query.States, string(summary.State))) || visit(summary)
	})
}

// List lists the chosen nodes by name. A page keeps the database's order, on which the next depends.
func (n *Nodes) List(ctx context.Context, query Query) ([]Summary, error) {
	summaries := []Summary{}
	err := n.Walk(ctx, query, func(node Summary) bool {
		summaries = append(summaries, node)
		return len(summaries) != query.Limit
	})
	if query.Limit == 0 {
		slices.SortFunc(summaries, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	}
	return summaries, err
}

// Get returns all that is known of a node now.
func (n *Nodes) Get(ctx context.Context, name string) (Detail, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	node, err := n.findCurrent(ctx, name)
	if err != nil {
		return Detail{}, err
	}
	boot, err := n.store.Boot(ctx, name, node.BootID)
	if err != nil {
		return Detail{}, err
	}
	return detail(node, summarize(node, n.connected(node), n.now()), boot, n.now()), nil
}

// Boots returns a node's recent boots, latest first.
func (n *Nodes) Boots(ctx context.Context, name string) ([]store.Boot, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	node, err := n.findCurrent(ctx, name)
	if err != nil {
		return nil, err
	}
	boots, err := n.store.Boots(ctx, name)
	for i := range boots {
		boots[i].Status = statusForOperator(node, boots[i].Status)
	}
	return append([]store.Boot{}, boots...), err
}

// Wait returns a node as soon as its state is settled, or as it stands when the
// time is up. It waits for a name that does not exist yet, as a group's may not.
func (n *Nodes) Wait(ctx context.Context, name string, timeout time.Duration) (node Detail, err error) {
	err = n.poll(ctx, name, timeout, func() (done bool, err error) {
		if node, err = n.Get(ctx, name); err != nil {
			return tunnel.CodeOf(err) != CodeNotFound, err
		}
		return node.State.Settled(), nil
	})
	return node, err
}
