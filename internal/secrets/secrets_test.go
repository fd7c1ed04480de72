package secrets

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata"
)

// once returns a value, or the first reason to wait.
func once(t *testing.T, s Supply, secret userdata.Secret) (result string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	value, _ := s.Variable(ctx, secret, func(reason string) { result = reason; cancel() })
	return result + value
}

func TestAFileAsPeopleSaveItGivesTheSameVariable(t *testing.T) {
	file := t.TempDir() + "/token"
	for saved, want := range map[string]string{
		"a b":                      "a b",
		"a b\n":                    "a b",
		"\ufeffa b\r\n\r\n":        "a b",
		"a\r\nb\r\n":               "a\nb",
		" a\xff ":                  " a\xff ",
		"\n":                       "the file gives nothing",
		"\xff\xfea\x00":            "the file has a NUL byte, which no variable can hold; save text as UTF-8, and other data as base64",
		strings.Repeat("a", 65537): "the file gives over 64 KiB, which is too much for a variable",
	} {
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := once(t, Supply{}, userdata.Secret{File: file}); got != want {
			t.Errorf("%.20q gives %.100q, want %q", saved, got, want)
		}
	}
}

func TestNoReasonQuotesACommand(t *testing.T) {
	for script, want := range map[string]string{
		"echo warning >&2; test -n \"$HOME\"; echo value": "value",
		"#!/bin/bash\necho {a,b}":                         "a b",
		"echo sesame; echo sesame >&2; exit 2":            "the command ended with exit status 2; run it by hand to see why, since its output is never shown",
		"sesame":                                          "the command cannot be started; check that its program is installed",
		"head -c 9000000 /dev/zero":                       "the command gives over 8 MiB",
	} {
		if got := once(t, Supply{}, userdata.Secret{Command: userdata.Command{Script: script}}); got != want {
			t.Errorf("%q gives %q, want %q", script, got, want)
		}
	}
	if got := once(t, Supply{}, userdata.Secret{Name: "a"}); !strings.Contains(got, "this machine has no controller") {
		t.Errorf("without a source, got %q", got)
	}
}

func TestSeenKeepsTheLatestValues(t *testing.T) {
	var seen Seen
	for i := range 1000 {
		seen.Add(fmt.Sprintln("token", i))
		seen.Add("in use")
	}
	if values := seen.Values(); len(values) != 256 || !slices.Equal(values[254:], []string{"token 999", "in use"}) {
		t.Errorf("got %d values, that end in %q", len(values), values[len(values)-2:])
	}
}
