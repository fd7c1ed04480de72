package check

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/landfall-agent/landfall/systemd"
)

// service runs for lasts at a time, or for good if that is 0.
type service struct {
	started  time.Time
	lasts    time.Duration
	restarts bool
	sub      string
}

func (s service) Unit(context.Context, string) (systemd.UnitState, error) {
	if s.lasts > 0 && !s.restarts && time.Since(s.started) >= s.lasts {
		return systemd.UnitState{Load: "loaded", Active: "inactive", Sub: "dead"}, nil
	}
	return systemd.UnitState{Load: "loaded", Active: "active", Sub: s.sub}, nil
}

func (s service) ServiceRun(context.Context, string) (systemd.ServiceRun, error) {
	age := time.Since(s.started)
	if !s.restarts {
		return systemd.ServiceRun{Up: age}, nil
	}
	return systemd.ServiceRun{Up: age % s.lasts, Restarts: int(age / s.lasts)}, nil
}

func TestAServiceMustStayUp(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		service
		age, timeout, takes time.Duration
		want                string
	}{
		"long up":         {age: time.Minute, want: "<nil>"},
		"just started":    {age: 400 * ms, takes: 600 * ms, want: "<nil>"},
		"a short timeout": {timeout: 100 * ms, want: "has not yet stayed up for 1s"},
		"done for good":   {service: service{sub: "exited"}, want: "<nil>"},
		"exits":           {service: service{lasts: 300 * ms}, takes: time.Second, want: "is inactive (dead)"},
		"crashes at once": {service: service{lasts: 300 * ms, restarts: true}, takes: time.Second, want: "restarted (3 in all)"},
		"crashes slowly":  {service: service{lasts: 20 * time.Second, restarts: true}, age: 2019 * time.Second, want: "stayed up for 30s"},
		"crashed once":    {service: service{lasts: time.Hour, restarts: true}, age: time.Hour + 2*time.Second, want: "<nil>"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(test.timeout, defaultTimeout))
			defer cancel()
			began := time.Now()
			test.started = began.Add(-test.age)
			if got := fmt.Sprint(active(ctx, test.service, "editor.service")); !strings.Contains(got, test.want) || time.Since(began) != test.takes {
				t.Errorf("%s: %s after %s, want %s after %s", name, got, time.Since(began), test.want, test.takes)
			}
		})
	}
}
