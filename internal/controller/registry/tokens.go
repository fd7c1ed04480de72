package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"strings"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Defaults for a TokenSpec.
const (
	DefaultNodeTTL     = 24 * time.Hour
	DefaultTTL         = 365 * 24 * time.Hour
	DefaultForgetAfter = time.Hour
)

const maxTokenName = 128

// Tokens makes, recognizes and revokes tokens.
type Tokens struct {
	*replica
	// slowLane has the look-ups from addresses that are over their failures.
	slowLane chan struct{}
}

// TokenSpec asks for a token.
type TokenSpec struct {
	Kind, Name string
	// TTL bounds the first use of a node token, and every use of the other kinds.
	TTL         time.Duration
	ForgetAfter time.Duration
	Scope       Scope
	// Cloud, if set, must vouch that each machine of a group is in Account.
	Cloud, Account string
	// IdempotencyKey makes a repeated request give the same token.
	IdempotencyKey string
}

// TokenInfo describes a token.
type TokenInfo struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Name string `json:"name"`
	// State is valid, used, expired or revoked.
	State string `json:"state"`
	Scope
	Cloud       string    `json:"cloud,omitempty"`
	Account     string    `json:"account,omitempty"`
	ForgetAfter string    `json:"forget_after,omitempty"`
	CreatedBy   string    `json:"created_by"`
	CreatedAt   time.Time `json:"created_at"`
	ExpiresAt   time.Time `json:"expires_at"`
	// Token is given only by Create.
	Token string `json:"token,omitempty"`
}

const (
	tokenValid   = "valid"
	tokenUsed    = "used"
	tokenExpired = "expired"
	tokenRevoked = "revoked"
)

func describeToken(t *store.Token, now time.Time) TokenInfo {
	info := TokenInfo{ID: t.ID, Kind: t.Kind, Name: t.Name, State: tokenValid, Scope: Scope{ReadOnly: t.ReadOnly}, CreatedBy: t.CreatedBy, CreatedAt: t.CreatedAt, ExpiresAt: t.ExpiresAt}
	if info.Nodes = t.Nodes; t.Allow != "" {
		info.Allow = strings.Split(t.Allow, ",")
	}
	if info.Cloud, info.Account = t.Cloud, t.Account; t.ForgetAfter > 0 {
		info.ForgetAfter = t.ForgetAfter.String()
	}
	switch {
	case t.Revoked:
		info.State = tokenRevoked
	case t.BoundKey != "":
		info.State = tokenUsed
	case now.After(t.ExpiresAt):
		info.State = tokenExpired
	}
	return info
}

func (spec TokenSpec) complete() (TokenSpec, error) {
	invalid := func(reason string) (TokenSpec, error) { return spec, tunnel.Problemf(tunnel.CodeInvalid, "%s", reason) }
	switch {
	case spec.TTL < 0 || spec.ForgetAfter < 0:
		return invalid("a duration must be positive")
	case spec.ForgetAfter != 0 && spec.Kind != store.GroupToken:
		return invalid("only the nodes of a group token are forgotten after a time")
	case spec.Scope.ReadOnly && spec.Kind != store.APIToken:
		return invalid("only an API token can be read-only")
	case spec.Scope.ReadOnly && len(spec.Scope.Allow) > 0:
		return invalid("a read-only token cannot allow operations")
	}
	var err error
	if spec.Scope, err = spec.Scope.complete(); err != nil {
		return spec, err
	}
	if spec.Scope.Limited() && spec.Kind != store.APIToken {
		return invalid("only an API token can be limited to some nodes and operations")
	}
	switch spec.Kind {
	case store.NodeToken:
		spec.TTL = cmp.Or(spec.TTL, DefaultNodeTTL)
	case store.GroupToken:
		spec.TTL, spec.ForgetAfter = cmp.Or(spec.TTL, DefaultTTL), max(cmp.Or(spec.ForgetAfter, DefaultForgetAfter), time.Millisecond)
	case store.APIToken:
		spec.TTL, spec.Name = cmp.Or(spec.TTL, DefaultTTL), cmp.Or(spec.Name, "api")
	default:
		return invalid("the kind of a token is node, group or api")
	}
	if !ValidName(spec.Name) || len(spec.Name) > maxTokenName {
		return invalid("a name has 1 to 128 letters, digits, dots, dashes and underscores, and begins with a letter or digit")
	}
	return spec, nil
}

// Create makes a token, or returns the one that the same idempotency key
// made before, unless that is revoked or expired unused.
func (ts *Tokens) Create(ctx context.Context, who string, spec TokenSpec) (info TokenInfo, created bool, err error) {
	if spec, err = spec.complete(); err != nil {
		return info, false, err
	}
	if err := ts.checkCloud(&spec); err != nil {
		return info, false, err
	}
	err = ts.editNode(ctx, spec.Name, store.Durable, func(ctx context.Context, q store.Queries, node *store.Node) error {
		earlier, err := q.TokensFor(ctx, spec.Kind, spec.Name)
		if err != nil {
			return err
		}
		if repeated := ts.findRepeat(spec, earlier); repeated != nil {
			info = ts.reveal(repeated, ts.deriveSecret(repeated.ID, spec.IdempotencyKey))
			return nil
		}
		token, secret := ts.mint(who, spec)
		token.Serial = nextSerial(earlier)
		info, created = ts.reveal(token, secret), true
		if err := q.PutToken(ctx, token); err != nil || spec.Kind != store.NodeToken {
			return err
		}
		node = cmp.Or(node, &store.Node{Name: spec.Name})
		node.Awaited, node.Refusal = awaiting(token), nil
		return q.PutNode(ctx, node)
	})
	if err != nil {
		return TokenInfo{}, false, err
	}
	ts.audit(who, "token create", "kind", spec.Kind, "name", spec.Name, "token_id", info.ID, "repeated", !created)
	return info, created, nil
}

// nextSerial takes the tokens of a name, newest first.
func nextSerial(earlier []store.Token) int64 {
	if len(earlier) == 0 {
		return 1
	}
	return earlier[0].Serial + 1
}

// inForce reports whether a token is neither revoked nor expired unused.
func (ts *Tokens) inForce(token *store.Token) bool {
	state := describeToken(token, ts.now()).State
	return state == tokenValid || state == tokenUsed
}

func (ts *Tokens) findRepeat(spec TokenSpec, earlier []store.Token) *store.Token {
	for _, token := range earlier {
		if spec.IdempotencyKey != "" && token.RequestHash == ts.requestHash(spec) && ts.inForce(&token) {
			return &token
		}
	}
	return nil
}

// requestHash covers the scope, so that asking for less never gets a token that can do more.
func (ts *Tokens) requestHash(spec TokenSpec) string {
	power := "full"
	if spec.Scope.ReadOnly {
		power = "read-only"
	}
	if spec.Scope.Limited() {
		power += " " + spec.Scope.Nodes + " " + strings.Join(spec.Scope.Allow, ",")
	}
	if spec.Cloud != "" {
		power += " " + spec.Cloud + " " + spec.Account
	}
	return hex.EncodeToString(ts.ca.Load().Derive("request", power, spec.IdempotencyKey))
}

// deriveSecret lets a repeated request be answered although no secret is stored:
// it takes the idempotency key, which is not stored either.
func (ts *Tokens) deriveSecret(id, idempotencyKey string) string {
	return base64.RawURLEncoding.EncodeToString(ts.ca.Load().Derive("secret", id, idempotencyKey))
}

func (ts *Tokens) mint(who string, spec TokenSpec) (*store.Token, string) {
	id := make([]byte, tunnel.TokenIDSize)
	_, _ = rand.Read(id) // cannot fail
	now := ts.now()
	token := &store.Token{
		ID: hex.EncodeToString(id), Kind: spec.Kind, Name: spec.Name, ReadOnly: spec.Scope.ReadOnly,
		ForgetAfter: spec.ForgetAfter, CreatedBy: who, CreatedAt: now, ExpiresAt: now.Add(spec.TTL),
		CA: ts.ca.Load().Fingerprint(), Nodes: spec.Scope.Nodes, Allow: strings.Join(spec.Scope.Allow, ","), Cloud: spec.Cloud, Account: spec.Account,
	}
	if spec.IdempotencyKey != "" {
		token.RequestHash = ts.requestHash(spec)
	}
	secret := ts.deriveSecret(token.ID, cmp.Or(spec.IdempotencyKey, rand.Text()+rand.Text()))
	token.SecretHash = hashSecret(secret, restricted(token))
	return token, secret
}

func (ts *Tokens) reveal(token *store.Token, secret string) TokenInfo {
	whole := tunnel.Token{ID: token.ID, Secret: secret}
	if token.Kind != store.APIToken {
		whole.CA = cmp.Or(token.CA, ts.ca.Load().First())
	}
	info := describeToken(token, ts.now())
	info.Token = whole.Encode()
	return info
}

func restricted(token *store.Token) bool { return token.Nodes != "" || token.Cloud != "" }

// hashSecret differs for a token with a scope or a cloud, so that one whose record has lost
// that, or that a replica of an earlier release reads, is no good.
func hashSecret(secret string, scoped bool) string {
	if scoped {
		secret = "scoped " + secret
	}
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

func awaiting(token *store.Token) *store.Awaited {
	return &store.Awaited{TokenID: token.ID, Since: token.CreatedAt, ExpiresAt: token.ExpiresAt}
}

// recognize returns the record of a token whose secret is right. It says the same
// of a wrong secret as of a wrong ID.
func (ts *Tokens) recognize(ctx context.Context, presented tunnel.Token) (*store.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	token, err := ts.store.Token(ctx, presented.ID)
	if err != nil {
		return nil, err
	}
	if token == nil || subtle.ConstantTimeCompare([]byte(token.SecretHash), []byte(hashSecret(presented.Secret, restricted(token)))) != 1 ||
		(token.Kind == store.APIToken) != (presented.CA == "") {
		return nil, tunnel.Problemf(tunnel.CodeTokenUnknown, "token %s is not one that these controllers know; make a new one", presented.ID)
	}
	return token, nil
}

func expired(token *store.Token) error {
	return tunnel.Problemf(tunnel.CodeTokenExpired, "token %s expired at %s; make a new one", token.ID, token.ExpiresAt.Format(time.RFC3339))
}

func revoked(token *store.Token) *tunnel.Problem {
	return tunnel.Problemf(tunnel.CodeTokenRevoked, "token %s has been revoked; make a new one", token.ID)
}

// Authenticate checks an API token that came from an IP:PORT.
func (ts *Tokens) Authenticate(ctx context.Context, remote, text string) (info TokenInfo, err error) {
	err = ts.inTurn(ctx, remote, func() (err error) {
		info, err = ts.authenticate(ctx, text)
		return err
	})
	// A browser asks with no token first, and must get the challenge.
	if tunnel.CodeOf(err) != "" && text != "" {
		err, _ = ts.countFailure(remote, tunnel.AsProblem(err, ""))
	}
	return info, err
}

func (ts *Tokens) authenticate(ctx context.Context, text string) (TokenInfo, error) {
	presented, err := tunnel.ParseAPIToken(text)
	if err != nil {
		return TokenInfo{}, err
	}
	token, err := ts.recognize(ctx, presented)
	if err == nil {
		err = ts.checkValid(token)
	}
	if err != nil {
		return TokenInfo{}, err
	}
	return describeToken(token, ts.now()), nil
}

func (ts *Tokens) checkValid(token *store.Token) error {
	switch {
	case token.Revoked:
		return revoked(token)
	case ts.now().After(token.ExpiresAt):
		return expired(token)
	}
	return nil
}

// WhileValid returns a context that ends, with a *tunnel.Problem as its cause, once an API
// token has expired or has been revoked on any replica. The caller must call stop.
func (ts *Tokens) WhileValid(ctx context.Context, token TokenInfo) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		known := &store.Token{ID: token.ID, ExpiresAt: token.ExpiresAt}
		for retry.Sleep(ctx, ts.options.Upkeep) == nil {
			// While the database is down nothing can be revoked, and streams go on.
			if current, err := ts.findToken(ctx, token.ID); err == nil {
				known = current
			}
			if err := ts.checkValid(known); err != nil {
				cancel(err)
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		watcher.Wait()
	}
}

// List lists the tokens, oldest first.
func (ts *Tokens) List(ctx context.Context) ([]TokenInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	tokens, err := ts.store.Tokens(ctx)
	infos := make([]TokenInfo, len(tokens))
	for i := range tokens {
		infos[i] = describeToken(&tokens[i], ts.now())
	}
	return infos, err
}

// Get describes the token with an ID.
func (ts *Tokens) Get(ctx context.Context, id string) (TokenInfo, error) {
	token, err := ts.findToken(ctx, id)
	if err != nil {
		return TokenInfo{}, err
	}
	return describeToken(token, ts.now()), nil
}

func checkTokenID(id string) error {
	if len(id) != 2*tunnel.TokenIDSize || strings.Trim(id, "0123456789abcdef") != "" {
		// Not quoted: it may be a whole token.
		return tunnel.Problemf(tunnel.CodeInvalid, "that is not the ID of a token; `landfall-controller token list` shows them")
	}
	return nil
}

func (ts *Tokens) findToken(ctx context.Context, id string) (*store.Token, error) {
	if err := checkTokenID(id); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	token, err := ts.store.Token(ctx, id)
	if err == nil && token == nil {
		return nil, tunnel.Problemf(CodeNotFound, "there is no token %s; `landfall-controller token list` shows them", id)
	}
	return token, err
}
