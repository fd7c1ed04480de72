//go:build e2e

package controllers

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const noRemoteUnits = `test -z "$(systemctl list-units --all --no-legend 'landfall-remote-*')"`

func unattended(s status.Status) bool {
	return slices.ContainsFunc(s.Warnings, func(w status.Warning) bool { return w.Code == "remote_command_running" })
}

func TestRemoteCommandsOutliveTheAgentAndAreSeen(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Controller()
	deb, err := os.ReadFile(r.Deb("0.0.2"))
	check(t, err)
	m := r.Boot(rig.Spec{
		Files: map[string]string{"/root/new.deb": string(deb)},
		UserData: fmt.Sprintf("#cloud-config\nlandfall:\n  controller: {addresses: [%q], token: %s, allow: [exec]}\n",
			c.Address, c.Token("web")),
	})
	reconnected := func() {
		r.Eventually("a command to get through", func() error {
			if result := c.Run("exec", "web", "--", "true"); result.Code != 0 {
				return fmt.Errorf("%s", result)
			}
			return nil
		})
	}
	// hold runs until the test lets it go.
	const hold = "touch /run/held; until rm /run/go 2>/dev/null; do sleep 0.1; done; rm /run/held"
	release := func() {
		m.WaitStatus("the command to be shown", unattended)
		m.Must("touch /run/go")
		m.WaitFor(noRemoteUnits)
		m.WaitStatus("the command to be gone", func(s status.Status) bool { return !unattended(s) })
	}
	c.Must("wait", "web")

	t.Log("an upgrade finishes, and its exit code can be had")
	daemon := m.Must("systemctl show --value --property=MainPID landfall.service")
	result := c.Run("exec", "web", "--", "sh", "-c", "dpkg -i /root/new.deb && { "+hold+"; echo upgraded; exit 7; }")
	id := regexp.MustCompile("agent remote ([0-9a-z]+)").FindStringSubmatch(result.Stderr)
	if result.Code != 255 || id == nil {
		t.Fatalf("the operator was told %s", result)
	}
	release()
	m.Want("dpkg-query -W -f '${Status} ${Version}' landfall", "install ok installed 0.0.2")
	m.Must("test $(systemctl show --value --property=MainPID landfall.service) != " + daemon)
	reconnected()
	want(t, c.Run("exec", "web", "--", "agent", "remote", id[1]), 7, "upgraded")

	t.Log("a shell finishes what is typed, and is then hung up")
	shell := r.Run("sh", "-c", `echo "$2" | "$0" --data "$1" shell web`, r.Binary("landfall-controller"), c.Data,
		"sh -c 'systemctl kill -s KILL --kill-whom=main landfall.service; "+hold+"; touch /finished'")
	want(t, shell, 255)
	release()
	m.Must("test -e /finished")
	reconnected()

	t.Log("what a command leaves in the background lives on, and is shown")
	want(t, c.Run("exec", "web", "--", "sh", "-c", "("+hold+") >/dev/null 2>&1 & exit 3"), 3)
	release()

	t.Log("an operator who leaves ends the command")
	operator := c.Spawn("exec", "web", "--", "sh", "-c", hold)
	m.WaitFor("rm /run/held")
	operator.Kill()
	m.WaitFor(noRemoteUnits)

	t.Log("a tunnel that breaks does not")
	c.Spawn("exec", "web", "--", "sh", "-c", hold+"; touch /survived")
	m.WaitFor("test -e /run/held")
	// This shell's input stays open, so that only the hang-up can end it.
	r.Spawn("sh", "-c", `{ echo "touch /run/prompt"; while echo; do sleep 0.2; done; } | "$0" --data "$1" shell web`, r.Binary("landfall-controller"), c.Data)
	m.WaitFor("test -e /run/prompt")
	c.Kill()
	release()
	m.Must("test -e /survived")

	t.Log("a command holds no shutdown")
	c.Start()
	reconnected()
	operator = c.Spawn("exec", "web", "--", "sh", "-c", hold)
	m.WaitFor("test -e /run/held")
	m.Shutdown()
	want(t, operator.Wait(), 255, "the machine is shutting down")
}

func TestAUnitCheckWantsAServiceThatStaysUp(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const units = "/etc/systemd/system/"
	m := r.Boot(rig.Spec{
		Files: map[string]string{
			units + "brief.service":    "[Service]\nExecStart=sleep 0.3\n",
			units + "crashing.service": "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=sh -c 'sleep 1.5; exit 1'\nRestart=always\nRestartSec=0\n",
			units + "steady.service":   "[Service]\nExecStart=sleep infinity\n",
			units + "once.service":     "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\n",
		},
		UserData: `#cloud-config
landfall:
  steps:
    - name: start
      run: |
        systemctl start crashing once
        until [ "$(systemctl show --value -p NRestarts crashing)" -ge 3 ]; do sleep 0.1; done
        systemctl start steady brief
  checks:
    - {name: brief, unit: brief}
    - {name: crashing, unit: crashing}
    - {name: steady, unit: steady}
    - {name: once, unit: once}
    - {name: socket, unit: systemd-journald.socket}
`})
	current := m.WaitStatus("every check to be tried", func(s status.Status) bool {
		return len(s.Checks) == 5 && !slices.ContainsFunc(s.Checks, func(c status.Check) bool { return c.State == status.Pending })
	})
	for i, state := range []status.State{status.Failing, status.Failing, status.Passing, status.Passing, status.Passing} {
		if got := current.Checks[i]; got.State != state {
			t.Errorf("%s is %s (%s), want %s", got.Name, got.State, got.Reason, state)
		}
	}
}
