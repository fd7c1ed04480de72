package controller_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
)

func TestWebhookHearsOfEachChangeOnce(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	taken, refused := make(chan registry.Alert, 100), make(chan registry.Alert, 1000)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var alert registry.Alert
		if err := json.NewDecoder(r.Body).Decode(&alert); err != nil {
			t.Error(err)
		}
		if down.Load() {
			http.Redirect(w, r, "/login", http.StatusFound)
			refused <- alert
		} else {
			taken <- alert
		}
	}))
	t.Cleanup(hook.Close)
	want := func(line string) registry.Alert {
		t.Helper()
		select {
		case alert := <-taken:
			if got := fmt.Sprintf("%s/%s %s>%s: %s", alert.Group, alert.Node, alert.Was, alert.State, alert.Reason); !strings.HasPrefix(got, line) {
				t.Fatalf("got %q, want %q", got, line)
			}
			return alert
		case <-time.After(controllertest.Timeout):
			t.Fatalf("there was no alert %q", line)
			return registry.Alert{}
		}
	}
	// Nodes have 15 s to find the other replica, which a slow machine needs.
	options := registry.Options{Webhook: hook.URL + "/hunter2", Upkeep: 500 * time.Millisecond}
	config := controller.Config{Database: postgres.New(t, postgres.Options{}).Database(), Options: options}
	a, b := controllertest.Start(t, config), controllertest.Start(t, config)
	members := a.Members("ci", 0, 5, a.Address, b.Address)

	members[0].Become(status.Degraded, "the home is gone")
	want("ci/ci-000 >degraded: the home is gone")
	down.Store(true)
	members[1].Become(status.Failed, "step tools failed")
	first := <-refused
	<-refused
	if !strings.Contains(a.Log.String(), "webhook") {
		a, b = b, a
	}
	a.Stop() // the one that sends
	down.Store(false)
	if again := want("ci/ci-001 >failed: step tools failed"); again.ID != first.ID {
		t.Errorf("its ID was %s, and then %s", first.ID, again.ID)
	}
	a.Restart()
	members[2].Stop()
	want("ci/ci-002 >lost")
	members[3].Shutdown()
	members[0].Become(status.Ready, "")
	want("ci/ci-000 degraded>ready")
	check(t, b.Forget(t.Context(), "ci-002", false))
	want("ci/ci-002 lost>forgotten")
	if wantText(t, a.Log.String(), "302 Found"); strings.Contains(a.Log.String(), "hunter2") {
		t.Error("the log has the webhook's URL")
	}
}

func TestMetricsAndRulesPassPromtool(t *testing.T) {
	promtool := need.Program(t, "promtool")
	c := start(t)
	members := c.Members("ci", 0, 2)
	for _, state := range []status.State{status.Ready, status.Degraded} {
		members[0].Change(func(s *status.Status) { s.State, s.AgentVersion, s.ReadyAfterMS = state, "1.2.3", 12500 })
		c.Await("ci-000", "to report", func(node registry.Detail) bool { return node.State == state && node.ReadyAfterMS > 0 })
	}
	setForGroup(t, c, "broken", false)
	awaitRollout(t, c, registry.RolloutHalted)
	metrics := operator(t, c).want(200, "GET /metrics", "")
	wantText(t, metrics, `landfall_nodes{group="ci",state="degraded"} 1`, `landfall_agents{group="ci",version="1.2.3"} 1`,
		`landfall_time_to_ready_seconds_sum{group="ci"} 12.5`, `landfall_time_to_ready_seconds_count{group="ci"} 1`)

	const rules = "../../packaging/prometheus/landfall.rules.yml"
	text, err := os.ReadFile(rules)
	check(t, err)
	for _, name := range regexp.MustCompile(`landfall_\w+`).FindAllString(string(text), -1) {
		if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(metrics) {
			t.Errorf("the rules use %s, which is not served", name)
		}
	}
	for _, line := range []string{"check rules " + rules, "test rules testdata/rules_test.yml", "check metrics"} {
		cmd := exec.CommandContext(t.Context(), promtool, strings.Fields(line)...)
		cmd.Stdin = strings.NewReader(metrics)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", line, err, out)
		}
	}
}

func TestLongOutageNeitherAlertsNorHurriesARollout(t *testing.T) {
	t.Parallel()
	bodies := make(chan string, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	t.Cleanup(hook.Close)
	c := controllertest.Start(t, controller.Config{Options: registry.Options{Webhook: hook.URL, Upkeep: 500 * time.Millisecond}})
	members := c.Members("ci", 0, 3)
	c.Stop()
	for _, m := range members {
		m.Stop()
	}
	c.Clock.Advance(10 * time.Minute)
	c.Restart()
	if config := setForGroup(t, c, "broken", false); config.State != registry.RolloutRolling {
		t.Errorf("with no member back yet it is %s", config.State)
	}
	time.Sleep(2 * c.Config.Upkeep) // in which the controller has looked at them all as lost
	for _, m := range members {
		m.Options.Addresses = []string{c.Address}
		m.Boot()
	}
	awaitRollout(t, c, registry.RolloutHalted)
	if wantText(t, <-bodies, `"state":"failed"`); len(givenTo(members, "broken")) != 1 {
		t.Errorf("it reached %s", givenTo(members, "broken"))
	}
}
