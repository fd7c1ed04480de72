package registry

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// maxWants is far more than a configuration names.
	maxWants = 1024
	// maxHandouts leaves the database to others too, while a fleet boots.
	maxHandouts = 4
)

// wants are the secrets that a tunnel has asked for, and has not been sent.
type wants struct {
	mu sync.Mutex
	// told has what the node was last told of each. Only the worker uses what it points to.
	told map[tunnel.SecretRequest]*string
	// asked wakes the worker, and is nil while there is none.
	asked chan struct{}
}

// noteRevision has waiting nodes looked at again, if a secret has changed.
func (ss *Secrets) noteRevision(revision int64) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if revision != ss.revision {
		close(ss.news)
		ss.revision, ss.news = revision, make(chan struct{})
	}
}

// want takes a node's request. It does not wait on the database.
func (ss *Secrets) want(s *session, request tunnel.SecretRequest) error {
	w := &s.wants
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.told) >= maxWants || len(request.Name) > tunnel.MaxFrame/16 {
		return tunnel.Problemf(tunnel.CodeProtocol, "the node waits for over %d secrets, or for one with an endless name", maxWants)
	}
	if w.asked == nil {
		asked := make(chan struct{}, 1)
		w.told, w.asked = map[tunnel.SecretRequest]*string{}, asked
		ss.spawn(func(ctx context.Context) { ss.handOut(ctx, s, asked) })
	}
	w.told[request] = new(string)
	retry.Wake(w.asked)
	return nil
}

func (w *wants) withdraw(request tunnel.SecretRequest) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.told, request)
}

// pending returns the requests. If there are none, the worker must end.
func (w *wants) pending() map[tunnel.SecretRequest]*string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.told) == 0 {
		w.told, w.asked = nil, nil
	}
	return maps.Clone(w.told)
}

// handOut answers a tunnel's requests, and again whenever the answer may have changed.
func (ss *Secrets) handOut(ctx context.Context, s *session, asked chan struct{}) {
	for {
		ss.mu.Lock()
		news := ss.news
		ss.mu.Unlock()
		select {
		case <-asked: // pending covers it
		default:
		}
		pending := s.wants.pending()
		var again <-chan time.Time
		waiting := false
		for request, told := range pending {
			problem := ss.answer(ctx, s, request, told)
			waiting = waiting || problem != nil
			if problem != nil && (problem.Code == tunnel.CodeUnavailable || problem.Code == CodeSecretKey) {
				again = time.After(ss.options.Upkeep) // no change of a secret marks the end of these
			}
		}
		if len(pending) == 0 {
			return
		}
		if !waiting {
			continue
		}
		select {
		case <-asked:
		case <-news:
		case <-again:
		case <-s.mux.Closed():
			return
		case <-ctx.Done():
			return
		}
	}
}

// answer sends a value, or else returns the reason, which it sends if that is news.
func (ss *Secrets) answer(ctx context.Context, s *session, request tunnel.SecretRequest, told *string) *tunnel.Problem {
	answer := tunnel.SecretAnswer{SecretRequest: request}
	id, value, err := ss.take(ctx, s, request)
	details := []any{"secret", storable(request.Name), "for_volume", request.ForVolume}
	if err == nil {
		answer.Value = value
		s.wants.withdraw(request)
		ss.audit("node "+s.grant.Node, "secret deliver", append(details, id.Kind, id.Owner)...)
	} else {
		if answer.Problem = tunnel.AsProblem(err, ""); answer.Problem.Code == "" {
			answer.Problem = tunnel.Problemf(tunnel.CodeUnavailable, "the controller cannot use its database")
		}
		if *told == answer.Problem.Reason {
			return answer.Problem
		}
		*told = answer.Problem.Reason
		ss.audit("node "+s.grant.Node, "secret withhold", append(details, "reason", err)...)
	}
	_ = s.control.Send(tunnel.Notice{Secret: &answer}) // a failure ends the tunnel, and the next one asks again
	return answer.Problem
}

// take opens a secret for a tunnel. A volume's key is on record as such before it is returned.
func (ss *Secrets) take(ctx context.Context, s *session, request tunnel.SecretRequest) (id store.SecretID, value []byte, err error) {
	select {
	case ss.turns <- struct{}{}:
		defer func() { <-ss.turns }()
	case <-ctx.Done():
		return id, nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	secret, value, err := ss.open(ctx, ss.store.Queries, s, request.Name)
	if err == nil && request.ForVolume && secret.Volume == nil {
		err = ss.editSecrets(ctx, func(ctx context.Context, q store.Queries) (err error) {
			// Again, since it may have been replaced.
			if secret, value, err = ss.open(ctx, q, s, request.Name); err != nil || secret.Volume != nil {
				return err
			}
			secret.Volume = &store.VolumeUse{Node: s.grant.Node, At: ss.now()}
			return q.PutSecret(ctx, secret)
		})
	}
	if err != nil {
		return id, nil, err
	}
	return secret.SecretID, value, nil
}

// open finds the secret that a tunnel's node means by a name: its own, or else its group's.
func (ss *Secrets) open(ctx context.Context, q store.Queries, s *session, name string) (*store.Secret, []byte, error) {
	own := store.SecretID{Kind: store.NodeToken, Owner: s.grant.Node, Name: name}
	if err := CheckSecretID(own); err != nil {
		return nil, nil, err
	}
	node, err := q.Node(ctx, own.Owner)
	if err != nil {
		return nil, nil, err
	}
	if node == nil || node.Session != s.id {
		return nil, nil, tunnel.Problemf(tunnel.CodeSessionEnded, "this tunnel no longer speaks for %s", own.Owner)
	}
	secret, err := q.Secret(ctx, own)
	if err == nil && secret == nil && node.Group != "" {
		secret, err = q.Secret(ctx, store.SecretID{Kind: store.GroupToken, Owner: node.Group, Name: name})
	}
	if err != nil {
		return nil, nil, err
	}
	token, err := q.Token(ctx, node.TokenID)
	if err != nil {
		return nil, nil, err
	}
	if err := entitled(node, token != nil && token.Cloud != "", name, secret); err != nil {
		return nil, nil, err
	}
	key, err := ss.key(ctx, q)
	if err != nil {
		return nil, nil, err
	}
	value, err := OpenSecret(key, secret)
	return secret, value, err
}

// entitled decides whether a node may have its own secret or its group's, which is nil if
// neither is set. A member that nobody has vouched for chose its own name, so that name
// proves nothing: it could be that of a forgotten node, or of one that is still to come.
func entitled(node *store.Node, vouched bool, name string, secret *store.Secret) error {
	const unvouched = "no cloud has vouched for this member of group %s, and the %s is not set for any member; "
	switch {
	case secret == nil && node.Group != "" && !vouched:
		return tunnel.Problemf(CodeNotFound, "it is not set at the controller; run `landfall-controller secret set %s --group %s --any-member` there, "+
			"which gives it to whoever reads the group's token, or join with a token that is bound to a cloud", name, node.Group)
	case secret == nil && node.Group != "":
		return tunnel.Problemf(CodeNotFound, "it is not set at the controller; run `landfall-controller secret set %s --group %s` there", name, node.Group)
	case secret == nil:
		return tunnel.Problemf(CodeNotFound, "it is not set at the controller; run `landfall-controller secret set %s --node %s` there", name, node.Name)
	case node.Group == "", vouched, secret.AnyMember, secret.Holder == node.Key:
		return nil
	case secret.Kind == store.GroupToken:
		return tunnel.Problemf(tunnel.CodeNotAllowed, unvouched+"join with a token that is bound to a cloud, or run `landfall-controller secret set %s --group %[1]s --keep-value --any-member`",
			node.Group, secret.SecretID, name)
	}
	return tunnel.Problemf(tunnel.CodeNotAllowed, unvouched+"if this is the right machine, run `landfall-controller secret set %s --node %s --keep-value`",
		node.Group, secret.SecretID, name, node.Name)
}
