package bootstrap

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestNotesHoldForTheirInstanceAndDamageIsNeverForgotten(t *testing.T) {
	m := newMachine(t)
	if r := m.open(); r.SetNote("disk", "used") != nil || r.Provisioned() {
		t.Fatal("a note is not stored, or counts as a step")
	}
	if text, err := m.reboot().Note("disk"); text != "used" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
	if err := os.WriteFile(m.journal(), []byte("garbage"), 0o600); err != nil {
		t.Fatal(err)
	}
	r, step := m.reboot(), m.step("s")
	if err := r.Skip(step, "it ran"); err != nil {
		t.Fatal(err)
	}
	if repaired, err := r.Mend([]Step{step}); len(repaired) != 1 || err != nil {
		t.Fatal(repaired, err)
	}
	if _, err := m.reboot().Note("disk"); !errors.Is(err, ErrNotesLost) {
		t.Errorf("got %v", err)
	}
	m.instance = "i-2"
	if text, err := m.reboot().Note("disk"); text != "" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestJournalThatIsMovedAwayWhileItIsOpenedIsNotDamaged(t *testing.T) {
	m := newMachine(t)
	m.expect(m.open(), m.step("s"), Done, 1)
	dir := filepath.Dir(m.journal())
	for range 2000 {
		var moving sync.WaitGroup
		moving.Go(func() { _ = os.Rename(dir, dir+".aside") })
		result := m.open().Inspect(m.step("s"))
		moving.Wait()
		if err := os.Rename(dir+".aside", dir); err != nil || result.State == Failed {
			t.Fatal(result.Reason, err)
		}
	}
}

func TestImageKeepsOnlySuccesses(t *testing.T) {
	m := newMachine(t)
	step := m.step("s", errBroken, nil)
	step.Per, step.KeepFailure = PerImage, true
	m.expect(m.open(), step, Failed, 1)
	m.instance = "i-2"
	m.expect(m.reboot(), step, Done, 2)
	if m.open().Provisioned() {
		t.Error("an image's record counts as the instance's")
	}
}
