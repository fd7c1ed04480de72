// Package uplink owns the node's end of the tunnel: its identity, staying
// connected, reporting its status, and doing what a controller is allowed to ask.
package uplink

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
)

// Codes of the problems that arise at this end only.
const (
	CodeDisconnected    = "disconnected"
	CodeSilent          = "controller_silent"
	CodeStateUnwritable = "state_unwritable"
	CodeStateDamaged    = "state_damaged"
	CodeStateNewer      = "state_newer"
)

const (
	// The pauses between rounds.
	firstPause = 500 * time.Millisecond
	maxPause   = 30 * time.Second
	// stableAfter is how long a session must last for the back-off to start afresh.
	stableAfter = 10 * time.Second
)

// Node is the machine that the uplink speaks for.
type Node interface {
	// Watch returns the status, and a channel that is closed when it next changes.
	Watch() (status.Status, <-chan struct{})
	Logs(ctx context.Context, step string, follow bool, w io.Writer) error
	Retry(ctx context.Context, step string) error
	Skip(ctx context.Context, step string) error
	Drain(ctx context.Context, timeout time.Duration, force bool) error
}

// Resumer is a Node that can undo a drain.
type Resumer interface {
	Resume(ctx context.Context) error
}

// Configurer is a Node that takes steps, checks and teardown from a controller. No
// text clears them. The same text may be given again.
type Configurer interface {
	Configure(ctx context.Context, text []byte) error
}

// Options configure the uplink.
type Options struct {
	Domain    string
	Addresses []string
	// TokenFile, if set, is used in place of Token, and is watched.
	Token, TokenFile string
	// Allow lists what a controller may ask for. Nil means logs and drain.
	Allow []string
	// StateDir is the uplink's own directory. It is made if need be.
	StateDir   string
	InstanceID string
	Node       Node

	// The rest is optional.

	// Units runs exec and shell. Without it they are children of this process, and end with their stream.
	Units *Units
	// Secrets has the requests for the controller's secrets. It outlives the uplink, and serves one at a time.
	Secrets *Secrets
	// Prove returns the cloud's signed statement of which machine this is, made out to a key and a
	// challenge where the cloud can do that. It is called only for a token that is bound to a cloud.
	Prove func(ctx context.Context, key, challenge []byte) (string, error)
	// Wake delivers a value when the network has changed.
	Wake <-chan struct{}
	// Report is told each change in the state of the link.
	Report func(status.Controller)
	// Welcomed is told of each admission, and whether a configuration is about to follow.
	Welcomed func(configDue bool)
	// Stopping is asked, once the context has ended, whether the machine is shutting
	// down, and not merely the agent.
	Stopping func() bool
	// Log records what operators did.
	Log *slog.Logger

	// BootID, Resolver, Proxy and Now default to the machine's.
	BootID   string
	Resolver *net.Resolver
	Proxy    func(target string) (*url.URL, error)
	Now      func() time.Time
}

func (o Options) withDefaults() Options {
	if o.Allow == nil {
		o.Allow = []string{tunnel.AllowLogs, tunnel.AllowDrain}
	}
	if o.Secrets == nil {
		o.Secrets = NewSecrets()
	}
	if o.Report == nil {
		o.Report = func(status.Controller) {}
	}
	if o.Welcomed == nil {
		o.Welcomed = func(bool) {}
	}
	if o.Stopping == nil {
		o.Stopping = func() bool { return false }
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.BootID == "" {
		o.BootID, _ = host.BootID() // without it, boots share one timeline
	}
	if o.Proxy == nil {
		o.Proxy = discovery.ProxyFromEnvironment
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	return o
}

// link is a running uplink. Apart from the options, only Run's goroutine uses it.
type link struct {
	Options
	identity *identity
	known    knownControllers
	// newer is about a file that a later release has left.
	newer        *tunnel.Problem
	tokenChanged chan struct{}
	// name is what the last controller called the node.
	name string
	// previous is the last session that a controller granted.
	previous string
	// lost names the controller whose tunnel has just broken.
	lost     string
	reported status.Controller
	// workers outlive a session: the watchers of the token and of commands, and operations.
	workers sync.WaitGroup
}

// Run keeps a tunnel to some controller until ctx ends, and then returns nil. No
// failure ends it: each is reported and tried again.
func Run(ctx context.Context, options Options) error {
	if options.Node == nil || options.StateDir == "" {
		return errors.New("the uplink needs a node and a state directory")
	}
	l := &link{Options: options.withDefaults(), tokenChanged: make(chan struct{}, 1)}
	l.known, l.newer = readKnown(l.StateDir), newerState(l.StateDir)
	if err := l.saveSettings(); err != nil {
		l.Log.Warn("cannot save the controller's settings for `agent doctor`", "error", err)
	}
	defer l.workers.Wait()
	defer l.Secrets.setObstacle(notConnected)
	if l.TokenFile != "" {
		l.workers.Go(func() { watchToken(ctx, l.TokenFile, l.tokenChanged) })
	}
	if l.Units != nil {
		for _, id := range l.Units.list() {
			l.workers.Go(func() { l.Units.show(ctx, id) })
		}
	}
	l.report(status.Connecting, "", &tunnel.Problem{Code: "searching", Reason: "looking for a controller"})

	// Even the first pause is random, since a whole fleet loses its controller in the same instant.
	backoff := retry.Backoff{First: firstPause, Max: maxPause, Growth: 1.5, Jitter: true}
	for restarted := false; ; {
		// A round that follows a restart runs to its end, however restless the network.
		session, err := l.connect(ctx, !restarted)
		if restarted = errors.Is(err, errNetworkChanged); restarted {
			backoff.Reset()
			continue
		}
		if err == nil {
			began := time.Now()
			for session != nil {
				session, err = l.serve(ctx, session)
			}
			if time.Since(began) >= stableAfter {
				backoff.Reset()
			}
		}
		if ctx.Err() != nil {
			return nil // the error is only the echo of being stopped
		}
		problem := tunnel.AsProblem(err, CodeDisconnected)
		l.report(status.Connecting, "", problem)
		away := min(time.Duration(problem.RetryAfterMS)*time.Millisecond, maxPause)
		if problem.Code == codeTokenChanged || l.pause(ctx, max(backoff.Next(), away)) {
			backoff.Reset()
		}
	}
}

// pause waits, and reports whether it was cut short by news that may help.
func (l *link) pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-l.Wake:
		return true
	case <-l.tokenChanged:
		return true
	case <-time.After(delay):
	case <-ctx.Done():
	}
	return false
}

func (l *link) report(state status.State, address string, why *tunnel.Problem) {
	if why == nil {
		why = &tunnel.Problem{}
	}
	reason := tunnel.Clip(why.Error(), 1000)
	if state != status.Connected {
		l.Secrets.setObstacle(notConnected + ": " + reason)
	}
	next := status.Controller{Condition: l.reported.Become(state, why.Code, reason, l.Now()), Address: address, Node: l.name}
	if next != l.reported {
		l.reported = next
		l.Report(next)
	}
}
