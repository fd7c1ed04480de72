package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

// invocation is a command that runs in this process.
type invocation struct {
	stdout, stderr controllertest.Buffer
	interrupt      context.CancelFunc
	wait           func() int
}

func spawnOn(t *testing.T, input io.Reader, args ...string) *invocation {
	ctx, cancel := context.WithCancel(context.Background())
	code := make(chan int, 1)
	i := &invocation{interrupt: cancel, wait: sync.OnceValue(func() int { return <-code })}
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(input)
	root.SetOut(&i.stdout)
	root.SetErr(&i.stderr)
	go func() { code <- run(ctx, root) }()
	t.Cleanup(func() {
		cancel()
		i.wait()
	})
	return i
}

// cli runs commands with some flags put first.
type cli struct {
	t     *testing.T
	flags []string
}

func (c cli) spawn(input, line string) *invocation {
	return spawnOn(c.t, strings.NewReader(input), slices.Concat(c.flags, strings.Fields(line))...)
}

// want runs a command, checks its exit code and both outputs, and returns the standard one.
func (c cli) want(code int, line string, parts ...string) string {
	c.t.Helper()
	i := c.spawn("", line)
	got := i.wait()
	all := i.stdout.String() + i.stderr.String()
	if got != code {
		c.t.Errorf("%s: exit %d, want %d\n%s", line, got, code, all)
	}
	for _, part := range parts {
		if !strings.Contains(all, part) {
			c.t.Errorf("%s: %q is not in:\n%s", line, part, all)
		}
	}
	return i.stdout.String()
}

func awaitOutput(t *testing.T, output *controllertest.Buffer, pattern string) (match []string) {
	t.Helper()
	controllertest.Eventually(t, pattern, func() error {
		if match = regexp.MustCompile(pattern).FindStringSubmatch(output.String()); match == nil {
			return errors.New(output.String())
		}
		return nil
	})
	return match
}

func start(t *testing.T) (*controllertest.Controller, cli) {
	t.Parallel()
	c := controllertest.Start(t, controller.Config{})
	return c, cli{t, []string{"--data", c.Config.DataDir}}
}

func TestCommandsBeforeAndAfterServe(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), strings.Repeat("deeper-than-a-socket-path/", 5))
	lc := cli{t, []string{"--data", data}}
	lc.want(4, "nodes", "there is no controller in")
	token := lc.want(0, "token create --node web")
	if !regexp.MustCompile(`^lf1\.\S+\n$`).MatchString(token) {
		t.Errorf("token create printed %q", token)
	}
	lc.want(0, "nodes", "web", "expected")
	lc.want(4, "status web", "no controller is running")
	lc.want(3, "wait web --timeout 10ms", "no controller is running")

	server := lc.spawn("", "serve --listen 127.0.0.1:0")
	awaitOutput(t, &server.stderr, "msg=serving")
	lc.want(3, "wait web --timeout 10ms", "expected for ", "never connected", "gave up after 10ms")
	lc.want(3, "wait wbe --timeout 10ms", `no node named "wbe"`)
	lc.want(1, "status wbe", `no node named "wbe"`)
	lc.want(0, "token revoke "+token)
	lc.want(0, "token list", "revoked")
	if server.interrupt(); server.wait() != 0 {
		t.Errorf("serve ended with %d:\n%s", server.wait(), &server.stderr)
	}
	lc.want(0, "forget web")
	lc.want(1, "forget web", "--if-exists")
	if audit, _ := os.ReadFile(filepath.Join(data, "offline.log")); !strings.Contains(string(audit), "action=forget node=web") {
		t.Errorf("the log of commands run without a controller is:\n%s", audit)
	}
}

func TestWrongCallsExit2(t *testing.T) {
	_, lc := start(t)
	for line, want := range map[string]string{
		"frobnicate":                       "unknown command",
		"status":                           "NODE is missing",
		"token":                            "create, list or revoke",
		"token create":                     "--node NAME, --group NAME or --api",
		"token create --node a --group b":  "none of the others",
		"token create --node a/b":          "a name has",
		"token create --node a --ttl soon": "not a positive duration",
		"wait web --timeout 0s":            "must be positive",
		"ca":                               "rotate, status or retire",
		"drain":                            "NODE is missing",
		"config set web":                   "FILE is missing",
		"nodes --state redy":               "not one of",
		"nodes web-[":                      "not a pattern",
		"token create --api --nodes=":      "--nodes is empty",
		"token create --api --allow shell": "not one of logs",
		"serve --http :0 --http-prefix x":  "must be a path",
		"exec web":                         "then the command",
		"forward web 22":                   "LOCAL:REMOTE",
		"forward web x:22":                 "LOCAL:REMOTE",
		"serve --listen 7443":              "not HOST:PORT",
	} {
		lc.want(2, line, want)
	}
	cli{t: t}.want(2, "nodes --server http://controller.invalid", "in the clear")
}

func TestWaitShowsAFailureAndRepairEndsIt(t *testing.T) {
	c, lc := start(t)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web"), Allow: []string{"logs", "repair", "drain"}})
	m.Become(status.Starting, "running step tools")
	waiting := lc.spawn("", "wait web")
	awaitOutput(t, &waiting.stderr, "expected for .*never connected")
	m.Boot()
	awaitOutput(t, &waiting.stderr, "starting for .*running step tools")
	m.Change(func(s *status.Status) {
		s.State, s.Reason = status.Failed, "step tools failed"
		s.Steps[4].State, s.Steps[4].LogTail = status.Failed, []string{"E: no such package"}
	})
	if waiting.wait() != 1 || !strings.Contains(waiting.stdout.String(), "last lines of tools:\n  | E: no such package") {
		t.Errorf("wait ended with %d:\n%s", waiting.wait(), &waiting.stdout)
	}

	lc.want(1, "retry web tols", `no step "tols"`)
	lc.want(0, "retry web tools")
	c.AwaitState("web", status.Ready)
	var nodes []map[string]any
	if err := json.Unmarshal([]byte(lc.want(0, "nodes --json")), &nodes); err != nil || len(nodes) != 1 {
		t.Fatalf("got %v, %v", nodes, err)
	}
	for _, field := range []string{"name", "state", "reason", "connected", "last_seen", "instance_id", "agent_version"} {
		if nodes[0][field] == nil {
			t.Errorf("%s is missing from %v", field, nodes[0])
		}
	}
	lc.want(0, "status web --json", `"version": 1`, `"volumes"`)
	lc.want(0, "drain web --force --timeout 1m", "drained")
	m.Stop()
	c.AwaitState("web", status.Lost)
	lc.want(1, "drain web --force", "not connected", "may not be flushed", "forget web")
}

func TestNodeTextCannotDriveTheTerminal(t *testing.T) {
	const hostile = "\x1b]0;title\x07\x1b[2J\u009b31m\rweb  ready\u202e"
	c, lc := start(t)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web"), InstanceID: hostile, Allow: []string{"logs"}})
	m.WriteLogs = func(_ context.Context, _ string, _ bool, w io.Writer) error {
		_, _ = io.WriteString(w, hostile)
		return errors.New(hostile)
	}
	m.Change(func(s *status.Status) {
		s.Reason, s.AgentVersion, s.Steps[0].Name, s.Steps[0].LogTail = hostile, hostile, hostile, []string{hostile}
		s.Warnings = []status.Warning{{Message: hostile}}
	})
	m.Boot()
	c.AwaitState("web", status.Ready)
	for _, line := range []string{"nodes", "nodes --json", "status web", "status web --json", "wait web", "logs web"} {
		i := lc.spawn("", line)
		i.wait()
		if all := i.stdout.String() + i.stderr.String(); strings.ContainsAny(all, "\x1b\x07\r\u009b\u202e") || !strings.Contains(all, "title") {
			t.Errorf("%s printed %q", line, all)
		}
	}
	lc.want(1, "logs web --raw", hostile)
}

func TestTextOnlyKeepsTextHoweverItIsCut(t *testing.T) {
	var got strings.Builder
	filter := &textOnly{to: &got}
	for _, b := range []byte("\x1b[1;31mrøde\x1b[0m\tå\r\n10%\r20%\n\x07") {
		_, _ = filter.Write([]byte{b})
	}
	if want := "røde\tå\n10%\n20%\n\uFFFD"; got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}

func TestExecAndForwardThroughServer(t *testing.T) {
	c, local := start(t)
	c.Join("web", "exec", "forward")
	c.Join("plain")
	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte(local.want(0, "token create --api --name ops")), 0o600); err != nil {
		t.Fatal(err)
	}
	lc := cli{t, []string{"--server", "http://" + c.HTTP + "/", "--token-file", tokenFile}}

	if i := lc.spawn("echo $((6*7)); exit 9", "exec web -- sh -s"); i.wait() != 9 || i.stdout.String() != "42\n" {
		t.Errorf("exec gave %d: %s%s", i.wait(), &i.stdout, &i.stderr)
	}
	lc.want(255, "exec plain -- true", "does not allow exec")
	lc.want(1, "forward plain 0:22", "does not allow forward")

	// The controller's own API stands in for a server on the node.
	_, port, _ := net.SplitHostPort(c.HTTP)
	const request = "GET /healthz HTTP/1.0\r\n\r\n"
	if i := lc.spawn(request, "forward web stdio:"+port); i.wait() != 0 || !strings.HasSuffix(i.stdout.String(), "ok\n") {
		t.Errorf("forward gave %d: %s%s", i.wait(), &i.stdout, &i.stderr)
	}
	forwarding := lc.spawn("", "forward web 0:"+port)
	address := awaitOutput(t, &forwarding.stdout, `forwarding (127\.0\.0\.1:\d+) `)[1]
	for n := range 3 {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(conn, request)
		if answer, err := io.ReadAll(conn); err != nil || !strings.HasSuffix(string(answer), "ok\n") {
			t.Errorf("connection %d gave %q, %v", n, answer, err)
		}
		_ = conn.Close()
	}
	if forwarding.interrupt(); forwarding.wait() != 0 {
		t.Errorf("forward ended with %d: %s", forwarding.wait(), &forwarding.stderr)
	}
}
