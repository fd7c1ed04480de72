package registry

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// switchOver is how long after a restore the earlier controller may have gone on admitting nodes.
const switchOver = 24 * time.Hour

// noteApplicant looks at a refusal. If the machine's certificate shows that it won a
// name in the time that a restore has lost, that goes on record and there is a better
// refusal. It is not let in: it may as well have been forgotten in that time.
func (ad *Admission) noteApplicant(ctx context.Context, a *applicant, refusal error) error {
	if !slices.Contains([]string{tunnel.CodeTokenUnknown, tunnel.CodeTokenExpired, tunnel.CodeNameTaken, vouch.CodeOld}, tunnel.CodeOf(refusal)) {
		return nil
	}
	cert := a.conn.ConnectionState().PeerCertificates[0]
	issued, key := authority.IssuedAt(cert), tunnel.Fingerprint(cert)
	// Each is empty if it is no good.
	grant, _ := ad.ca.Load().VerifyNode(cert, issued)
	presented, _ := tunnel.ParseJoinToken(a.hello.Token)
	if presented.ID == "" || grant.TokenID != presented.ID {
		return nil
	}
	applies := false
	err := ad.editNode(ctx, grant.Node, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) (err error) {
		// A certificate's time is cut to the second.
		if applies, err = q.LostInRestore(ctx, issued.Add(-switchOver), issued.Add(time.Second)); err != nil || !applies || a.hello.Check {
			return err
		}
		if node != nil && node.Applicant != nil && node.Applicant.Key == key && node.Applicant.TokenID == presented.ID {
			return nil
		}
		if err := ad.recoverToken(ctx, q, grant.Node, presented, memberName("", a.hello.InstanceID, key)); err != nil {
			return err
		}
		node = cmp.Or(node, &store.Node{Name: grant.Node})
		node.Applicant = &store.Applicant{Key: key, TokenID: presented.ID, InstanceID: storable(a.hello.InstanceID), Since: ad.now()}
		return q.PutNode(ctx, node)
	})
	if err != nil || !applies {
		return err
	}
	a.claim.name = grant.Node
	return tunnel.Problemf(tunnel.CodeNotInBackup, "the controller was restored from a backup made before this machine joined; run `landfall-controller readmit %s` at the controller", grant.Node)
}

// recoverToken puts back a token that was made since the backup, so that its machine
// can use it when its certificate has run out. It is expired, so no one can join with it.
func (ad *Admission) recoverToken(ctx context.Context, q store.Queries, name string, presented tunnel.Token, memberSuffix string) error {
	if known, err := q.Token(ctx, presented.ID); err != nil || known != nil {
		return err
	}
	token := &store.Token{
		ID: presented.ID, Kind: store.NodeToken, Name: name, SecretHash: hashSecret(presented.Secret, false),
		CreatedBy: "a restore", CreatedAt: ad.now(), ExpiresAt: ad.now().Add(-time.Second),
	}
	if group, isMember := strings.CutSuffix(name, memberSuffix); isMember {
		token.Kind, token.Name = store.GroupToken, group
	}
	earlier, err := q.TokensFor(ctx, token.Kind, token.Name)
	if err != nil {
		return err
	}
	token.Serial = nextSerial(earlier)
	return q.PutToken(ctx, token)
}

// Readmit gives a name back to the machine that won it after the backup that was restored.
func (ad *Admission) Readmit(ctx context.Context, who, name string) error {
	var applicant *store.Applicant
	err := ad.editExisting(ctx, name, store.Durable, func(ctx context.Context, q store.Queries, node *store.Node) error {
		if applicant = node.Applicant; applicant == nil {
			return tunnel.Problemf(tunnel.CodeInvalid, "no machine has asked to be %s again since a restore; one that is running asks within 30 s", name)
		}
		token, err := q.Token(ctx, applicant.TokenID)
		if err != nil {
			return err
		}
		if token == nil || (token.Revoked && token.Kind == store.NodeToken) {
			return tunnel.Problemf(tunnel.CodeInvalid, "token %s has been revoked since; give the machine a new one", applicant.TokenID)
		}
		if err := q.Notify(ctx, node.Replica); err != nil {
			return err
		}
		if err := ad.join(ctx, q, claim{name: name, key: applicant.Key, tokenID: token.ID, token: token}, node); err != nil {
			return err
		}
		if node.Awaited != nil && !node.Awaited.Since.After(token.CreatedAt) {
			node.Awaited = nil
		}
		node.Session, node.Replica, node.Refusal, node.LastSeen = "", "", nil, ad.now()
		node.InstanceID, node.Goodbye = applicant.InstanceID, false
		return q.PutNode(ctx, node)
	})
	if err == nil {
		ad.audit(who, "readmit", "node", name, "instance", applicant.InstanceID)
		retry.Wake(ad.upkeepNow)
	}
	return err
}

func applicantReason(node *store.Node) string {
	return "instance " + node.Applicant.InstanceID + " won this name after the backup that was restored; to let it back in, run `landfall-controller readmit " + node.Name + "`"
}
