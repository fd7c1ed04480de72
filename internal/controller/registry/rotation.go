package registry

import (
	"cmp"
	"context"
	"strings"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Authorities rotates and retires the CA.
type Authorities struct {
	*replica
	// rotated is called when this replica has taken on a new one.
	rotated func()
}

// CAStatus says how far a rotation has come.
type CAStatus struct {
	// CAs has the oldest first.
	CAs []authority.Info `json:"cas"`
	// Moved counts the nodes that trust the newest CA and no other.
	Moved    int           `json:"moved"`
	NotMoved []UnmovedNode `json:"not_moved"`
}

// UnmovedNode is a node that trusts an earlier CA.
type UnmovedNode struct {
	Name      string       `json:"name"`
	State     status.State `json:"state"`
	Connected bool         `json:"connected"`
	CA        string       `json:"ca"`
}

// useAuthority takes on the CAs in the database, and tells the nodes of a new one.
func (a *Authorities) useAuthority(records []authority.Record) error {
	earlier := a.ca.Load()
	if earlier.Holds(records) {
		return nil
	}
	ca, err := authority.Load(records...)
	if err != nil {
		return err
	}
	// An upkeep may have read its records just before a change that this replica made.
	if ca.Follows(earlier) && a.ca.CompareAndSwap(earlier, ca) {
		a.rotated()
	}
	return nil
}

// editAuthority saves the records that change returns for the CAs in the database.
func (a *Authorities) editAuthority(ctx context.Context, change func(*authority.Authority) ([]authority.Record, error)) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	var records []authority.Record
	err := a.store.Edit(ctx, store.AuthoritySubject, store.Durable, func(q store.Queries) (err error) {
		if records, err = q.Authorities(ctx); err != nil {
			return err
		}
		ca, err := authority.Load(records...)
		if err != nil {
			return err
		}
		if records, err = change(ca); err != nil {
			return err
		}
		return q.PutAuthorities(ctx, records)
	})
	if err != nil {
		return err
	}
	return a.useAuthority(records)
}

// Rotate makes a new CA. The earlier ones stay in service until Retire.
func (a *Authorities) Rotate(ctx context.Context, who string) (CAStatus, error) {
	if err := a.editAuthority(ctx, func(ca *authority.Authority) ([]authority.Record, error) { return ca.Rotated(a.now()) }); err != nil {
		return CAStatus{}, err
	}
	a.audit(who, "ca rotate", "ca", a.ca.Load().Newest())
	return a.Status(ctx)
}

// Retire deletes the key of every CA but the newest. Unless force is set, all nodes
// must have moved.
func (a *Authorities) Retire(ctx context.Context, who string, force bool) (CAStatus, error) {
	before, err := a.Status(ctx)
	if err != nil {
		return before, err
	}
	if len(before.CAs) == 1 {
		return before, tunnel.Problemf(tunnel.CodeInvalid, "there is only one CA; run `landfall-controller ca rotate` first")
	}
	if n := len(before.NotMoved); n > 0 && !force {
		var names []string
		for _, node := range before.NotMoved[:min(n, 5)] {
			names = append(names, node.Name)
		}
		return before, tunnel.Problemf(CodeNodesNotMoved, "%d of the nodes still trust an earlier CA (%s); `landfall-controller ca status` says why, and --force retires it all the same",
			n, strings.Join(names, ", "))
	}
	err = a.editAuthority(ctx, func(ca *authority.Authority) ([]authority.Record, error) {
		if ca.Newest() != before.CAs[len(before.CAs)-1].Fingerprint {
			return nil, tunnel.Problemf(CodeNodesNotMoved, "the CA has just been rotated again; see `landfall-controller ca status`")
		}
		return ca.Retired(), nil
	})
	if err != nil {
		return before, err
	}
	a.audit(who, "ca retire", "not_moved", len(before.NotMoved))
	before.CAs = a.ca.Load().List()
	return before, nil
}

// Status lists the CAs, and the nodes that have yet to move to the newest.
func (a *Authorities) Status(ctx context.Context) (CAStatus, error) {
	limited, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	records, err := a.store.Authorities(limited)
	if err == nil {
		err = a.useAuthority(records)
	}
	if err != nil {
		return CAStatus{}, err
	}
	ca := a.ca.Load()
	found := CAStatus{CAs: ca.List(), NotMoved: []UnmovedNode{}}
	err = a.eachNode(ctx, "", func(node *store.Node) bool {
		switch trusted := cmp.Or(node.CA, ca.First()); {
		case node.Key == "": // no machine holds the name
		case trusted == ca.Newest():
			found.Moved++
		default:
			connected := a.connected(node)
			state := summarize(node, connected, a.now()).State
			found.NotMoved = append(found.NotMoved, UnmovedNode{Name: node.Name, State: state, Connected: connected, CA: trusted})
		}
		return true
	})
	return found, err
}
