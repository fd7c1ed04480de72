package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func TestSeveralNodesAtOnce(t *testing.T) {
	c, lc := start(t)
	c.Join("web-1")
	c.Join("web-2")
	c.Join("gone").Stop()
	busy := c.Machine(uplink.Options{Token: c.NodeToken("db")})
	busy.BeforeDrain = func(context.Context) error { return errors.New(`home is busy; use "agent drain --force"`) }
	busy.Boot()
	c.AwaitState("db", status.Ready)
	c.AwaitState("gone", status.Lost)
	names := func(line string) (found []string) {
		for _, row := range strings.Split(strings.TrimSpace(lc.want(0, line)), "\n")[1:] {
			found = append(found, strings.Fields(row)[0])
		}
		return found
	}
	lc.want(0, "nodes", "ADDRESSES", "192.0.2.7")
	for line, want := range map[string]string{
		"nodes web-*": "web-1 web-2", "nodes db g*": "db gone", "nodes --state lost,expected": "gone", "nodes *e* --state ready": "web-1 web-2", "nodes web": "",
	} {
		if got := strings.Join(names(line), " "); got != want {
			t.Errorf("%s lists %q, want %q", line, got, want)
		}
	}

	lc.want(1, "drain web-1 gone db web-2", "web-1: drained", "web-2: drained", "gone is not connected", `db: home is busy; use "landfall-controller drain db --force"`)
	c.AwaitState("web-2", status.Drained)
	lc.want(0, "resume web-1 web-2")
	lc.want(0, "wait web-2")
	lc.want(1, "forget web-1 typo web-2", `no node named "typo"`)
	lc.want(0, "forget typo gone --if-exists")
	if got := strings.Join(names("nodes"), " "); got != "db" {
		t.Errorf("left are %q", got)
	}
}

func TestFollowingLogsWaitsForAnExpectedNode(t *testing.T) {
	c, lc := start(t)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web")})
	lc.want(1, "logs web", "not connected")
	lc.want(1, "logs wbe -f", "no node named")
	following := lc.spawn("", "logs web tools -f")
	awaitOutput(t, &following.stderr, "waiting for web, which is expected")
	m.Boot()
	if following.wait() != 0 || following.stdout.String() != "log of tools\n" {
		t.Errorf("it ended with %d: %s%s", following.wait(), &following.stdout, &following.stderr)
	}
}

func TestConfigCommands(t *testing.T) {
	c, lc := start(t)
	c.Join("web", "config")
	const text = "#cloud-config\nlandfall:\n  steps: [{name: tools, run: make}]\n"
	file := filepath.Join(t.TempDir(), "steps.yaml")
	must(t, os.WriteFile(file, []byte(text+"  controller: {allow: [exec]}\n"), 0o600))
	lc.want(1, "config set web "+file, file+":4:3: error: landfall.controller")
	lc.want(1, "config show web", "holds no configuration")
	if i := lc.spawn(text, "config set web -"); i.wait() != 0 || lc.want(0, "config show web") != text {
		t.Errorf("set gave %d: %s", i.wait(), &i.stderr)
	}
	lc.want(0, "wait web --json", "config_digest")
	lc.want(0, "config clear web")
	lc.want(1, "config show web", "holds no configuration")
}

func TestBackupRestoreAndRotateCommands(t *testing.T) {
	c, lc := start(t)
	c.Join("web").Shutdown()
	file := filepath.Join(t.TempDir(), "backup")
	must(t, os.WriteFile(file, nil, 0o644))
	for range 2 {
		lc.want(0, "backup "+file, "1 node and 1 token")
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}
	lc.want(1, "backup "+filepath.Join(c.Config.DataDir, "serve.lock", "x"), "cannot write the backup")
	lc.want(1, "backup "+filepath.Join(t.TempDir(), "not-mounted", "x"), "cannot write the backup")
	lc.want(1, "restore "+file, "in use")
	c.Stop()
	database := filepath.Join(c.Config.DataDir, "controller.db")
	lc.want(1, "backup "+database, "exists and is not a backup")

	other := cli{t, []string{"--data", filepath.Join(t.TempDir(), "new")}}
	other.want(1, "restore "+database, "not a backup")
	if i := other.spawn(lc.want(0, "backup -"), "restore -"); i.wait() != 0 || !strings.Contains(i.stdout.String(), "readmit") {
		t.Errorf("restore gave %d: %s%s", i.wait(), &i.stdout, &i.stderr)
	}
	other.want(0, "nodes", "web", "stopped")
	other.want(2, "readmit web", "no machine has asked")

	other.want(0, "ca rotate", "still accepted", "current", "0 of 1 node on", "web        stopped  it moves as soon as it is connected")
	other.want(1, "ca retire", "(web)")
	other.want(0, "ca retire --force", "retired")
	other.want(0, "ca status --json", `"retired": true`)
}

func TestRotationSaysThatAConnectedNodeIsMoving(t *testing.T) {
	c, lc := start(t)
	cable := controllertest.NewCable(t, c.Address)
	c.Machine(uplink.Options{Token: c.NodeToken("web"), Addresses: []string{cable.Address}}).Boot().AwaitConnected()
	cable.Silence() // or it might have moved before the list is made
	lc.want(0, "ca rotate", "0 of 1 node on", "it is moving now")
}
