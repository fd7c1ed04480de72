package cloudinit

import (
	"os"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/host"
)

const (
	failedStatus = `{"v1": {"init": {"start": 1, "finished": 2, "errors": ["('users_groups', Error('useradd --password s3cr3t'))"]},
		"modules-final": {"start": 3, "finished": 4, "errors": ["('scripts-user', RuntimeError('Runparts: 1 failures'))"]}}}`
	unfinishedStatus = `{"v1": {"stage": "modules-final", "init": {"start": 1, "finished": 2, "errors": []}, "modules-final": {"start": 3}}}`
	goodStatus       = `{"v1": {"init": {"start": 1, "finished": 2, "errors": []}, "modules-final": {"start": 3, "finished": 4, "errors": []}}}`
)

func afterCloudInit(t *testing.T, status string) *machine {
	m := newMachine(t)
	for name, text := range map[string]string{instanceIDFile: "i-1\n", instanceDir("i-1") + "/sem/config_ssh": "", lastStatus: status} {
		m.must(m.write(name, []byte(text), 0o644))
	}
	return m
}

// boot returns the warning of a whole boot, or "".
func (m *machine) boot(id string, failures ...string) string {
	m.t.Helper()
	m.reboot()
	m.must(m.start())
	m.beginWith(id, "")
	m.must(os.MkdirAll(m.path(host.JournalDir), 0o700))
	m.must(m.finish(failures))
	warning, _ := m.inheritedFailure(id)
	return warning.Message
}

func TestCloudInitsFailureOutlastsReboots(t *testing.T) {
	for status, want := range map[string]string{
		failedStatus:     "cloud-init had failed in users_groups, scripts-user before",
		unfinishedStatus: "cloud-init had not finished before",
	} {
		m := afterCloudInit(t, status)
		for range 3 {
			if got := m.boot("i-1"); !strings.HasPrefix(got, want) || strings.Contains(got, "s3cr3t") {
				t.Errorf("the warning is %q, want %q and no secret", got, want)
			}
		}
		if got := m.boot("i-2"); got != "" {
			t.Errorf("another instance is warned: %s", got)
		}
		m.must(m.remove(instanceDir("i-1") + failureFile))
		if got := m.boot("i-1"); got != "" {
			t.Errorf("the warning outlasts its record: %s", got)
		}
	}
}

func TestOnlyCloudInitsOwnFailureIsInherited(t *testing.T) {
	m := afterCloudInit(t, goodStatus)
	if got := m.boot("i-1", "step x failed") + m.boot("i-1", "step x failed"); got != "" {
		t.Errorf("after Landfall's own failure: %s", got)
	}
	m.must(m.handBack())
	m.must(os.RemoveAll(m.path(host.StateDir)))
	if got := m.boot("i-1"); got != "" {
		t.Errorf("after a purge and a new install: %s", got)
	}

	m = afterCloudInit(t, failedStatus)
	m.must(m.write(instanceDir("i-1")+pendingMark, nil, 0o644))
	if got := m.boot("i-1"); got != "" || m.alreadyProvisioned("i-1") {
		t.Errorf("a cloud-init that only failed to install Landfall counts as having provisioned: %q", got)
	}
}

func TestHandBackMarksOnlyWhatLandfallSetUp(t *testing.T) {
	m := afterCloudInit(t, goodStatus)
	m.must(m.link(instanceLink, instanceDir("i-1")))
	m.must(m.write(instanceLink+pendingMark, nil, 0o644))
	marks := []string{instanceLink + "/sem/config_scripts_user", instanceLink + "/sem/config_disk_setup", instanceLink + removedMark,
		cloudDir + "/sem/config_scripts_per_once.once"}
	m.must(m.handBack())
	m.wantFiles(false, marks...)

	m.boot("i-1")
	m.must(m.handBack())
	m.wantFiles(true, marks...)
	m.must(m.handBack())
	if m.alreadyProvisioned("i-1") {
		t.Error("Landfall, installed again, would believe its own marks, and not its journal")
	}
	m.must(os.RemoveAll(m.path(host.StateDir)))
	if !m.alreadyProvisioned("i-1") {
		t.Error("Landfall, installed again without its journal, would set the instance up a second time")
	}
}

func TestWhatCloudInitSetUpStaysSetUpAfterARemoval(t *testing.T) {
	m := afterCloudInit(t, goodStatus)
	m.boot("i-1")
	m.must(m.handBack())
	if !m.alreadyProvisioned("i-1") {
		t.Error("Landfall, installed again, would repeat cloud-init's work")
	}
}
