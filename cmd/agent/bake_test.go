package main

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/status"
)

func TestBakeAndTrySayWhichFlagsGoTogether(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, want := range map[string]string{
		"bake":                          "give either --root",
		"try --root a --image b":        "give either --root",
		"bake --image a":                "name the file to write with --output",
		"bake --root a --size 2G":       "go with --image",
		"bake --root a --output b":      "go with --image",
		"bake --image . --output b":     ". is a directory; give it with --root",
		"try --root /proc/self/cmdline": "is not a directory; give a disk image with --image",
	} {
		withUserData("#cloud-config\n", strings.Fields(line)...).want(t, status.ExitUsage, want)
	}
}
