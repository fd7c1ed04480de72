package agent

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/report"
	"github.com/landfall-agent/landfall/internal/secrets"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/coder"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/systemd"
)

const lateToken = "waiting for secret token from the controller: no controller is connected"

// serveSecrets gives the world a controller, which is away while "controller" is held. Each
// step of users notes its variables.
func (w *world) serveSecrets(value *string, users ...string) {
	w.alter = func(s *setup) {
		s.secrets = secrets.Supply{Seen: new(secrets.Seen), Remote: func(ctx context.Context, _ string, _ bool, waiting func(string)) ([]byte, error) {
			if w.isHeld("controller") {
				waiting("no controller is connected")
			}
			err := w.pass(ctx, "controller")
			return see(w, func() []byte { return []byte(*value) }), err
		}}
		s.runner.NoUnits = true
		s.work = func(planned modules.Step) bootstrap.Step {
			step := w.work(planned)
			if run := step.Run; slices.Contains(users, step.Name) {
				step.Run = func(ctx context.Context, task *bootstrap.Task) error {
					if err := task.Exec(ctx, bootstrap.Command{Script: `echo "got $T ${#T}"; test "$T" != stale`}); err != nil {
						return err
					}
					return run(ctx, task)
				}
			}
			return step
		}
	}
}

func (w *world) wantLog(step, want string) {
	w.t.Helper()
	if got, err := w.ask(request{Op: opLogs, Name: step}); err != nil || !strings.Contains(got, want) {
		w.t.Fatalf("the log of %s is %q (%v), want %q", step, got, err, want)
	}
}

func TestALateSecretHoldsBackOnlyWhatNeedsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serveSecrets(new("sesame\r\n"), "login")
		w.addSteps("name: login, after: [], lock: net, secrets: {T: token}", "name: other, after: [packages], lock: net")
		w.hold("controller")
		w.start()
		began := stepOf(w.want(Starting, "secret_waiting", lateToken), "login").Since
		w.wantStep("login", Pending, lateToken)
		w.wantStep("other", Done, "")
		time.Sleep(time.Hour)
		if since := stepOf(w.want(Failed, "deadline_passed", lateToken), "login").Since; !since.Equal(began) {
			t.Errorf("the wait began at %s, and then at %s", began, since)
		}
		w.let("controller")
		chain := w.want(Ready, "").Chain
		if link := find(chain, func(l *Link) bool { return l.Kind == "secret" }); link == nil || link.Name != "token" || link.DurationMS < time.Hour.Milliseconds() {
			t.Errorf("the chain is %+v", chain)
		}
		w.wantLog("login", "got [redacted] 6\n")

		w.hold("controller")
		w.reboot()
		w.want(Ready, "")
		w.wantEvents([]string{"controller"}, "controller")
	})
}

func TestASecretIsAskedForInItsStepsTurnAndAfreshForARetry(t *testing.T) {
	inWorld(t, func(w *world) {
		value := "stale"
		w.serveSecrets(&value, "login")
		w.addSteps("name: login, secrets: {T: token, U: token}")
		w.hold("tools")
		w.start()
		w.wantEvents([]string{"controller"})
		w.let("tools")
		if tail := stepOf(w.want(Failed, "step_failed"), "login").LogTail; !slices.Equal(tail, []string{"got [redacted] 5"}) {
			t.Errorf("the status shows %q", tail)
		}
		w.do(func() { value = "new" })
		w.must(request{Op: opRetry, Name: "login"})
		w.want(Ready, "")
		w.wantEvents([]string{"controller"}, "controller", "controller")
	})
}

func TestAValueReachesNeitherCoderNorAWebhook(t *testing.T) {
	const value = "stale" // which the step prints, and fails on
	var failed Status
	inWorld(t, func(w *world) {
		w.serveSecrets(new(value), "login")
		w.addSteps("name: login, secrets: {T: token}")
		w.start()
		failed = w.want(Failed, "step_failed")
	})

	var mu sync.Mutex
	var events strings.Builder
	workspace, routes := new(coder.Server), http.NewServeMux()
	workspace.EndBuild()
	routes.Handle("/", workspace)
	routes.HandleFunc("/hook", func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_, _ = io.Copy(&events, r.Body)
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	config, findings := userdata.Load(t.Context(), userdata.Input{UserData: fmt.Appendf(nil, `#cloud-config
reporting: {hook: {type: webhook, endpoint: "%s/hook"}}
landfall: {coder: {url: %[1]q, token: %s, log_tail: true}}
`, server.URL, coder.Token)})
	if findings.HasErrors() {
		t.Fatal(findings)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		report.New(report.Options{
			Config: config, Watch: func() (Status, <-chan struct{}) { return failed, nil }, Warn: func(w status.Warning) { t.Error(w) },
		}).Run(ctx)
	})
	cancel() // and what is queued still goes out
	running.Wait()

	mu.Lock()
	defer mu.Unlock()
	for want, sent := range map[string]string{"| got [redacted] 5": workspace.Log(), "login": events.String()} {
		if !strings.Contains(sent, want) || strings.Contains(sent, value) {
			t.Errorf("want %q and not the value in:\n%s", want, sent)
		}
	}
}

func TestTheWaitForASecretEndsWithASkipADrainOrANewConfiguration(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serveSecrets(new("sesame"))
		w.addSteps("name: login, secrets: {T: token}")
		w.hold("controller")
		w.start()
		w.must(drain)
		w.want(Drained, "drained")
		w.wantStep("login", Pending, "")
		w.must(resume)
		w.want(Starting, "secret_waiting", lateToken)
		w.must(request{Op: opSkip, Name: "login"})
		w.want(Ready, "")
		w.wantStep("login", Skipped, skippedByHand)

		w.configure("landfall: {steps: [{name: given, run: a, secrets: {T: token}}]}")
		w.want(Starting, "secret_waiting", lateToken)
		w.configure("landfall: {secrets: [{name: own, file: /no/such/file}], steps: [{name: given, run: a, secrets: {T: own}}]}")
		w.want(Starting, "secret_waiting", "waiting for secret own from /no/such/file: the file does not exist yet")
		w.configure("")
		w.let("controller")
		w.want(Ready, "")
		w.wantEvents([]string{"controller"})
	})
}

func TestACheckKeepsItsSecretUntilItFails(t *testing.T) {
	inWorld(t, func(w *world) {
		value := "old"
		w.serveSecrets(&value)
		w.edit(`tcp: "a:1"`, "run: a, secrets: {T: token}")
		w.hold("controller")
		w.start()
		if line := w.want(Starting, "secret_waiting", lateToken).Checks[0]; line.Reason != lateToken {
			t.Errorf("the check is %+v", line)
		}
		w.let("controller")
		time.Sleep(time.Hour)
		w.want(Ready, "")
		w.wantEvents([]string{"controller"}, "controller")
		w.do(func() { value, w.held["editor with T=old"] = "new", true })
		w.settle()
		w.want(Ready, "")
		w.wantEvents([]string{"controller"}, "controller", "controller")
	})
}

func TestTeardownGivesUpOnASecretAndSaysWhy(t *testing.T) {
	inWorld(t, func(w *world) {
		w.serveSecrets(new("sesame"), "teardown/save")
		w.edit("{name: save, run: a}", "{name: save, run: a, secrets: {T: token}}, {name: sync, run: a}")
		w.hold("controller")
		w.start()
		w.want(Ready, "")
		w.refused(request{Op: opDrain, Timeout: 10 * time.Second}, "gave up "+lateToken+"; nothing was unmounted")
		w.wantEvents([]string{"teardown/save", "teardown/sync"}, "teardown/sync")
		w.let("controller")
		w.must(drain)
		w.wantLog("teardown/save", "got [redacted] 6\n")

		w.must(resume)
		w.hold("controller")
		w.do(func() { w.jobs = []systemd.Job{{Unit: "shutdown.target"}} })
		began := time.Now()
		w.refused(request{Op: opShutdown, Timeout: 5 * time.Minute}, "gave up "+lateToken)
		if took := time.Since(began); took != teardownSecretWait {
			t.Errorf("the shutdown was held for %s", took)
		}
	})
}
