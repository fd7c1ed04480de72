package registry

import (
	"context"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// maxNotices is how many nodes one upkeep tells, since news for one is often news for all.
	maxNotices = 500
	// heartbeatsPerNoticeRound spaces the looks for certificates that are due.
	heartbeatsPerNoticeRound = 12
)

// told is what a node has from its notices.
type told struct {
	controllers []string
	// issuer is the CA of the node's certificate.
	issuer  string
	renewAt time.Time
	// sending is set while a notice that the node did not ask for is on its way.
	sending bool
}

func (t told) needsCertificate(newestCA string, now time.Time) bool {
	return t.issuer != newestCA || now.After(t.renewAt)
}

func (t told) outdated(controllers []string, newestCA string, now time.Time) bool {
	return t.needsCertificate(newestCA, now) || !slices.Equal(t.controllers, controllers)
}

// notice gives the replicas' addresses, the newest CA, and a new certificate if one is due.
func (t *Tunnels) notice(s *session) tunnel.Notice {
	ca, now := t.ca.Load(), t.now()
	t.mu.Lock()
	notice := tunnel.Notice{Controllers: t.announced, CA: ca.Newest()}
	s.told.controllers = t.announced
	due := s.told.needsCertificate(notice.CA, now)
	t.mu.Unlock()
	if !due {
		return notice
	}
	var err error
	if notice.Certificate, err = ca.IssueNode(s.grant, s.publicKey, now, t.options.CertificateLifetime); err != nil {
		t.log.Error("cannot issue a certificate", "node", s.grant.Node, "error", err)
		return notice
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s.told.renewAt, s.told.issuer = now.Add(t.options.CertificateLifetime/2), notice.CA
	return notice
}

// sendNotice never lets an older notice overtake a newer one.
func (t *Tunnels) sendNotice(s *session) error {
	s.noticing.Lock()
	defer s.noticing.Unlock()
	return s.control.Send(t.notice(s))
}

// announce has the next sendNotices tell the nodes which replicas are alive, if that is news.
func (t *Tunnels) announce(addresses []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Equal(t.announced, addresses) {
		t.announced, t.noticesDue = addresses, time.Time{}
	}
}

// announceCA tells the nodes of a new CA at once.
func (t *Tunnels) announceCA() {
	t.mu.Lock()
	t.noticesDue = time.Time{}
	t.mu.Unlock()
	t.sendNotices()
}

// sendNotices tells nodes what is new to them, if there may be anything. It leaves those
// beyond maxNotices to the next call.
func (t *Tunnels) sendNotices() {
	newestCA, now, left := t.ca.Load().Newest(), t.now(), maxNotices
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.noticesDue) {
		return
	}
	for _, s := range t.sessions {
		if !s.live || s.told.sending || !s.told.outdated(t.announced, newestCA, now) {
			continue
		}
		s.told.sending = t.spawn(func(context.Context) {
			_ = t.sendNotice(s) // a failure ends the tunnel, and the next Welcome says it
			t.mu.Lock()
			defer t.mu.Unlock()
			s.told.sending = false
		})
		if left--; left == 0 {
			return
		}
	}
	t.noticesDue = time.Now().Add(heartbeatsPerNoticeRound * t.options.Heartbeat)
}
