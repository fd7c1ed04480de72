package ssh

import (
	"context"
	"sync/atomic"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
)

// RSASearch finds an RSA host key while the boot waits for other things. The key stays
// in memory until a step takes it.
type RSASearch struct {
	machine *module.Machine
	// spent is set once the search has begun, or is not to.
	spent atomic.Bool
	ended chan struct{}
	key   atomic.Pointer[module.KeyPair]

	unwanted context.Context
	cancel   context.CancelFunc
}

// NewRSASearch must be called before the boot is recorded. Its search does nothing on
// a disk that has been provisioned: a clone's step finds a key for itself.
func NewRSASearch(m *module.Machine) *RSASearch {
	s := &RSASearch{machine: m, ended: make(chan struct{})}
	s.unwanted, s.cancel = context.WithCancel(context.Background())
	provisioned := m.Exists("/var/lib/cloud/data/instance-id") || m.Exists(host.JournalDir) && hasHostKey(m, "rsa")
	if provisioned || !m.Exists("/etc/ssh") {
		s.Cancel()
	}
	return s
}

// Search returns when the key is found or is not wanted, or when ctx ends. A failure
// is left to the step, which tries again and reports it.
func (s *RSASearch) Search(ctx context.Context) {
	if s.spent.Swap(true) {
		return
	}
	defer close(s.ended)
	if s.unwanted.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.unwanted, cancel)()
	// The host has no name for a comment yet, and its root may be read-only.
	tool := host.Tool{Argv: []string{"ssh-keygen", "-t", "rsa", "-C", ""}, Background: true}
	if key, err := keygen(ctx, s.machine, tool, "/run/.landfall-new-rsa"); err == nil {
		s.key.Store(&key)
	}
}

// Consider ends the search if the configuration has no use for its key.
func (s *RSASearch) Consider(p *module.Planner) {
	// A seed is there to go into the host keys.
	seeded := p.RandomSeed != nil && (p.RandomSeed.Data != "" || len(p.RandomSeed.Command) > 0)
	if !wantsRSA(p) || p.Omitted["ssh"] || seeded || !p.SSHDeleteKeys && hasHostKey(s.machine, "rsa") {
		s.Cancel()
	}
}

// Cancel ends the search, and gives up its key.
func (s *RSASearch) Cancel() { s.cancel() }

// Take waits for a search that has begun, and gives its key to one caller.
func (s *RSASearch) Take(ctx context.Context) (key module.KeyPair, found bool) {
	if !s.spent.Swap(true) {
		close(s.ended)
	}
	select {
	case <-s.ended:
	case <-ctx.Done():
	}
	if taken := s.key.Swap(nil); taken != nil && s.unwanted.Err() == nil {
		return *taken, true
	}
	return module.KeyPair{}, false
}
