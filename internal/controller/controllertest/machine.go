package controllertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink/uplinktest"
)

// Machine is a real uplink in front of a stand-in node, which begins ready.
type Machine struct {
	*uplinktest.Node
	// Options may be changed while the machine is stopped.
	Options uplink.Options
	// Stop ends the uplink, as a restart of the agent does.
	Stop func()
	// Connections counts the tunnels that it has had.
	Connections atomic.Int64

	t        testing.TB
	wake     chan struct{}
	stopping atomic.Bool
}

// Machine makes a machine that dials c, and leaves it off. options needs only a token.
func (c *Controller) Machine(options uplink.Options) *Machine {
	m := &Machine{t: c.t, wake: make(chan struct{}, 1)}
	options.InstanceID = cmp.Or(options.InstanceID, "i-"+rand.Text()[:8])
	options.StateDir = cmp.Or(options.StateDir, c.t.TempDir())
	if options.Addresses == nil {
		options.Addresses = []string{c.Address}
	}
	if options.Now == nil {
		options.Now = c.Clock.Now
	}
	options.Secrets = uplink.NewSecrets()
	m.Node = uplinktest.NewNode(options.InstanceID, status.Ready)
	options.Node, options.Wake, options.Stopping = m.Node, m.wake, m.stopping.Load
	options.Proxy = func(string) (*url.URL, error) { return nil, nil }
	options.Report = func(link status.Controller) {
		if link.State == status.Connected {
			m.Connections.Add(1)
		}
		m.Report(link)
	}
	m.Options = options
	return m
}

// Join boots a machine under a new token for a name, and waits until it is ready.
func (c *Controller) Join(name string, allow ...string) *Machine {
	c.t.Helper()
	m := c.Machine(uplink.Options{Token: c.NodeToken(name), Allow: allow}).Boot()
	m.AwaitConnected()
	c.AwaitState(name, status.Ready)
	return m
}

// Boot starts the uplink with a new boot ID, and returns m.
func (m *Machine) Boot() *Machine {
	m.Options.BootID = rand.Text()
	m.stopping.Store(false)
	m.Report(status.Controller{})
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	options := m.Options
	go func() { ended <- uplink.Run(ctx, options) }()
	m.Stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			m.t.Errorf("the uplink ended with: %v", err)
		}
	})
	m.t.Cleanup(m.Stop)
	return m
}

// Shutdown ends the uplink with a goodbye.
func (m *Machine) Shutdown() {
	m.stopping.Store(true)
	m.Stop()
}

// Wake tells the uplink that the network has changed.
func (m *Machine) Wake() { retry.Wake(m.wake) }

func (m *Machine) awaitLink(what string, done func(status.Controller) bool) status.Controller {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), Timeout)
	defer cancel()
	current, err := m.Await(ctx, func(s status.Status) bool { return done(s.Controller) })
	if err != nil {
		m.t.Fatalf("waiting for %s: %v", what, err)
	}
	return current.Controller
}

// AwaitConnected returns the link once it is up.
func (m *Machine) AwaitConnected() status.Controller {
	m.t.Helper()
	return m.awaitLink("a connection", func(link status.Controller) bool { return link.State == status.Connected })
}

// AwaitCode returns the link once it has a code.
func (m *Machine) AwaitCode(code string) status.Controller {
	m.t.Helper()
	return m.awaitLink("the code "+code, func(link status.Controller) bool { return link.Code == code })
}

// Ask begins to get a secret.
func (m *Machine) Ask(name string, forVolume bool) *uplinktest.Asking {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	asking := uplinktest.Ask(ctx, m.Options.Secrets, name, forVolume)
	m.t.Cleanup(func() {
		cancel()
		asking.Value()
	})
	return asking
}
