package api

import (
	"net/http"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// CodeTimedOut is the code of the problem of a node that did not finish in time.
const CodeTimedOut = registry.CodeTimedOut

const (
	// DefaultDrainTimeout is what a drain gets unless it is told otherwise.
	DefaultDrainTimeout = 2 * time.Minute
	// DrainGrace is how long past its timeout a drain may take to end.
	DrainGrace = registry.DrainGrace

	respondAsync  = "respond-async"
	repairTimeout = 30 * time.Second
)

type drainRequest struct {
	Timeout string `json:"timeout,omitempty"`
	Force   bool   `json:"force,omitempty"`
}

type stepRequest struct {
	Step string `json:"step"`
}

func (c call) perform(request tunnel.Request) error {
	request.Who = c.who
	return c.done(c.registry.Relay.Perform(c.Context(), c.PathValue("name"), request, repairTimeout))
}

func drainNode(c call) error {
	var body drainRequest
	if err := c.decode(&body); err != nil {
		return err
	}
	timeout, err := parseDuration("timeout", body.Timeout, DefaultDrainTimeout)
	if err != nil {
		return err
	}
	drain, err := c.registry.Relay.StartDrain(c.Context(), c.who, c.PathValue("name"), timeout, body.Force)
	if err == nil && strings.Contains(c.Request.Header.Get("Prefer"), respondAsync) {
		return c.reply(http.StatusAccepted, drain)
	}
	for err == nil && drain.State == status.Running {
		drain, err = c.registry.Relay.AwaitDrain(c.Context(), c.PathValue("name"), defaultWait)
	}
	if err == nil && drain.Problem != nil {
		return drain.Problem
	}
	return c.done(err)
}

func getDrain(c call) error {
	timeout, err := parseDuration("timeout", c.URL.Query().Get("timeout"), 0)
	if err != nil {
		return err
	}
	return c.answer(c.registry.Relay.AwaitDrain(c.Context(), c.PathValue("name"), timeout))
}

func resumeNode(c call) error { return c.perform(tunnel.Request{Op: tunnel.OpResume}) }

func repairStep(op string) func(call) error {
	return func(c call) error {
		var body stepRequest
		if err := c.decode(&body); err != nil {
			return err
		}
		if body.Step == "" {
			return tunnel.Problemf(tunnel.CodeInvalid, "step is missing")
		}
		return c.perform(tunnel.Request{Op: op, Step: body.Step})
	}
}

func getLogs(c call) error {
	follow, err := c.flag("follow")
	if err != nil {
		return err
	}
	conn, err := c.open(tunnel.Request{Op: tunnel.OpLogs, Step: c.URL.Query().Get("step"), Follow: follow})
	if err != nil {
		return err
	}
	c.ResponseWriter.Header().Set("Content-Type", "text/plain; charset=utf-8")
	c.ResponseWriter.Header().Set("X-Accel-Buffering", "no") // or nginx holds back a log that is followed
	body := &flushingWriter{to: c.ResponseWriter}
	if err = registry.Collect(c.Context(), conn, body); err != nil && body.begun {
		// The status has gone out, so only a broken response can say that the log is cut short.
		panic(http.ErrAbortHandler)
	}
	return err
}

type flushingWriter struct {
	to    http.ResponseWriter
	begun bool
}

func (w *flushingWriter) Write(data []byte) (int, error) {
	w.begun = true
	n, err := w.to.Write(data)
	if err == nil {
		err = http.NewResponseController(w.to).Flush()
	}
	return n, err
}
