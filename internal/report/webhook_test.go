package report

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const hookConfig = "reporting: {hook: {type: webhook, endpoint: 'http://hook.test/events?key=secret', retries: 1}}\n"

// receiver notes each event as "TYPE NAME RESULT", and answers 500 to those that it rejects.
type receiver struct {
	t       *testing.T
	rejects string

	mu     sync.Mutex
	events []string
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var e map[string]any
	if err := json.NewDecoder(request.Body).Decode(&e); err != nil {
		r.t.Error(err)
	}
	_, hasDuration := e["duration"].(float64)
	if at, _ := e["timestamp"].(float64); e["origin"] != "cloudinit" || at < 9e8 || e["description"] == "" || hasDuration != (e["event_type"] == "finish") {
		r.t.Errorf("a malformed event: %v", e)
	}
	line := strings.TrimSuffix(fmt.Sprint(e["event_type"], " ", e["name"], " ", e["result"]), " <nil>")
	if line == r.rejects {
		w.WriteHeader(http.StatusInternalServerError)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, line)
}

func (r *receiver) want(lines string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if diff := cmp.Diff(strings.Split(lines, "\n"), r.events); diff != "" {
		r.t.Error(diff)
	}
}

func TestWebhookEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hook := &receiver{t: t}
		var steps []status.Step
		for _, name := range []string{"cloud-config/ssh", "cloud-config/ntp", "cloud-config/runcmd", "tools"} {
			steps = append(steps, step(name, status.Pending, ""))
		}
		n := start(t, hookConfig, serve(t, hook), steps...)
		n.change(func(s *status.Status) { s.Steps[0].State = status.Running })
		n.change(func(s *status.Status) {
			s.Steps[0].State, s.Volumes = status.Done, []status.Volume{{Name: "home", Condition: status.Condition{State: status.Mounted}}}
		})
		n.change(func(s *status.Status) { s.Steps[1].State = status.Done })
		n.change(func(s *status.Status) { s.State, s.Steps[2].State = status.Failed, status.Failed })
		n.change(func(s *status.Status) { s.State, s.Steps[2].State = status.Starting, status.Skipped })
		n.change(func(s *status.Status) { s.State, s.Steps[3].State = status.Ready, status.Done })
		hook.want(`start landfall
start init-network
start init-network/config-ssh
start landfall/volume/home
finish landfall/volume/home SUCCESS
finish init-network/config-ssh SUCCESS
finish init-network SUCCESS
start modules-config
start modules-config/config-ntp
finish modules-config/config-ntp SUCCESS
finish modules-config SUCCESS
start modules-final
start modules-final/config-runcmd
finish modules-final/config-runcmd FAIL
finish modules-final FAIL
finish landfall FAIL
start landfall
start modules-final/config-runcmd
finish modules-final/config-runcmd SUCCESS
start landfall/tools
finish landfall/tools SUCCESS
finish landfall SUCCESS`)
	})
}

func TestRetriesCountOnlyEventsThatMayHaveArrived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hook := &receiver{t: t, rejects: "start landfall"}
		to := serve(t, hook)
		to.down.Store(true)
		n := start(t, hookConfig, to, step("cloud-config/ssh", status.Pending, ""))
		pass(time.Minute)
		to.down.Store(false)
		pass(time.Minute)
		hook.want("start landfall\nstart landfall\nstart init-network")
		n.wantWarnings(t, "report_failed: cannot report to the webhook hook: the answer is 500 Internal Server Error")
	})
}

func TestOAuth(t *testing.T) {
	// A secret is encoded once for the signature, and again for the header.
	got := oauth(userdata.Reporter{ConsumerKey: "c k", ConsumerSecret: "djr9rjt0jd78jf88", TokenKey: "t\"", TokenSecret: "jjd99$tj88uiths3"}, "n", time.Unix(7, 0))
	want := `OAuth oauth_nonce="n", oauth_timestamp="7", oauth_version="1.0", oauth_signature_method="PLAINTEXT", oauth_consumer_key="c%20k", ` +
		`oauth_token="t%22", oauth_signature="djr9rjt0jd78jf88%26jjd99%2524tj88uiths3"`
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestWebhookNamesTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var names []string
		n := start(t, hookConfig, serve(t, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
			var e webhookEvent
			if err := json.NewDecoder(request.Body).Decode(&e); err != nil {
				t.Error(err)
			}
			names = append(names, e.Node+" "+e.InstanceID)
		})))
		n.change(func(s *status.Status) { s.State, s.InstanceID, s.Controller.Node = status.Failed, "i-1", "web-1" })
		n.stop()
		if hostname, _ := os.Hostname(); !strings.HasPrefix(names[0], hostname+" ") || names[len(names)-1] != "web-1 i-1" {
			t.Errorf("got %q", names)
		}
	})
}
