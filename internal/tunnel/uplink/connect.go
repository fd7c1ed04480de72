package uplink

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
)

const welcomeTimeout = 15 * time.Second

var errNetworkChanged = errors.New("the network changed")

// admission is a connection on which a controller has welcomed the node.
type admission struct {
	*discovery.Found
	welcome tunnel.Welcome
	token   tunnel.Token
	// sent is the status that went with the Hello.
	sent status.Status
}

// connect is one round: it tries controllers until one admits the node, one
// refuses it for good, or none is left.
func (l *link) connect(ctx context.Context, restartable bool) (*admission, error) {
	if l.identity == nil {
		id, err := establishIdentity(l.StateDir, l.InstanceID, l.Log)
		if err != nil {
			return nil, err
		}
		l.identity = id
	}
	token, err := l.currentToken(l.identity)
	if err != nil {
		return nil, err
	}
	round := l.round(l.identity, token, l.known)
	round.Preference.Lost, l.lost = l.lost, ""
	withToken := !l.identity.certifiedBy(token)
	var setback error
	for {
		found, err := l.dial(ctx, round, restartable)
		if err != nil {
			if setback != nil && !errors.Is(err, errNetworkChanged) {
				return nil, setback
			}
			return nil, err
		}
		hello := l.hello(token, withToken)
		welcome, err := greet(ctx, found, hello, l.prover(l.identity))
		if err == nil {
			return &admission{Found: found, welcome: welcome, token: token, sent: hello.Status}, nil
		}
		_ = found.Conn.Close()
		switch code := tunnel.CodeOf(err); {
		case code == tunnel.CodeUnavailable || code == CodeDisconnected:
			// The fault is this replica's. Another may do better.
			setback = err
			round.Avoid = append(round.Avoid, found.Address)
		case !withToken && code != tunnel.CodeClone:
			// The certificate is no good any more, but the token may be.
			withToken = true
		default:
			return nil, err
		}
	}
}

func (o Options) round(id *identity, token tunnel.Token, known knownControllers) discovery.Round {
	return discovery.Round{
		Domain:     o.Domain,
		Preference: id.preference(),
		Fallbacks:  slices.Concat(known.addresses(token.CA), o.Addresses),
		TLS:        tunnel.ClientTLS(tunnel.NodeProtocol, id.trusted(token), id.credential(), o.Now),
		Resolver:   o.Resolver,
		Proxy:      o.Proxy,
	}
}

// dial gives up on a restartable round when the network changes, since its
// look-ups and dials may be waiting on a route that did not exist.
func (l *link) dial(ctx context.Context, round discovery.Round, restartable bool) (*discovery.Found, error) {
	if !restartable {
		return round.Dial(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-l.Wake:
			cancel(errNetworkChanged)
		case <-ctx.Done():
		}
	})
	found, err := round.Dial(ctx)
	cancel(nil)
	watcher.Wait()
	if err != nil && errors.Is(context.Cause(ctx), errNetworkChanged) {
		return nil, errNetworkChanged
	}
	return found, err
}

func (l *link) hello(token tunnel.Token, withToken bool) tunnel.Hello {
	current, _ := l.watch()
	hello := tunnel.Hello{
		InstanceID: l.identity.InstanceID, // the last one known, which names a group's member
		BootID:     l.BootID,
		BootedAt:   l.Now().Add(-host.Uptime()),
		Previous:   l.previous,
		Allow:      l.Allow,
		Status:     current,
		CA:         l.identity.trusted(token),
	}
	if withToken {
		hello.Token = token.Encode()
	}
	return hello
}

// watch is Node.Watch, with the status as a controller may see it.
func (l *link) watch() (status.Status, <-chan struct{}) {
	current, changed := l.Node.Watch()
	if !slices.Contains(l.Allow, tunnel.AllowLogs) {
		current = current.WithoutLogs()
	}
	current.Controller = status.Controller{} // the controller knows that part better
	return tunnel.Fit(current), changed
}

// greet says Hello, and gives the cloud's proof if that is asked for. prove may be nil.
func greet(ctx context.Context, found *discovery.Found, hello tunnel.Hello, prove prover) (tunnel.Welcome, error) {
	stream := tunnel.NewStream(found.Conn)
	exchange := func(message any) (welcome tunnel.Welcome, err error) {
		ctx, cancel := context.WithTimeout(ctx, welcomeTimeout)
		defer cancel()
		defer context.AfterFunc(ctx, func() { _ = found.Conn.SetDeadline(time.Unix(1, 0)) })()
		if err = stream.Send(message); err == nil {
			err = stream.Receive(&welcome)
		}
		return welcome, err
	}
	hello.CanProve = prove != nil
	welcome, err := exchange(hello)
	if err == nil && welcome.Prove != "" && hello.CanProve {
		welcome, err = exchange(prove.proof(ctx, found))
	}
	if err != nil {
		return welcome, tunnel.Problemf(CodeDisconnected, "%s did not answer the greeting: %s", found.Name, discovery.Describe(err))
	}
	if welcome.Refusal != nil {
		return welcome, refusedBy(found.Name, welcome.Refusal)
	}
	return welcome, nil
}

func refusedBy(controller string, refusal *tunnel.Problem) error {
	named := *refusal
	named.Reason = "refused by " + controller + ": " + refusal.Reason
	return &named
}
