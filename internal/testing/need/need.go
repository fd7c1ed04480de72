// Package need owns what happens to a test that cannot run on this machine: it is
// skipped with the reason, or fails when CI=true, where nothing may be left out.
// It also marks the tests that need more time than every change can spend.
package need

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Root ends the test unless it runs as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unmet(t, "root")
	}
}

// Program returns the path of a program, and ends the test if it is not installed.
// It also looks in the sbin folders, which an ordinary user's PATH leaves out.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Unmet(t, "the program %s (make test installs it)", name)
	return ""
}

// Unmet ends a test for want of the thing described.
func Unmet(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := "needs " + fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Long leaves a test out of "make test", which passes -short. "make test-long" runs it.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("is long: make test-long runs it")
	}
}
