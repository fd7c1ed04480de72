package cloudinit

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// recordingDaemon notes what it is asked to do.
type recordingDaemon struct {
	steps []status.Step
	calls []string
}

func (d *recordingDaemon) did(call string) error {
	d.calls = append(d.calls, call)
	return nil
}

func (d *recordingDaemon) Status(context.Context) (status.Status, error) {
	return status.Status{Steps: d.steps}, nil
}
func (d *recordingDaemon) Apply(context.Context) error                { return d.did("apply") }
func (d *recordingDaemon) Hold(_ context.Context, point string) error { return d.did("hold " + point) }
func (d *recordingDaemon) Retry(_ context.Context, step string) error { return d.did("retry " + step) }
func (d *recordingDaemon) Skip(_ context.Context, step string) error  { return d.did("skip " + step) }

func (d *recordingDaemon) want(t *testing.T, calls ...string) {
	t.Helper()
	if !slices.Equal(d.calls, calls) {
		t.Errorf("the daemon was asked %q, not %q", d.calls, calls)
	}
	d.calls = nil
}

func stepIn(state status.State, name string) status.Step {
	return status.Step{Name: name, Condition: status.Condition{State: state}}
}

func TestASwitchHoldsForTheBootThatFoundIt(t *testing.T) {
	m := newMachine(t)
	want := func(got, want Switch) {
		t.Helper()
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	want(m.disabledBy("ro quiet", "", false), "")
	want(m.disabledBy("ro cloud-init=disabled", "", false), byCommandLine)
	want(m.disabledBy("", "cloud-init=disabled", false), byEnvironment)

	m.beginWith("i-1", "")
	m.must(m.write(disablingFile, nil, 0o644))
	want(m.disabledBy("", "", false), "")
	want(m.disabledBy("", "", true), byFile)
	m.want("cloud-init status", "status: running\n", 0)
	m.must(m.finish(nil))
	m.wantPart("cloud-init status --long", "status: disabled\nextended_status: disabled\nboot_status_code: disabled-by-marker-file\n", 0)

	m.must(m.setSwitch(byFile))
	m.must(m.remove(disablingFile))
	want(m.disabledBy("", "", false), byFile)
	want(m.disabledBy("", "", true), "")
}

func TestModuleOf(t *testing.T) {
	for step, module := range map[string]string{
		"cloud-config/write_files:users@home": "write_files", "cloud-config/runcmd": "scripts_user", "script/a:b": "scripts_user",
		"script/per-once/a": "scripts_per_once", "script/vendor/a": "scripts_vendor", "boothook/vendor/a": "boothooks",
		"cloud-config/swap@data": "mounts", "runcmd": "",
	} {
		if got := ModuleOf(step); got != module {
			t.Errorf("%s is of %q, not %q", step, got, module)
		}
	}
}

func TestLandfallsMarksAreNotTakenForCloudInits(t *testing.T) {
	m := newMachine(t)
	m.beginWith("i-1", "")
	marks := Marks{m.root, "i-1"}
	m.must(errors.Join(marks.Set("ssh"), marks.Set("ssh"), marks.Set("set_hostname"), marks.Flush()))
	if !marks.Has("ssh") || marks.Has("ntp") || m.alreadyProvisioned("i-1") {
		t.Error("the marks are misread")
	}
	m.must(m.write(host.JournalDir+"/steps", nil, 0o600))
	m.must(m.handBack())
	if marks.Has("set_hostname") || !m.hasCloudInitsMark(marks.file("ssh")) {
		t.Error("a returning cloud-init would not find the marks that it needs")
	}
}

func TestCleanRemembersThatTheDisksWereUsed(t *testing.T) {
	m := newMachine(t)
	m.StopDaemon = func(context.Context) error { return nil }
	m.want("cloud-init clean", "", 0)
	m.wantFiles(false, host.VolumesDir)
	m.beginWith("i-1", "")
	for range 2 {
		m.want("cloud-init clean", "", 0)
		if text, _ := os.ReadFile(m.path(host.VolumesDir + "/state.json")); !strings.Contains(string(text), `"i-1"`) {
			t.Errorf("the volumes' state is %s", text)
		}
	}
}

func TestSingleGoesByTheMarkAndTheFrequency(t *testing.T) {
	m, daemon := newMachine(t), &recordingDaemon{steps: []status.Step{stepIn("failed", "cloud-config/ntp")}}
	var runs int
	var outcome error
	m.Daemon, m.Plan = daemon, func(_ *userdata.Config, _ userdata.Instance, module string, _ io.Writer) ([]Work, bool) {
		if module != "ntp" {
			return nil, false
		}
		return []Work{{Step: "cloud-config/ntp", Run: func(context.Context) error { runs++; return outcome }}}, true
	}
	work, _ := m.Plan(nil, userdata.Instance{}, "ntp", nil)
	for i, c := range []struct {
		frequency string
		runs      int
	}{{"", 1}, {"", 1}, {"instance", 1}, {"always", 2}, {"once", 3}, {"once", 3}} {
		if m.must(m.runWork(t.Context(), single{module: "ntp", frequency: c.frequency}, "i-1", work)); runs != c.runs {
			t.Errorf("after call %d there were %d runs", i, runs)
		}
	}
	daemon.want(t, slices.Repeat([]string{"skip cloud-config/ntp"}, 3)...)

	outcome = errors.New("no server")
	m.wantPart("cloud-init single --name cc_ntp", "no server", 1)
	m.wantPart("cloud-init single --name cc_nope", "no module nope", 1)
	m.wantPart("cloud-init single --name ntp --frequency daily", "--frequency takes", 2)
	m.want("cloud-init single --name cc_lxd", "", 0)
	daemon.want(t)
}

func TestStagesRunWhatIsForEveryBoot(t *testing.T) {
	m := newMachine(t)
	daemon := &recordingDaemon{steps: []status.Step{
		stepIn("done", "cloud-config/bootcmd"), stepIn("done", "script/per-boot/a"), stepIn("failed", "cloud-config/runcmd"),
	}}
	m.Daemon = daemon
	m.wantPart("cloud-init init", "image build", 1)
	m.must(os.MkdirAll(m.path("/run/systemd/system"), 0o755))
	m.must(m.finish([]string{"cloud-config/runcmd: exit status 1"}))

	m.want("cloud-init init", "", 0)
	daemon.want(t, "retry cloud-config/bootcmd", "apply", "hold final")
	m.wantPart("cloud-init modules --mode final", "runcmd: exit status 1", 1)
	daemon.want(t, "retry script/per-boot/a", "apply", "hold final")
	m.InStep = true
	m.want("cloud-init init", "", 0)
	daemon.want(t, "apply")
}

func TestFilesOutrankTheUserData(t *testing.T) {
	m := newMachine(t)
	m.must(m.write("/more", []byte("timezone: UTC\n"), 0o644))
	for _, userData := range []string{"", "#cloud-config\ntimezone: Europe/Oslo\n"} {
		joined, err := withFiles([]byte(userData), []string{m.path("/more")})
		m.must(err)
		if config, findings := userdata.Load(t.Context(), userdata.Input{UserData: joined}); config.Timezone != "UTC" || findings.HasErrors() {
			t.Errorf("the zone is %q: %v", config.Timezone, findings)
		}
	}
}

func TestSchemaFailsOnWhatCloudInitRefuses(t *testing.T) {
	m := newMachine(t)
	for text, code := range map[string]int{
		"#cloud-config\nlxd: {a: b}": 0, "#!/bin/sh\ntrue": 0, "#cloud-config\nruncmnd: []": 1, "#cloud-config\nruncmd: [": 1, "runcmd: [ls]": 1,
	} {
		m.must(m.write("/file", []byte(text), 0o644))
		m.wantPart("cloud-init schema -c "+m.path("/file"), []string{"Valid schema /", "Invalid user-data /"}[code], code)
	}
}

func TestBlameHasThisBootsStepsByLength(t *testing.T) {
	start := time.Unix(1000, 0)
	ended := func(name string, after, milliseconds int64) status.Step {
		return status.Step{Name: name, DurationMS: milliseconds, Condition: status.Condition{State: "done", Since: time.Unix(1000+after, 0)}}
	}
	text, _ := newTimeline(start, start, []status.Step{ended("old", -5, 9000), ended("a", 1, 20), ended("b", 3, 1500)}).format("blame")
	if want := "-- Boot Record 01 --\n     01.50000s (b)\n     00.02000s (a)\n\n1 boot records analyzed\n"; string(text) != want {
		t.Errorf("got %q", text)
	}
}

func TestStatusIsNotStartedAfterClean(t *testing.T) {
	m := newMachine(t)
	m.StopDaemon = func(context.Context) error { return nil }
	m.agentStopped = func(context.Context) bool { return true }
	m.beginWith("i-1", "")
	m.must(m.finish([]string{"cloud-config/runcmd: exit status 1"}))
	m.want("cloud-init status", "status: error\n", 1)
	m.want("cloud-init clean", "", 0)
	m.want("cloud-init status --wait", "status: not started\n", 0)
}
