package provider

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// plannedWithin is how long the plan of a landfall_config waits for that of a
// landfall_ready, which never comes if the node has none or it is not targeted.
const plannedWithin = 3 * time.Second

// nodeRun is what the resources of one node tell each other during one plan, or one apply.
type nodeRun struct {
	nodePlanned atomic.Bool
	// keepsNullToken says that the plan keeps a landfall_node that was just imported without its secret.
	keepsNullToken atomic.Bool
	// readyPlanned is closed once readyGoes says whether the plan destroys the landfall_ready.
	readyPlanned chan struct{}
	readyGoes    bool
	planOnce     sync.Once

	// waited is the last wait of a landfall_ready that this run has created.
	waited atomic.Pointer[successor]
	// drainedSubject is that of the landfall_ready whose destruction drained the node.
	drainedSubject atomic.Pointer[string]
	// drainOver is set once a drain has ended, or has been excused.
	drainOver atomic.Bool
	// vacated is the ID of the token of the machine that a new landfall_node has dealt with.
	vacated atomic.Value

	// The mutex guards the rest, and keeps a drain apart from a change of the configuration.
	// Whoever holds it is bounded, and ends with the run.
	sync.Mutex
	configSet bool
	// teardown is the text of a destroyed landfall_config that a drain still needs.
	teardown string
}

func (c *controller) run(name string) *nodeRun {
	run, _ := c.runs.LoadOrStore(name, &nodeRun{readyPlanned: make(chan struct{})})
	return run.(*nodeRun)
}

func (r *nodeRun) planReady(goes bool) {
	r.planOnce.Do(func() {
		r.readyGoes = goes
		close(r.readyPlanned)
	})
}

// drainPlanned reports whether this plan is known to destroy the node's landfall_ready.
func (r *nodeRun) drainPlanned(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, plannedWithin)
	defer cancel()
	select {
	case <-r.readyPlanned:
		return r.readyGoes
	case <-ctx.Done():
		return false
	}
}
