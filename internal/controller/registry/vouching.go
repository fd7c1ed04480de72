package registry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// verifyTimeout leaves the node, which waits 15 s for its Welcome, time to hear the verdict.
const verifyTimeout = 8 * time.Second

// errUnproven stops an admission whose token is bound to a cloud that has yet to vouch for the key.
var errUnproven = errors.New("the cloud's proof is needed")

// vouchedName names the claimant of a bound token. A key that the cloud has vouched for needs
// no second proof, so a member comes back even while its metadata service is down.
func (ad *Admission) vouchedName(ctx context.Context, c claim) (string, error) {
	if c.proven != nil {
		return memberName(c.token.Name, c.proven.InstanceID, c.key), nil
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	voucher, err := ad.store.VoucherOfKey(ctx, c.token.Cloud, c.token.Account, c.key)
	if voucher == nil {
		return "", cmp.Or(err, errUnproven)
	}
	return memberName(c.token.Name, voucher.InstanceID, c.key), nil
}

// examine asks the applicant for its cloud's proof, and checks that.
func (ad *Admission) examine(ctx context.Context, a *applicant) error {
	token := a.claim.token
	if err := ad.tokens.checkValid(token); err != nil {
		return err
	}
	missing := func(why string) error {
		return tunnel.Problemf(vouch.CodeMissing, "token %s serves only machines that %s vouches for, and the node sent no proof: %s", token.ID, token.Cloud, why)
	}
	if !a.hello.CanProve {
		return missing("its agent cannot get one; upgrade the agent")
	}
	challenge, err := tunnel.Challenge(a.conn)
	if err != nil {
		return err
	}
	_ = a.conn.SetDeadline(time.Now().Add(greetingTimeout))
	var proof tunnel.Proof
	if err = a.stream.Send(tunnel.Welcome{Prove: token.Cloud, Time: ad.now()}); err == nil {
		err = a.stream.Receive(&proof)
	}
	if err != nil {
		return missing(err.Error())
	}
	if proof.Signed == "" {
		return missing(tunnel.Clip(proof.Failure, 500))
	}
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	identity, err := ad.options.Verifier.Verify(ctx, vouch.Claim{
		Cloud: token.Cloud, Account: token.Account, Proof: proof.Signed, Binding: vouch.Binding{Key: []byte(a.claim.key), Challenge: challenge},
	}, ad.now())
	if err != nil {
		return proofProblem(err)
	}
	a.proven = &identity
	return nil
}

func proofProblem(err error) error {
	if refusal, ok := errors.AsType[*vouch.Refusal](err); ok {
		return &tunnel.Problem{Code: refusal.Code, Reason: refusal.Reason}
	}
	return err
}

// judgeVoucher decides whether a claimant with a group token may have a name for which a
// cloud has vouched, or for which one must. voucher is nil if none has so far.
func judgeVoucher(c claim, voucher *store.Voucher, now time.Time, window time.Duration) error {
	released := voucher != nil && !voucher.ReleasedAt.IsZero()
	switch {
	case voucher != nil && !released && voucher.Key != c.key:
		return tunnel.Problemf(tunnel.CodeNameTaken,
			"instance %s first joined with another key; if the machine has lost that, run `landfall-controller forget %s` at the controller", voucher.InstanceID, c.name)
	case c.token.Cloud == "", voucher != nil && !released:
		return nil
	case c.proven == nil && released:
		return tunnel.Problemf(tunnel.CodeForgotten, "node %s has been forgotten; it needs a new token", c.name)
	case c.proven == nil: // the key has a voucher from another group
		return nil
	case released && !c.proven.Bound && !c.proven.Started.After(voucher.ReleasedAt):
		// Or a copy of the proof would bring back a machine that is gone.
		return tunnel.Problemf(vouch.CodeReplayed, "the proof of instance %s is from before the node was forgotten; stop the instance and start it again", c.proven.InstanceID)
	}
	return proofProblem(c.proven.CheckFirstJoin(now, window))
}

// checkCloud completes the binding of a token that is to be made.
func (ts *Tokens) checkCloud(spec *TokenSpec) (err error) {
	switch {
	case spec.Cloud == "" && spec.Account == "":
		return nil
	case spec.Kind != store.GroupToken:
		return tunnel.Problemf(tunnel.CodeInvalid, "only a group token can be bound to a cloud")
	}
	// A command that works on the database alone does not know what the controller trusts.
	if spec.Account, err = vouch.ParseAccount(spec.Cloud, spec.Account); err == nil && ts.options.Verifier != nil {
		if err = ts.options.Verifier.Supports(spec.Cloud); err != nil {
			return tunnel.Problemf(tunnel.CodeInvalid, "%v, with `serve --ec2-certificates`", err)
		}
	}
	if err != nil {
		return tunnel.Problemf(tunnel.CodeInvalid, "%v", err)
	}
	return nil
}
