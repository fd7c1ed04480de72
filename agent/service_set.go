package agent

import (
	"context"
	"reflect"
	"slices"
	"sync"
)

// service is work that runs beside the boot, such as the tunnel.
type service struct {
	name string
	// settings is all that it depends on. A new configuration leaves it running unless that differs.
	settings any
	run      func(context.Context)
	// prepare, if set, is called before run, and before the first boot begins.
	prepare func()
}

// always is the settings of a service that every new configuration starts afresh: no
// function equals another.
func always() {}

// serviceSet keeps the services of the setup in force running. It has one user at a time.
type serviceSet struct {
	life    context.Context
	tasks   *sync.WaitGroup
	running []runningService
}

type runningService struct {
	service
	stop  context.CancelFunc
	ended <-chan struct{}
}

func (s *serviceSet) replace(wanted []service) {
	var kept []runningService
	for _, r := range s.running {
		if slices.ContainsFunc(wanted, func(w service) bool { return w.name == r.name && reflect.DeepEqual(w.settings, r.settings) }) {
			kept = append(kept, r)
		} else {
			r.stop()
		}
	}
	for _, w := range wanted {
		named := func(r *runningService) bool { return r.name == w.name }
		if find(kept, named) != nil {
			continue
		}
		if w.prepare != nil {
			w.prepare()
		}
		ctx, stop := context.WithCancel(s.life)
		previous, ended := find(s.running, named), make(chan struct{})
		kept = append(kept, runningService{w, stop, ended})
		s.tasks.Go(func() {
			defer close(ended)
			if previous != nil {
				<-previous.ended // it has been stopped
			}
			w.run(ctx)
		})
	}
	s.running = kept
}
