package cloudinit

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// machine is the commands and status files under a temporary root.
type machine struct {
	cli
	t       *testing.T
	stopped bool
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, cli: cli{root: root(t.TempDir()), privileged: true}}
	m.agentStopped = func(context.Context) bool { return m.stopped }
	return m
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) beginWith(id, userData string) {
	m.t.Helper()
	instance := userdata.Instance{Platform: "ec2", ID: id, Hostname: "box.internal", Meta: map[string]any{
		"meta_data": map[string]any{
			"local-ipv4": "10.0.0.1", "id": int64(4213371337421337133),
			"iam": []any{map[string]any{"security-credentials": "s3cr3t"}}, "adminPassword": "s3cr3t",
		},
	}}
	config, _ := userdata.Load(m.t.Context(), userdata.Input{UserData: []byte(userData), Instance: instance})
	m.must(m.begin(instance, config, ""))
}

func (m *machine) reboot() { m.must(os.RemoveAll(m.path("/run"))) }

// call runs a command line, whose first word is the name of the command.
func (m *machine) call(args ...string) (string, int) {
	var out strings.Builder
	c := m.cli
	main := c.main
	switch args[0] {
	case "cloud-init-per":
		main = c.perMain
	case "cloud-id":
		main = c.idMain
	}
	code := main(m.t.Context(), args[1:], &out, &out)
	return out.String(), code
}

func (m *machine) want(line, text string, code int) {
	m.t.Helper()
	if gotText, gotCode := m.call(strings.Fields(line)...); gotText != text || gotCode != code {
		m.t.Errorf("%s printed %q and exited %d, want %q and %d", line, gotText, gotCode, text, code)
	}
}

func (m *machine) wantPart(line, text string, code int) {
	m.t.Helper()
	if gotText, gotCode := m.call(strings.Fields(line)...); !strings.Contains(gotText, text) || gotCode != code {
		m.t.Errorf("%s printed %q and exited %d, want %q in it and %d", line, gotText, gotCode, text, code)
	}
}

func (m *machine) wantFiles(present bool, names ...string) {
	m.t.Helper()
	for _, name := range names {
		if m.exists(name) != present {
			m.t.Errorf("%s is present: %v, want %v", name, !present, present)
		}
	}
}

func TestStatusFilesFollowTheBoot(t *testing.T) {
	m := newMachine(t)
	m.want("cloud-init status", "status: not started\n", 0)
	m.must(m.start())
	m.want("cloud-init status", "status: running\n", 0)
	m.beginWith("i/1", "#cloud-config")
	m.wantFiles(false, bootFinished, resultFile)
	m.must(m.finish(nil))
	m.want("cloud-init status --wait", "status: done\n", 0)
	m.wantFiles(true, cloudDir+"/instances/i_1/boot-finished", resultFile, cloudDir+"/data/result.json", outputLog, runDir+"/cloud-id-aws")

	// The agent restarts within the boot.
	m.must(m.start())
	m.beginWith("i/1", "#cloud-config")
	m.want("cloud-init status", "status: done\n", 0)
	m.wantFiles(true, bootFinished)

	m.reboot()
	m.must(m.start())
	m.wantFiles(false, bootFinished)
	m.beginWith("..", "")
	if target, _ := os.Readlink(m.path(instanceLink)); target != m.path(cloudDir+"/instances/iid-datasource-none") {
		t.Errorf("the instance link leads to %s", target)
	}
}

func TestStatusExitCodes(t *testing.T) {
	m := newMachine(t)
	m.beginWith("i-1", "#cloud-config\nlxd: {a: b}\nlandfall: {colour: red}")
	m.must(m.finish([]string{"step x failed"}))
	m.want("cloud-init status", "status: error\n", 1)
	m.wantPart("cloud-init status -l", "extended_status: error - done\n", 1)
	m.wantPart("cloud-init status --long", "detail: DataSourceEc2\nerrors:\n\t- step x failed\nrecoverable_errors: {}\n", 1)

	m.must(m.finish(nil))
	m.want("cloud-init status", "status: done\n", 0)

	m.beginWith("i-1", "#cloud-config\nhostnme: a")
	m.want("cloud-init status", "status: done\n", 2)
	m.wantPart("cloud-init status -l", "recoverable_errors:\nWARNING:\n\t- user-data:2:1: hostnme", 2)

	m.wantPart("cloud-init status --format xml", "json, yaml or tabular", 2)
	m.wantPart("cloud-init status --nope", "unknown flag", 2)
	m.wantPart("cloud-init devel net-convert -p x", "Landfall provides render", 2)
	m.want("cloud-init --version", "/usr/bin/cloud-init "+Version()+"\n", 0)
}

func TestStatusAsJSONAndYAML(t *testing.T) {
	m := newMachine(t)
	m.beginWith("i-1", "")
	m.must(m.finish(nil))
	for format, unmarshal := range map[string]func([]byte, any) error{"json": json.Unmarshal, "yaml": yaml.Unmarshal} {
		text, _ := m.call("cloud-init", "status", "--wait", "--format", format)
		var fields map[string]any
		m.must(unmarshal([]byte(text), &fields))
		final, _ := fields["modules-final"].(map[string]any)
		got := []any{fields["status"], fields["datasource"], fields["stage"], fields["errors"], final["finished"] != nil, final["recoverable_errors"]}
		if diff := cmp.Diff([]any{"done", "ec2", nil, []any{}, true, map[string]any{}}, got); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
	}
}

func TestWaitAlwaysEnds(t *testing.T) {
	for name, c := range map[string]struct {
		event func(*machine)
		text  string
		code  int
	}{
		"finished":          {func(m *machine) { m.must(m.finish(nil)) }, "status: done\n", 0},
		"nothing to set up": {func(m *machine) { m.must(m.disable("")) }, "status: disabled\n", 0},
		"agent stopped":     {func(m *machine) { m.must(m.write("/stopped", nil, 0o644)) }, "status: error\n", 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newMachine(t)
				m.agentStopped = func(context.Context) bool { return m.exists("/stopped") }
				m.must(m.start())
				time.AfterFunc(time.Second+time.Millisecond, func() { c.event(m) })
				m.wantPart("cloud-init status -w", "....."+c.text, c.code)
			})
		})
	}
	m := newMachine(t)
	m.stopped = true
	m.want("cloud-init status --wait", "status: disabled\n", 0)
}

func TestQuery(t *testing.T) {
	m := newMachine(t)
	m.wantPart("cloud-init query instance_id", "agent status", 1)
	m.beginWith("i-1", "#!/bin/sh s3cr3t")
	for name, want := range map[string]string{
		"instance_id": "i-1", "v1.local-hostname": "box", "cloud_name": "aws", "region": "null", "userdata": "#!/bin/sh s3cr3t",
		"ds.meta_data.local_ipv4": "10.0.0.1", "ds.meta_data.id": "4213371337421337133", "-l ds": "meta_data",
		"-f {{platform}}/{{ds.meta_data.local_ipv4}}": "ec2/10.0.0.1",
	} {
		m.want("cloud-init query "+name, want+"\n", 0)
	}
	m.wantPart("cloud-init query v1.nope", "has no v1.nope", 1)
	m.wantPart("cloud-init query -l region", "no keys", 1)
	m.wantPart("cloud-init query", "--all", 1)
}

func TestCloudID(t *testing.T) {
	m := newMachine(t)
	m.want("cloud-id", "not started\n", 3)
	m.must(m.start())
	m.wantPart("cloud-id", "cloud-id: cannot read the instance data", 1)
	m.beginWith("i-1", "")
	m.want("cloud-id", "aws\n", 0)
	m.want("cloud-id --long", "aws\tNone\n", 0)
	m.wantPart("cloud-id -j", `"instance_id": "i-1"`, 0)
	m.must(m.write("/other.json", []byte(`{"v1": {"cloud_id": "gce", "region": "us-east1"}}`), 0o644))
	m.want("cloud-id -l -i "+m.path("/other.json"), "gce\tus-east1\n", 0)
	m.must(m.disable(""))
	m.want("cloud-id", "disabled\n", 2)
}

func TestOnlyRootSeesSecrets(t *testing.T) {
	m := newMachine(t)
	m.beginWith("i-1", "#!/bin/sh s3cr3t")
	m.must(m.finish(nil))
	m.privileged = false
	if text, code := m.call("cloud-init", "query", "--all"); code != 0 || strings.Contains(text, "s3cr3t") || !strings.Contains(text, "10.0.0.1") {
		t.Errorf("exit %d: %s", code, text)
	}
	m.must(fs.WalkDir(os.DirFS(string(m.root)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, _ := os.ReadFile(m.path(name))
		if info, _ := entry.Info(); strings.Contains(string(data), "s3cr3t") && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		return nil
	}))
}

func TestAlreadyProvisionedMeansByCloudInit(t *testing.T) {
	m := newMachine(t)
	m.beginWith("ours", "")
	m.want("cloud-init-per instance config_x true", "", 0)
	m.must(m.finish(nil))
	m.must(m.write(instanceDir("theirs")+"/sem/config_ssh", nil, 0o644))
	if m.alreadyProvisioned("ours") || m.alreadyProvisioned("other") || !m.alreadyProvisioned("theirs") {
		t.Error("only the instance with cloud-init's marks is provisioned")
	}
}

func TestPer(t *testing.T) {
	m := newMachine(t)
	round := func(once, instance string) {
		t.Helper()
		m.want("cloud-init-per once my-job echo ran", once, 0)
		m.want("cloud-init-per instance my-job echo ran", instance, 0)
		m.want("cloud-init-per always my-job echo ran", "ran\n", 0)
	}
	m.beginWith("i-1", "")
	round("ran\n", "ran\n")
	round("", "")
	m.beginWith("i-2", "")
	round("", "ran\n")

	m.want("cloud-init-per once fails exit 3", "", 3)
	m.want("cloud-init-per once fails exit 3", "", 0)
	if mark, _ := os.ReadFile(m.path(cloudDir + "/sem/bootper.fails.once")); !strings.HasPrefix(string(mark), "3\t") {
		t.Errorf("the mark is %q", mark)
	}
	m.wantFiles(true, cloudDir+"/sem/bootper.my_job.once")
	m.wantPart("cloud-init-per daily a true", "once, instance or always", 1)
	m.wantPart("cloud-init-per once ../a true", "slash", 1)
	m.wantPart("cloud-init-per once a", "Usage", 1)
	m.privileged = false
	m.wantPart("cloud-init-per once a true", "root", 1)
}

func TestClean(t *testing.T) {
	m := newMachine(t)
	gone := []string{host.StateDir + "/journal/steps", host.StateDir + "/platform/instance.json", cloudDir + "/sem/a"}
	optional := []string{cloudDir + "/seed/nocloud/user-data", outputLog, "/etc/ssh/sshd_config.d/50-cloud-init.conf", "/etc/netplan/50-cloud-init.yaml"}
	kept := []string{host.StateDir + "/volumes/state", host.StateDir + "/identity/key", "/etc/machine-id"}
	for _, names := range [][]string{gone, optional, kept} {
		for _, name := range names {
			m.must(m.write(name, []byte("x"), 0o644))
		}
	}
	m.StopDaemon = func(context.Context) error { return errors.New("it will not stop") }
	m.wantPart("cloud-init clean", "it will not stop", 1)
	m.StopDaemon = func(context.Context) error { return m.write(host.SealedFile, nil, 0o644) }
	m.wantPart("cloud-init clean --configs everything", "takes all", 2)
	m.wantFiles(true, gone...)

	m.wantPart("cloud-init clean", "agent seal", 0)
	m.wantFiles(false, gone...)
	m.wantFiles(true, append(optional, host.SealedFile)...)

	m.wantPart("cloud-init clean --logs --seed --machine-id --configs network ssh_config", "agent seal", 0)
	m.wantFiles(false, optional...)
	m.wantFiles(true, kept...)
	if id, _ := os.ReadFile(m.path("/etc/machine-id")); string(id) != "uninitialized\n" {
		t.Errorf("machine-id is %q", id)
	}
}
