package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// admissionTimeout is well inside the time that a node waits for its Welcome.
const admissionTimeout = 8 * time.Second

// errContested stops an admission that would displace a tunnel which may be alive.
var errContested = errors.New("the node has another tunnel")

// Admission decides which machine holds each name: who joins, who is let back in, and who is forgotten.
type Admission struct {
	*replica
	tokens *Tokens
	relay  *Relay
	turns  chan struct{}

	mu sync.Mutex
	// left counts the nodes that have left each replica for this one, until it is notified.
	left map[string]int
}

// applicant is a connection that has said Hello.
type applicant struct {
	*session
	conn   *tls.Conn
	stream *tunnel.Stream
	hello  tunnel.Hello
	// proven is set once the cloud's proof has passed.
	proven *vouch.Identity
	claim  claim
	// rival is the node as it stood when its tunnel was found to be in the way.
	rival *store.Node
	// left is the replica of the tunnel that the node has given up, if that counts as open.
	left string
	// readyAfter is the time that its boot took, if that is news.
	readyAfter time.Duration
}

// admit gives the applicant's session the right to speak for a node, or says why not.
func (ad *Admission) admit(ctx context.Context, a *applicant) (*store.Node, error) {
	var node *store.Node
	err := ad.screen(ctx, a)
	if err == nil {
		node, err = ad.tryAdmit(ctx, a)
	}
	if errors.Is(err, errUnproven) {
		if err = ad.examine(ctx, a); err == nil {
			node, err = ad.tryAdmit(ctx, a)
		}
	}
	if errors.Is(err, errContested) {
		// Asked with no transaction open, since the answer can take seconds.
		if err = ad.contest(ctx, a); err == nil {
			node, err = ad.tryAdmit(ctx, a)
		}
	}
	if errors.Is(err, errContested) || errors.Is(err, errUnproven) {
		return nil, tunnel.Problemf(tunnel.CodeUnavailable, "another connection of this node came at the same moment")
	}
	if lost := ad.noteApplicant(ctx, a, err); lost != nil {
		return nil, lost
	}
	if code := tunnel.CodeOf(err); code != "" && code != tunnel.CodeUnavailable && !a.hello.Check {
		ad.noteRefusal(ctx, a, tunnel.AsProblem(err, ""))
	}
	return node, err
}

// screen keeps the wrong tokens of an address that is over its failures out of the
// queue for admission.
func (ad *Admission) screen(ctx context.Context, a *applicant) error {
	remote := a.conn.RemoteAddr().String()
	if a.hello.Token == "" || !ad.failures.Exceeded(remote, ad.now()) {
		return nil
	}
	return ad.tokens.inTurn(ctx, remote, func() error {
		if _, err := ad.identify(ctx, a); !errors.Is(err, errUnproven) {
			return err
		}
		return nil
	})
}

func (ad *Admission) tryAdmit(ctx context.Context, a *applicant) (admitted *store.Node, err error) {
	select {
	case ad.turns <- struct{}{}:
		defer func() { <-ad.turns }()
	case <-time.After(admissionTimeout):
		return nil, &tunnel.Problem{Code: tunnel.CodeUnavailable, Reason: "the controller is busy", RetryAfterMS: 1000 + rand.Int64N(4000)}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if a.claim, err = ad.identify(ctx, a); err != nil {
		return nil, err
	}
	durability := store.Durability(a.claim.token != nil)
	err = ad.editNode(ctx, a.claim.name, durability, func(ctx context.Context, q store.Queries, node *store.Node) error {
		joins, err := ad.checkClaim(ctx, q, &a.claim, node)
		if err != nil {
			return err
		}
		admitted = cmp.Or(node, &store.Node{Name: a.claim.name})
		switch {
		case a.hello.Check:
			return nil
		case joins:
			if err := ad.join(ctx, q, a.claim, admitted); err != nil {
				return err
			}
		case ad.connected(node) && node.Session != a.hello.Previous && (a.rival == nil || a.rival.Session != node.Session):
			a.rival = node
			return errContested
		}
		if err := ad.assignSession(ctx, q, a, admitted); err != nil || !joins {
			return err
		}
		admitted, err = q.Node(ctx, a.claim.name) // with the configuration of the group that it has joined
		return err
	})
	if err == nil && a.proven != nil && !a.hello.Check {
		ad.audit("node "+admitted.Name, "vouched", "cloud", a.proven.Cloud, "account", a.proven.Account, "instance", a.proven.InstanceID, "token_id", a.claim.tokenID)
	}
	if err == nil {
		ad.metrics.observeReady(admitted.Group, a.readyAfter)
	}
	if a.left != "" {
		ad.mu.Lock()
		defer ad.mu.Unlock()
		ad.left[a.left]++
	}
	return admitted, err
}

func (ad *Admission) identify(ctx context.Context, a *applicant) (claim, error) {
	cert := a.conn.ConnectionState().PeerCertificates[0]
	key := tunnel.Fingerprint(cert)
	if a.hello.Token == "" {
		grant, err := ad.ca.Load().VerifyNode(cert, ad.now())
		return claim{name: grant.Node, key: key, tokenID: grant.TokenID, ca: grant.CA}, err
	}
	presented, err := tunnel.ParseJoinToken(a.hello.Token)
	if err != nil {
		return claim{}, err
	}
	token, err := ad.tokens.recognize(ctx, presented)
	if err != nil {
		return claim{}, err
	}
	c := claim{name: token.Name, key: key, tokenID: token.ID, token: token, proven: a.proven}
	if token.Cloud != "" {
		c.name, err = ad.vouchedName(ctx, c)
	} else if token.Kind == store.GroupToken {
		c.name = memberName(token.Name, a.hello.InstanceID, key)
	}
	return c, err
}

// checkClaim judges a claim on what the database says now that the name is locked.
func (ad *Admission) checkClaim(ctx context.Context, q store.Queries, c *claim, node *store.Node) (joins bool, err error) {
	banned := false
	if c.token != nil {
		if c.token, err = q.Token(ctx, c.tokenID); err != nil {
			return false, err
		}
		if banned, err = q.Banned(ctx, c.tokenID, c.key); err != nil {
			return false, err
		}
	}
	if joins, err = judge(*c, node, banned, ad.now()); !joins || c.token.Kind != store.GroupToken {
		return joins, err
	}
	voucher, err := q.Voucher(ctx, c.name)
	if err != nil {
		return false, err
	}
	return true, judgeVoucher(*c, voucher, ad.now(), ad.options.JoinWindow)
}

// join makes the claimant the holder of the name.
func (ad *Admission) join(ctx context.Context, q store.Queries, c claim, node *store.Node) error {
	node.Key, node.TokenID, node.ForgetAfter = c.key, c.tokenID, c.token.ForgetAfter
	node.Applicant = nil
	if drain := node.Drain; drain != nil && !drain.Ended {
		drain.Ended, drain.Failure = true, &store.Incident{At: ad.now(), Code: tunnel.CodeNotConnected, Reason: "another machine took the name before the drain had ended"}
	}
	if c.token.Kind == store.GroupToken {
		if node.Group = c.token.Name; c.token.Cloud == "" {
			return nil
		}
		instance := strings.TrimPrefix(node.Name, node.Group+"-")
		return q.PutVoucher(ctx, store.Voucher{Name: node.Name, Cloud: c.token.Cloud, Account: c.token.Account, InstanceID: instance, Key: c.key})
	}
	node.Group, node.TokenSerial = "", c.token.Serial
	if node.Awaited != nil && node.Awaited.TokenID == c.tokenID {
		node.Awaited = nil
	}
	c.token.BoundKey = c.key
	return q.PutToken(ctx, c.token)
}

// assignSession makes the applicant's session the only one that may report for the node.
func (ad *Admission) assignSession(ctx context.Context, q store.Queries, a *applicant, node *store.Node) (err error) {
	now := ad.now()
	if ad.connected(node) && node.Session == a.hello.Previous {
		// Told later, and once: all the nodes of a dead replica would queue here for its row.
		a.left = node.Replica
	} else if ad.connected(node) {
		// So that the earlier tunnel is dropped.
		if err := q.Notify(ctx, node.Replica); err != nil {
			return err
		}
	}
	current := tunnel.Fit(a.hello.Status)
	// A node that comes straight from another tunnel seldom has anything to add to its boot.
	unchanged := node.Replica != "" && !node.Goodbye && node.BootID == storable(a.hello.BootID) && node.StatusDigest == digestOf(current)
	node.Session, node.Replica, node.ConnectedAt = a.id, ad.id, now
	node.CA = cmp.Or(storable(a.hello.CA), ad.ca.Load().Fingerprint())
	node.ConfigRefusal = nil
	node.InstanceID, node.BootID = storable(a.hello.InstanceID), storable(a.hello.BootID)
	node.Allow = nil
	for _, word := range a.hello.Allow[:min(len(a.hello.Allow), 16)] {
		node.Allow = append(node.Allow, storable(word))
	}
	if node.Awaited == nil && (node.Refusal == nil || node.Refusal.Code != tunnel.CodeClone) {
		node.Refusal = nil
	}
	if unchanged {
		node.LastSeen, node.Warnings = now, firstWarnings(current)
		return q.PutNode(ctx, node)
	}
	a.readyAfter, err = record(ctx, q, node, update{status: &current, heard: now, bootedAt: a.hello.BootedAt})
	return err
}

// contest returns nil if the tunnel in the applicant's way is dead. A node gives up
// one tunnel before it opens the next, so a live one means two machines.
func (ad *Admission) contest(ctx context.Context, a *applicant) error {
	alive, err := ad.relay.probe(ctx, a.rival)
	switch {
	case err != nil && a.rival.BootID != storable(a.hello.BootID):
		return tunnel.Problemf(tunnel.CodeUnavailable, "the replica that holds this node's last tunnel does not answer; its lease ends within %s", lease)
	case !alive:
		return nil
	case hasHungUp(a.conn):
		return tunnel.Problemf(tunnel.CodeUnavailable, "this greeting came after the node had given up on it")
	}
	return tunnel.Problemf(tunnel.CodeClone,
		"another live machine (instance %q) has this node's identity, so one is a copy of the other; give the copy its own token, and run `agent seal` before making an image",
		a.rival.InstanceID)
}

func hasHungUp(conn *tls.Conn) bool {
	_ = conn.SetReadDeadline(time.Now().Add(50 * time.Millisecond))
	_, err := conn.Read(make([]byte, 1))
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// noteRefusal lets the operator see why a machine with a right to a name is not there.
func (ad *Admission) noteRefusal(ctx context.Context, a *applicant, problem *tunnel.Problem) {
	if a.claim.name == "" || a.claim.token == nil && problem.Code != tunnel.CodeClone {
		return // it has no name, or will try its token next, and that refusal says more
	}
	reason := "instance " + storable(a.hello.InstanceID) + " at " + remoteHost(a.conn) + " was refused: " + problem.Reason
	err := ad.editNode(ctx, a.claim.name, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) error {
		if node == nil {
			return nil
		}
		node.Refusal = &store.Incident{At: ad.now(), Code: problem.Code, Reason: reason}
		return q.PutNode(ctx, node)
	})
	if err != nil {
		ad.log.Warn("cannot record a refusal", "node", a.claim.name, "error", err)
	}
}

// notifyLeftReplicas lets replicas drop the tunnels that nodes have given up for this one.
func (ad *Admission) notifyLeftReplicas(ctx context.Context) error {
	ad.mu.Lock()
	left := maps.Clone(ad.left)
	ad.mu.Unlock()
	for replica, moves := range left {
		// One at a time, or two replicas could each hold the row that the other needs.
		if err := ad.edit(ctx, replica, func(ctx context.Context, q store.Queries) error { return q.Notify(ctx, replica) }); err != nil {
			return err
		}
		ad.mu.Lock()
		ad.left[replica] -= moves
		maps.DeleteFunc(ad.left, func(_ string, moves int) bool { return moves == 0 })
		ad.mu.Unlock()
	}
	return nil
}
