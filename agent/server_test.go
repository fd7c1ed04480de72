package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/landfall-agent/landfall/internal/status"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// served returns a client of a daemon that does nothing but answer, and takes its
// callers for root or not as it is told.
func served(t *testing.T, privileged bool) (d *api, client *Client, stop func()) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := listen(path)
	if err != nil {
		t.Fatal(err)
	}
	d = &api{tracker: newTracker()}
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() {
		serve(ctx, listener, func(ctx context.Context, asked request, _ bool, send func(reply) error) error {
			return d.handle(ctx, asked, privileged, send)
		})
	})
	t.Cleanup(serving.Wait)
	return d, NewClient(path), cancel
}

func TestOnlyRootActsOrSeesLogs(t *testing.T) {
	for _, privileged := range []bool{true, false} {
		d, client, _ := served(t, privileged)
		d.update(func(f *facts) {
			*f = *allDone(t)
			f.named("tools").step.tail, f.named("check/editor").check.LogTail = []string{"secret"}, []string{"secret"}
		})
		current, err := client.Status(t.Context())
		if err != nil || (len(stepOf(current, "tools").LogTail) > 0) != privileged || (len(current.Checks[0].LogTail) > 0) != privileged {
			t.Errorf("privileged %v: status = %+v, %v", privileged, current, err)
		}
	}
	_, client, _ := served(t, false)
	for _, op := range []string{opPing, opLogs, opRetry, opSkip, opApply, opDrain, opResume, opHold, opShutdown} {
		if err := client.call(t.Context(), request{Op: op}, nil); err == nil || !strings.Contains(err.Error(), "only root") {
			t.Errorf("%s: %v", op, err)
		}
	}
}

func TestWatchSeesChangesAndTheDaemonsEnd(t *testing.T) {
	d, client, stop := served(t, false)
	var states []status.State
	err := client.Watch(t.Context(), func(current Status) bool {
		if states = append(states, current.State); len(states) == 1 {
			d.update(func(f *facts) { *f = *allDone(t) })
		} else {
			stop()
		}
		return true
	})
	if fmt.Sprint(states) != "[starting ready]" || !errors.Is(err, ErrNotRunning) {
		t.Errorf("saw %v, then %v", states, err)
	}
}

func TestStatusHasEveryPromisedField(t *testing.T) {
	current, _ := newTracker().Watch()
	text, err := json.Marshal(current)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"version":1`, `"state":"starting"`, `"since":"`, `"code":"`, `"reason":"`, `"platform":""`, `"instance_id":""`,
		`"volumes":[]`, `"steps":[]`, `"checks":[]`, `"warnings":[]`, `"controller":{"state":"none"`, `"address":""`,
	} {
		if !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s", text, want)
		}
	}
}
