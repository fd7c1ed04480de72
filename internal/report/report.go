// Package report owns telling others how the boot goes: Coder's startup log, and the
// webhooks of cloud-config's reporting key. It only watches the status, so it can
// neither delay nor fail a boot.
package report

import (
	"cmp"
	"context"
	"net"
	"os"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/host/fetch"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Options is what a Reporter needs.
type Options struct {
	Config *userdata.Config
	// Watch returns the status, and a channel that is closed when it has changed.
	Watch func() (status.Status, <-chan struct{})
	// Warn is told of a destination that does not take its reports.
	Warn func(status.Warning)

	// dial stands in for the network in tests.
	dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Reporter sends the changes of a node's status to every destination.
type Reporter struct {
	config  *userdata.Config
	watch   func() (status.Status, <-chan struct{})
	last    status.Status
	outputs []output
	client  *fetch.Client
}

type output struct {
	format format
	queue  *queue
}

// A format decides which events a destination is sent.
type format interface {
	// events is also called with no change, as time passes.
	events(before, after status.Status, now time.Time) []event
}

type level string

// Levels are named as Coder's are.
const (
	levelInfo  level = "info"
	levelWarn  level = "warn"
	levelError level = "error"
)

type event struct {
	at    time.Time
	level level
	text  string

	// The rest is for webhooks.
	name             string
	node, instanceID string
	finish           bool
	duration         time.Duration
}

// New returns nil if the configuration names no destination. Steps that have ended
// by now are not reported, so a restart of the agent does not repeat them.
func New(options Options) *Reporter {
	r := &Reporter{config: options.Config, watch: options.Watch, client: newClient(options)}
	add := func(name string, f format, to destination) {
		r.outputs = append(r.outputs, output{f, newQueue(name, to, options.Warn)})
	}
	if settings := options.Config.Landfall.Coder; settings.URL != "" {
		add("Coder's log", &coderFormat{logTail: settings.LogTail}, &coder{settings: settings, http: r.client})
	}
	for _, settings := range options.Config.Reporting {
		if settings.Endpoint != "" {
			add("the webhook "+settings.Name, new(webhookFormat), &webhook{settings: settings, http: r.client})
		}
	}
	if len(r.outputs) == 0 {
		return nil
	}
	current, _ := options.Watch()
	for _, step := range current.Steps {
		if succeeded(step) {
			r.last.Steps = append(r.last.Steps, step)
		}
	}
	return r
}

// Run reports until ctx ends, and then gives what is left flushTimeout to go out.
func (r *Reporter) Run(ctx context.Context) {
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer r.client.Close()
	var senders sync.WaitGroup
	for _, out := range r.outputs {
		senders.Go(func() { out.queue.deliver(sending, ctx) })
	}

	for ctx.Err() == nil {
		changed := r.observe()
		var reminder <-chan time.Time
		if !r.last.State.Settled() {
			reminder = time.After(firstReminder / 4)
		}
		select {
		case <-changed:
		case <-reminder:
		case <-ctx.Done():
		}
	}

	r.observe()
	for _, out := range r.outputs {
		close(out.queue.events)
	}
	defer time.AfterFunc(flushTimeout, stop).Stop()
	senders.Wait()
}

func (r *Reporter) observe() (changed <-chan struct{}) {
	current, changed := r.watch()
	now := time.Now()
	hostname, _ := os.Hostname() // the instance id names the node too
	for _, out := range r.outputs {
		for _, e := range out.format.events(r.last, current, now) {
			e.at, e.text = now, status.Printable(redact(e.text, r.config))
			e.node, e.instanceID = cmp.Or(current.Controller.Node, hostname), current.InstanceID
			out.queue.add(e)
		}
	}
	r.last = current
	return changed
}
