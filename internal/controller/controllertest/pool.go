package controllertest

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

// Member is a machine of a group. It fails on a configuration that has the word "broken",
// and is ready on any other.
type Member struct {
	*Machine
	Name string

	mu    sync.Mutex
	given []string
}

// Given returns the configurations that the member has been sent, oldest first.
func (m *Member) Given() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return append([]string{}, m.given...)
}

// Members boots machines of a group, whose instances are numbered from first, and waits
// until the controller has settled on a state for each. They allow everything.
func (c *Controller) Members(group string, first, count int, addresses ...string) []*Member {
	c.t.Helper()
	token := c.Token(api.TokenRequest{Kind: "group", Name: group}).Token
	members := make([]*Member, count)
	for i := range members {
		instance := fmt.Sprintf("%03d", first+i)
		m := &Member{Name: group + "-" + instance}
		m.Machine = c.Machine(uplink.Options{Token: token, InstanceID: instance, Allow: tunnel.AllowWords(), Addresses: addresses})
		m.BeforeConfigure = func(text []byte) error {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.given = append(m.given, string(text))
			if strings.Contains(string(text), "broken") {
				// With the digest, since a failure that answers for the earlier text is not this one's.
				m.Change(func(s *status.Status) {
					s.State, s.Reason, s.ConfigDigest = status.Failed, "step broken failed", fmt.Sprintf("%x", sha256.Sum256(text))
				})
			} else {
				m.Become(status.Ready, "")
			}
			return nil
		}
		members[i] = m
		m.Boot()
	}
	for _, m := range members {
		c.Await(m.Name, "to settle", func(node registry.Detail) bool { return node.State.Settled() })
	}
	return members
}
