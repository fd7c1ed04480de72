//go:build e2e

package controllers

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	agentPID = "systemctl show --value --property=MainPID landfall.service"
	// gate holds whatever runs it for as long as the machine has /hold.
	gate = "touch /run/held; while test -e /hold; do sleep 0.1; done; rm /run/held"
)

// pool is the group ci of one controller.
type pool struct {
	*rig.Controller
	t     *testing.T
	r     *rig.Rig
	token string
}

func newPool(t *testing.T, r *rig.Rig, arguments ...string) pool {
	c := r.Controller(arguments...)
	return pool{c, t, r, c.Must("token", "create", "--group", "ci")}
}

// member describes the machine ci-ID. more is further keys of landfall.
func (p pool) member(id, more string) rig.Spec {
	return rig.Spec{MetaData: "instance-id: " + id + "\n", UserData: fmt.Sprintf(`#cloud-config
users: [{name: dev, shell: /bin/bash}]
runcmd: [echo runcmd >>/ran]
landfall:
  controller: {addresses: [%q], token: %s, allow: [config, exec, drain]}
%s`, p.Address, p.token, more)}
}

// set runs `config set` with a step for each name, which notes that name in /ran, and then the other steps.
func (p pool) set(arguments, names string, others ...string) {
	p.t.Helper()
	text := "landfall:\n  steps:\n"
	for name := range strings.FieldsSeq(names) {
		text += fmt.Sprintf("    - {name: %s, run: \"%s; echo %[1]s >>/ran\"}\n", name, gate)
	}
	for _, step := range others {
		text += "    - " + step + "\n"
	}
	file := filepath.Join(p.t.TempDir(), "config.yaml")
	check(p.t, os.WriteFile(file, []byte(text), 0o600))
	p.Must(slices.Concat([]string{"config", "set"}, strings.Fields(arguments), []string{file})...)
}

func (p pool) run(line string) rig.Result { return p.Run(strings.Fields(line)...) }

// await runs a command until its output matches.
func (p pool) await(line, pattern string) {
	p.t.Helper()
	p.r.Eventually(line+" to say "+pattern, func() error {
		if result := p.run(line); !regexp.MustCompile(pattern).MatchString(result.Output()) {
			return fmt.Errorf("%s", result)
		}
		return nil
	})
}

func (p pool) awaitHealth(m *rig.Machine, code int) {
	p.t.Helper()
	p.r.Eventually(fmt.Sprint("the health check to answer ", code), func() error {
		response, err := p.r.HTTPClient().Get("http://" + m.Address + ":8099/")
		if err != nil {
			return err
		}
		if _ = response.Body.Close(); response.StatusCode != code {
			return fmt.Errorf("it answers %s", response.Status)
		}
		return nil
	})
}

// alerts is a webhook.
type alerts struct {
	mu    sync.Mutex
	lines []string
}

func (a *alerts) ServeHTTP(_ http.ResponseWriter, request *http.Request) {
	var alert struct{ Node, Group, State, Was, Reason string }
	err := json.NewDecoder(request.Body).Decode(&alert)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lines = append(a.lines, fmt.Sprint(alert, err))
}

func (a *alerts) await(r *rig.Rig, pattern string) {
	r.Eventually("the alerts "+pattern, func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if all := strings.Join(a.lines, "\n"); !regexp.MustCompile(pattern).MatchString(all) {
			return fmt.Errorf("they are:\n%s", all)
		}
		return nil
	})
}

func TestAPoolOfRunners(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	var hook alerts
	p := newPool(t, r, "--webhook", r.Serve(rig.Host+":0", &hook))
	const health = "  health: {listen: ':8099'}\n"
	a := r.Boot(p.member("a", health))
	b := r.Boot(p.member("b", ""))
	want(t, p.run("wait ci-a ci-b"), 0)
	daemon := a.Must(agentPID)
	p.set("--group ci", "tools")
	want(t, p.run("wait --group ci"), 0, "2 ready")

	t.Log("a bad change stops at one machine")
	const bad = "{name: bad, run: 'echo bad >>/ran; exit 9'}"
	p.set("--group ci", "tools", bad)
	want(t, p.run("wait --group ci"), 1, "the rollout has halted: ci-a is failed: step bad: exit status 9")
	want(t, p.run("config status --group ci"), 1, "halted: 1 of 2", `ci-b +\w+ +yes +no +ready`)
	p.awaitHealth(a, http.StatusServiceUnavailable)

	t.Log("a new member is not ready without the last good configuration")
	home := r.Disk("home", 32*rig.MiB).Format("ext4").Mounted(func(dir string) error {
		if os.WriteFile(dir+"/artifacts", make([]byte, 32*rig.MiB), 0o600) == nil {
			return fmt.Errorf("%s has room for more than its disk", dir)
		}
		return nil
	})
	// A node waits only 3 s for a controller, which a busy host can overrun.
	spec := p.member("c", health+`  volumes: [{name: work, path: /work, device: `+home.ID()+`}]
  steps:
    - {name: cache, background: true, run: exit 5}
    - name: watch
      run: |
        systemd-run sh -c 'agent status --wait; cp /ran /at-ready'
        until agent status --json | grep -q '"connected"'; do sleep 0.1; done
`)
	spec.Disks, spec.Files = []*rig.Disk{home}, map[string]string{"/hold": ""}
	c := r.Boot(spec)
	c.WaitFor("test -e /run/held")
	p.awaitHealth(c, http.StatusServiceUnavailable)
	want(t, p.run("status ci-c"), 3, "^starting")
	c.Must("rm /hold")
	p.awaitHealth(c, http.StatusOK)
	c.WaitFor("grep tools /at-ready")
	p.await("nodes --group ci", "warning: ci-c: .*cache")
	p.await("nodes --group ci", "warning: ci-c: volume work at /work is nearly out of space")

	t.Log("revert, and commands on many nodes")
	hook.await(r, `^{ci-a ci failed  step bad: exit status 9.*} <nil>$`)
	want(t, p.run("config revert --group ci"), 0)
	want(t, p.run("wait ci-*"), 0, "3 ready")
	p.awaitHealth(a, http.StatusOK)
	want(t, p.run("exec --group ci -- xargs -a /ran"), 0, "ci-a: runcmd tools bad\n", "ci-b: runcmd tools\n", "ci-c: runcmd tools\n", "3 of 3 succeeded")
	want(t, p.run("exec ci-[bc] -- test -e /at-ready"), 1, `1 of 2 succeeded; failed: ci-b \(exit 1\)`)
	hook.await(r, `^.*\n{ci-a ci ready failed } <nil>$`)

	t.Log("a forced change reaches all at once, and ends no shell")
	shell := r.Spawn("sh", "-c", `echo "$2" | "$0" --data "$1" shell ci-a`, r.Binary("landfall-controller"), p.Data,
		"touch /run/shell; until grep -q forced /ran; do sleep 0.1; done; exit 6")
	a.WaitFor("test -e /run/shell")
	b.Must("touch /hold")
	a.Must("touch /hold")
	p.set("--group ci --force", "tools forced")
	for _, m := range []*rig.Machine{b, a} {
		m.WaitFor("test -e /run/held")
	}
	for _, m := range []*rig.Machine{b, a} {
		m.Must("rm /hold")
	}
	want(t, shell.Wait(), 6)
	want(t, p.run("wait --group ci"), 0, "3 ready")
	a.Want(agentPID, daemon)

	b.Shutdown()
	p.await("nodes ci-b", "stopped .*the machine shut down when it was ready\n")
	want(t, p.run("wait --group ci"), 0, "2 ready, 1 stopped")
}

func TestAConfigurationArrivesDuringATeardown(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	p := newPool(t, r)
	m := r.Boot(p.member("a", `  teardown: [{name: save, run: "`+gate+`; echo save >>/ran"}]`))
	want(t, p.run("wait ci-a"), 0)
	daemon := m.Must(agentPID)
	// interrupt sets a configuration while the teardown is held.
	interrupt := func(steps string) {
		t.Helper()
		m.WaitFor("test -e /run/held")
		before := m.Status().ConfigDigest
		p.set("--group ci --force", steps)
		m.WaitStatus("the configuration", func(s status.Status) bool { return s.ConfigDigest != before })
		p.await("status ci-a", "^draining")
		m.Want(agentPID, daemon)
		if tunnels := strings.Count(p.Output(), "msg=connected node=ci-a"); tunnels != 1 {
			t.Errorf("the node has had %d tunnels:\n%s", tunnels, p.Output())
		}
		m.Exec("rm /hold") // the machine may be gone before it answers
	}

	m.Must("touch /hold")
	drain := p.Spawn("drain", "--group", "ci")
	interrupt("one")
	want(t, drain.Wait(), 0, "ci-a: drained")
	m.Want("xargs </ran", "runcmd save")
	want(t, p.run("resume --group ci"), 0)
	want(t, p.run("wait --group ci"), 0)
	m.Want("xargs </ran", "runcmd save one")

	m.Must("touch /hold; systemctl poweroff --no-block")
	interrupt("one two")
	m.WaitOff()
	p.await("nodes ci-a", "stopped .*the machine shut down when it was ready\n")
	m.Start()
	p.await("status ci-a", "^ready")
	m.Want("xargs </ran", "runcmd save one save two")
}
