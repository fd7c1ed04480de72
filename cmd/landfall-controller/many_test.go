package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestCommandsOnManyNodes(t *testing.T) {
	c, lc := start(t)
	members := c.Members("ci", 0, 4)
	c.Join("web", "exec")
	members[3].Shutdown()
	c.AwaitState("ci-003", status.Stopped)

	// The lock fails if two run at once, and the last line has no end.
	script := fmt.Sprintf("mkdir %s/lock && cat && echo oops >&2 && rmdir %[1]s/lock", t.TempDir())
	i := spawnOn(t, strings.NewReader("one\ntwo"), slices.Concat(lc.flags, strings.Fields("exec --group ci --state ready --parallel 1 -- sh -c"), []string{script})...)
	if want := "ci-000: one\nci-000: two\nci-001: one\nci-001: two\nci-002: one\nci-002: two\n"; i.wait() != 0 || i.stdout.String() != want ||
		!strings.HasSuffix(i.stderr.String(), "ci-002: oops\n3 of 3 succeeded\n") {
		t.Errorf("exit %d:\n%s\n%s", i.wait(), &i.stdout, &i.stderr)
	}
	lc.want(255, "exec --group ci -- true", "ci-003: ci-003 is not connected", "3 of 4 succeeded; failed: ci-003 (exit 255)")
	lc.want(1, "exec w* -- false", "0 of 1 succeeded; failed: web (exit 1)")
	lc.want(0, "retry ci-00[01] tools", "2 of 2 succeeded")
	lc.want(0, "logs ci-00[01] tools", "ci-001: log of tools")
	lc.want(3, "status ci-*", "ci-000: ready", "ci-003: stopped")
	lc.want(0, "wait --group ci", "3 ready, 1 stopped")
	lc.want(3, "wait ci-* --timeout 10ms", "ci-003 is stopped", "gave up")
	lc.want(3, "wait web later --timeout 10ms", "no node of that name yet")
	for _, line := range []string{"wait ci-* db-*", "drain web db-*", "config clear db-*", "forget db-*"} {
		lc.want(1, line, `"db-*" matches no node`)
	}
	lc.want(255, "exec db-* -- true", `"db-*" matches no node`)
	lc.want(255, "shell db-*", `"db-*" matches no node`)
	lc.want(255, "exec --group typo -- true", `group "typo" has no node`)
	lc.want(1, "skip --group typo tools", `group "typo" has no node`)
	for line, want := range map[string]string{
		"shell ci-*": "matches 4 nodes", "exec web --group ci -- true": "NODE or --group", "drain web --group ci": "not both", "drain --group=": "is empty",
		"resume web --state ready": "is a name", "resume --group ci --parallel 0": "positive", "config status": "--group is missing", "serve --webhook alerts": "must be a URL",
	} {
		lc.want(2, line, want)
	}

	members[0].Change(func(s *status.Status) {
		s.Warnings = []status.Warning{{Code: "step_failed", Message: "step cache failed"}}
	})
	if node := c.Await("ci-000", "to warn", func(node registry.Detail) bool { return len(node.Warnings) > 0 }); len(node.Warnings) != 1 {
		t.Errorf("it has the warnings %v", node.Warnings)
	}
	if list := lc.want(0, "nodes --group ci", "warning: ci-000: step cache failed"); strings.Contains(list, "web") {
		t.Errorf("the list is:\n%s", list)
	}

	file := filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(file, []byte(c.Token(api.TokenRequest{Kind: "api", Nodes: "ci-00[01]", Allow: []string{"drain", "config"}}).Token), 0o600))
	scoped := cli{t, []string{"--server", "http://" + c.HTTP, "--token-file", file}}
	scoped.want(0, "drain --group ci", "ci-001: drained", "2 of 2 succeeded")
	scoped.want(1, "drain w*", "matches no node")
	scoped.want(1, "config clear --group ci", "all of ci-*")
	c.AwaitState("ci-002", status.Ready)
	lc.want(0, "resume --group ci --state ready,drained", "3 of 3")
}

func TestWaitForAGroupBeginsBeforeItsFirstMember(t *testing.T) {
	c, lc := start(t)
	lc.want(1, "wait --group ci", `there is no group named "ci"`)
	lc.want(0, "token create --group ci")
	lc.want(3, "wait --group ci --timeout 10ms", "the group has no member yet", "gave up")
	waiting := lc.spawn("", "wait --group ci")
	c.Members("ci", 0, 1)
	if code := waiting.wait(); code != 0 || !strings.Contains(waiting.stdout.String(), "ci-000") {
		t.Errorf("exit %d:\n%s\n%s", code, &waiting.stdout, &waiting.stderr)
	}
}

func TestRolloutCommands(t *testing.T) {
	c, lc := start(t)
	c.Members("ci", 0, 3)
	set := func(command, flags string) {
		if i := lc.spawn("landfall: {steps: [{name: tools, run: "+command+"}]}", "config set --group ci - "+flags); i.wait() != 0 {
			t.Fatalf("set gave %d: %s", i.wait(), &i.stderr)
		}
	}
	lc.want(0, "config status --group ci", "has no configuration")
	set("good", "")
	lc.want(0, "wait --group ci", "3 ready")
	lc.want(0, "config status --group ci", "complete: 3 of 3 members have")
	set("broken", "")
	lc.want(1, "wait --group ci", "the rollout has halted: ci-000 is failed: step broken failed")
	t.Log(lc.want(1, "config status --group ci", "halted: 1 of 3", "config revert --group ci"))
	lc.want(0, "config show --group ci", "broken")
	lc.want(0, "config revert --group ci")
	lc.want(0, "wait --group ci")
	lc.want(0, "config show --group ci", "good")
	set("broken", "--force")
	lc.want(1, "wait --group ci", "3 failed")
	lc.want(0, "config clear --group ci")
	lc.want(0, "wait --group ci")
	lc.want(1, "config show --group ci", "holds no configuration")
}

func TestWaitPassesOverOnlyMembersThatAreAway(t *testing.T) {
	now := time.Now()
	for code, want := range map[string]bool{"silent": true, registry.CodeControllerGone: false} {
		view := fleetView{pool: true, nodes: []registry.Summary{
			{Condition: status.Condition{State: status.Ready}}, {Condition: status.Condition{State: status.Lost, Code: code, Since: now.Add(-time.Hour)}},
		}}
		if _, over, line := view.verdict(now, now); over != want {
			t.Errorf("%s: over is %t: %s", code, over, line)
		}
		if exit, over, line := view.verdict(now, now.Add(2*awayAfter)); !over || exit != 0 {
			t.Errorf("%s: later it gave %d: %s", code, exit, line)
		}
		view.nodes = view.nodes[1:]
		if _, over, _ := view.verdict(now, now.Add(time.Hour)); over {
			t.Errorf("%s: a group with no one there passes", code)
		}
	}
}
