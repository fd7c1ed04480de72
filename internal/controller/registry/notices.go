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
func (r *Registry) notice(s *session) tunnel.Notice {
	ca, now := r.ca.Load(), r.now()
	r.mu.Lock()
	notice := tunnel.Notice{Controllers: r.announced, CA: ca.Newest()}
	s.told.controllers = r.announced
	due := s.told.needsCertificate(notice.CA, now)
	r.mu.Unlock()
	if !due {
		return notice
	}
	var err error
	if notice.Certificate, err = ca.IssueNode(s.grant, s.publicKey, now, r.options.CertificateLifetime); err != nil {
		r.log.Error("cannot issue a certificate", "node", s.grant.Node, "error", err)
		return notice
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s.told.renewAt, s.told.issuer = now.Add(r.options.CertificateLifetime/2), notice.CA
	return notice
}

// sendNotice never lets an older notice overtake a newer one.
func (r *Registry) sendNotice(s *session) error {
	s.noticing.Lock()
	defer s.noticing.Unlock()
	return s.control.Send(r.notice(s))
}

// sendNotices tells nodes what is new to them, if there may be anything. It leaves those
// beyond maxNotices to the next call.
func (r *Registry) sendNotices() {
	newestCA, now, left := r.ca.Load().Newest(), r.now(), maxNotices
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.noticesDue) {
		return
	}
	for _, s := range r.sessions {
		if !s.live || s.told.sending || !s.told.outdated(r.announced, newestCA, now) {
			continue
		}
		s.told.sending = r.spawn(func(context.Context) {
			_ = r.sendNotice(s) // a failure ends the tunnel, and the next Welcome says it
			r.mu.Lock()
			defer r.mu.Unlock()
			s.told.sending = false
		})
		if left--; left == 0 {
			return
		}
	}
	r.noticesDue = time.Now().Add(heartbeatsPerNoticeRound * r.options.Heartbeat)
}
