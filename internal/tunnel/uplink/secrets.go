package uplink

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"sync"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	notConnected   = "no controller is connected"
	awaitingAnswer = "the controller has yet to answer"
)

// Secrets gets values from a controller, through whichever uplink has it in its Options at
// the time. It keeps no value: each Get asks afresh.
type Secrets struct {
	// wanted tells the session that wants has changed.
	wanted chan struct{}

	mu    sync.Mutex
	wants map[tunnel.SecretRequest]*want
	// obstacle is why nothing can be asked, and is empty while something can.
	obstacle string
	// news is closed, and replaced, when a waiter may have something to learn.
	news chan struct{}
}

// want is a request that calls of Get are waiting for.
type want struct {
	waiters   int
	refusal   string
	value     []byte
	delivered bool
}

// NewSecrets returns a Secrets that no uplink serves yet.
func NewSecrets() *Secrets {
	return &Secrets{wanted: make(chan struct{}, 1), wants: map[tunnel.SecretRequest]*want{}, obstacle: notConnected, news: make(chan struct{})}
}

// Get waits until a controller delivers a secret, and fails only when ctx ends. Meanwhile it
// calls waiting, which may be nil, each time that the reason for the wait changes. With
// forVolume the controller notes, before it sends the value, that a volume depends on it.
func (s *Secrets) Get(ctx context.Context, name string, forVolume bool, waiting func(reason string)) ([]byte, error) {
	request := tunnel.SecretRequest{Name: name, ForVolume: forVolume}
	w := s.join(request)
	defer s.leave(request, w)
	for told := ""; ; {
		s.mu.Lock()
		now, news, reason := *w, s.news, cmp.Or(s.obstacle, w.refusal, awaitingAnswer)
		s.mu.Unlock()
		if now.delivered {
			return bytes.Clone(now.value), nil
		}
		if reason != told && waiting != nil {
			told = reason
			waiting(reason)
		}
		select {
		case <-news:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Secrets) join(request tunnel.SecretRequest) *want {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wants[request] == nil {
		s.wants[request] = &want{}
		retry.Wake(s.wanted)
	}
	s.wants[request].waiters++
	return s.wants[request]
}

func (s *Secrets) leave(request tunnel.SecretRequest, w *want) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.waiters--; w.waiters == 0 && s.wants[request] == w {
		delete(s.wants, request)
		retry.Wake(s.wanted)
	}
}

// change edits what waiters see.
func (s *Secrets) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	close(s.news)
	s.news = make(chan struct{})
}

func (s *Secrets) setObstacle(obstacle string) {
	s.change(func() {
		s.obstacle = obstacle
		for _, w := range s.wants {
			w.refusal = "" // of an earlier tunnel
		}
	})
}

func (s *Secrets) take(answer tunnel.SecretAnswer) {
	s.change(func() {
		switch w := s.wants[answer.SecretRequest]; {
		case w == nil:
		case answer.Problem != nil:
			w.refusal = tunnel.Clip(answer.Problem.Error(), 1000)
		default:
			w.value, w.delivered = answer.Value, true
			delete(s.wants, answer.SecretRequest)
		}
	})
}

// openSecrets lets waiters know whether this tunnel's controller can serve them.
func (s *session) openSecrets() {
	if !s.welcome.Secrets {
		s.Secrets.setObstacle("the controller " + s.Name + " is of a release that keeps no secrets; upgrade landfall-controller")
		return
	}
	s.Secrets.setObstacle("")
	s.askForSecrets()
}

// askForSecrets brings the controller's list of this tunnel's requests up to date.
func (s *session) askForSecrets() {
	s.Secrets.mu.Lock()
	wants := maps.Clone(s.Secrets.wants)
	s.Secrets.mu.Unlock()
	// A send that fails ends the tunnel, and the next one asks again.
	for request := range s.asked {
		if wants[request] == nil {
			_ = s.control.Send(tunnel.Report{Withdraw: &request})
		}
	}
	for request, w := range wants {
		if s.asked[request] != w {
			_ = s.control.Send(tunnel.Report{Want: &request})
		}
	}
	s.asked = wants
}
