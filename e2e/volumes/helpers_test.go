//go:build e2e || vm

// Package volumes tests the volumes of booted machines.
package volumes

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const work = "a year of work"

// withWork puts a file named precious on a formatted disk, all of it owned by uid.
func withWork(d *rig.Disk, uid int) *rig.Disk {
	return d.Mounted(func(dir string) error {
		file := filepath.Join(dir, "precious")
		if err := os.WriteFile(file, []byte(work), 0o644); err != nil {
			return err
		}
		if err := os.Chown(file, uid, uid); err != nil {
			return err
		}
		return os.Chown(dir, uid, uid)
	})
}

// waitVolume waits for a volume to have a state and a code.
func waitVolume(m *rig.Machine, name string, state status.State, code string) (found status.Volume) {
	m.WaitStatus("volume "+name+" to be "+string(state)+" "+code, func(s status.Status) bool {
		i := slices.IndexFunc(s.Volumes, func(v status.Volume) bool { return v.Name == name && v.State == state && v.Code == code })
		if i >= 0 {
			found = s.Volumes[i]
		}
		return i >= 0
	})
	return found
}

func wantWarning(t *testing.T, s status.Status, code, text string) {
	t.Helper()
	if !slices.ContainsFunc(s.Warnings, func(w status.Warning) bool { return w.Code == code && strings.Contains(w.Message, text) }) {
		t.Errorf("no warning %s with %q in %+v", code, text, s.Warnings)
	}
}

func wantText(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%q lacks %q", got, text)
		}
	}
}
