package registry

import (
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

func TestReasonNamesACommandThatWorksAtTheController(t *testing.T) {
	node := &store.Node{Name: "web", Allow: []string{"drain"}}
	for text, want := range map[string]string{
		`use "agent drain" again, or "agent resume"`: `use "landfall-controller drain web" again, or "landfall-controller resume web"`,
		"see `agent status`":                         "see `landfall-controller status web`",
		`use "agent retry a b" or 'agent doctor'`:    `use "agent retry a b" on the node or 'agent doctor' on the node`,
		"`agent status` on the node shows all":       "`agent status` on the node shows all",
		"accepted as it is with agent skip":          "accepted as it is with agent skip",
	} {
		if got := forOperator(node, text); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	node.Allow = []string{"repair"}
	s := status.Status{Steps: []status.Step{{Condition: status.Condition{Reason: `"agent retry tools"`}}}}
	if got := statusForOperator(node, s).Steps[0].Reason; got != `"landfall-controller retry web tools"` || s.Steps[0].Reason == got {
		t.Errorf("got %s from %s", got, s.Steps[0].Reason)
	}
}

func TestDrainIsDoneOnlyOnWordFromAfterItBegan(t *testing.T) {
	deadline := time.Unix(1e9, 0)
	early, late := deadline.Add(-time.Second), deadline.Add(time.Second)
	for name, test := range map[string]struct {
		drain     store.Drain
		session   string
		reported  status.State
		connected bool
		now       time.Time
		want      status.State
		code      string
	}{
		"confirmed":                  {store.Drain{Ended: true}, "", status.Draining, false, late, status.Drained, ""},
		"refused":                    {store.Drain{Ended: true, Failure: &store.Incident{Code: "failed"}}, "", status.Drained, true, early, status.Failed, "failed"},
		"a status from before":       {store.Drain{}, "", status.Drained, true, early, status.Running, ""},
		"its replica died":           {store.Drain{}, "", status.Drained, true, late, status.Drained, ""},
		"gone with an old status":    {store.Drain{}, "", status.Drained, false, late, status.Failed, CodeTimedOut},
		"back and still at it":       {store.Drain{}, "later", status.Draining, true, early, status.Running, ""},
		"back and drained":           {store.Drain{}, "later", status.Drained, true, early, status.Drained, ""},
		"back from a reboot":         {store.Drain{}, "later", status.Ready, true, early, status.Failed, tunnel.CodeFailed},
		"away, with time left":       {store.Drain{}, "", status.Draining, false, early, status.Running, ""},
		"still at it with none left": {store.Drain{}, "", status.Draining, true, late, status.Failed, CodeTimedOut},
	} {
		test.drain.Deadline = deadline
		got := describeDrain(&store.Node{Session: test.session, Drain: &test.drain, Reported: status.Condition{State: test.reported}}, test.connected, test.now)
		if got.State != test.want || (got.Problem == nil) != (test.code == "") || (got.Problem != nil && got.Problem.Code != test.code) {
			t.Errorf("%s: got %s, %+v", name, got.State, got.Problem)
		}
	}
}

func TestTroubleEndsOnlyOnceANodeHasSettled(t *testing.T) {
	for change, want := range map[[2]status.State]bool{
		{"", status.Ready}: false, {"", status.Stopped}: false, {"", status.Failed}: true,
		{status.Failed, status.Failed}: false, {status.Failed, status.Lost}: true,
		{status.Failed, status.Starting}: false, {status.Degraded, status.Draining}: false,
		{status.Failed, status.Ready}: true, {status.Lost, status.Stopped}: true,
	} {
		if got := isNews(change[0], change[1]); got != want {
			t.Errorf("from %q to %q is news: %t", change[0], change[1], got)
		}
	}
}
