package registry

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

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
	Name  string       `json:"name"`
	State status.State `json:"state"`
	CA    string       `json:"ca"`
	// FollowsRotation is false if its agent has not said that it can move.
	FollowsRotation bool `json:"follows_rotation"`
}

// useAuthority takes on the CAs in the database, and tells the nodes of a new one.
func (r *Registry) useAuthority(records []authority.Record) error {
	earlier := r.ca.Load()
	if earlier.Holds(records) {
		return nil
	}
	ca, err := authority.Load(records...)
	if err != nil {
		return err
	}
	// An upkeep may have read its records just before a change that this replica made.
	if ca.Follows(earlier) && r.ca.CompareAndSwap(earlier, ca) {
		r.mu.Lock()
		r.noticesDue = time.Time{}
		r.mu.Unlock()
		r.sendNotices()
	}
	return nil
}

// editAuthority saves the records that change returns for the CAs in the database.
func (r *Registry) editAuthority(ctx context.Context, change func(*authority.Authority) ([]authority.Record, error)) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	var records []authority.Record
	err := r.store.Edit(ctx, store.AuthoritySubject, store.Durable, func(q store.Queries) (err error) {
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
	return r.useAuthority(records)
}

// RotateCA makes a new CA. The earlier ones stay in service until RetireCA.
func (r *Registry) RotateCA(ctx context.Context, who string) (CAStatus, error) {
	if err := r.editAuthority(ctx, func(ca *authority.Authority) ([]authority.Record, error) { return ca.Rotated(r.now()) }); err != nil {
		return CAStatus{}, err
	}
	r.audit(who, "ca rotate", "ca", r.ca.Load().Newest())
	return r.CAStatus(ctx)
}

// RetireCA deletes the key of every CA but the newest. Unless force is set, all nodes
// must have moved.
func (r *Registry) RetireCA(ctx context.Context, who string, force bool) (CAStatus, error) {
	before, err := r.CAStatus(ctx)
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
	err = r.editAuthority(ctx, func(ca *authority.Authority) ([]authority.Record, error) {
		if ca.Newest() != before.CAs[len(before.CAs)-1].Fingerprint {
			return nil, tunnel.Problemf(CodeNodesNotMoved, "the CA has just been rotated again; see `landfall-controller ca status`")
		}
		return ca.Retired(), nil
	})
	if err != nil {
		return before, err
	}
	r.audit(who, "ca retire", "not_moved", len(before.NotMoved))
	before.CAs = r.ca.Load().List()
	return before, nil
}

// CAStatus lists the CAs, and the nodes that have yet to move to the newest.
func (r *Registry) CAStatus(ctx context.Context) (CAStatus, error) {
	limited, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	records, err := r.store.Authorities(limited)
	if err == nil {
		err = r.useAuthority(records)
	}
	if err != nil {
		return CAStatus{}, err
	}
	ca := r.ca.Load()
	found := CAStatus{CAs: ca.List(), NotMoved: []UnmovedNode{}}
	err = r.eachNode(ctx, "", func(node *store.Node) bool {
		switch trusted := cmp.Or(node.CA, ca.First()); {
		case node.Key == "": // no machine holds the name
		case trusted == ca.Newest():
			found.Moved++
		default:
			state := summarize(node, r.connected(node), r.now()).State
			found.NotMoved = append(found.NotMoved, UnmovedNode{Name: node.Name, State: state, CA: trusted, FollowsRotation: node.FollowsRotation})
		}
		return true
	})
	return found, err
}
