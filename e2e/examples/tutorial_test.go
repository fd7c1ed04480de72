//go:build e2e

package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
)

const (
	hostPrompt    = "$ "
	machinePrompt = "root@rehearsal:~# "
	// separator is printed before each command, to tell their outputs apart.
	separator = "--- next command ---"
)

var (
	savedAs = regexp.MustCompile("Save this as\\s+`([^`]+)`:\\s*$")
	// unstable is what differs from run to run: lengths of time, shares of it, and loop devices.
	unstable = regexp.MustCompile(`\b(\d+m)?\d[\d.]*m?s\b|\d+%|/dev/loop\d+`)
)

// A typed command is one that a page shows after a prompt, with the lines that follow it.
type typed struct {
	command, output string
	inMachine       bool
}

// A lesson is what a page asks its reader to do.
type lesson struct {
	files map[string]string
	typed []typed
	// slow has the lines of sh blocks, which build programs and download systems.
	slow []string
}

func lessonOf(t *testing.T, page string) lesson {
	t.Helper()
	l := lesson{files: map[string]string{}}
	for _, match := range fenced.FindAllStringSubmatchIndex(page, -1) {
		language, text := page[match[4]:match[5]], page[match[6]:match[7]]
		if name := savedAs.FindStringSubmatch(page[:match[0]]); name != nil {
			l.files[name[1]] = text
			continue
		}
		for line := range strings.Lines(text) {
			onHost, isOnHost := strings.CutPrefix(line, hostPrompt)
			inMachine, isInMachine := strings.CutPrefix(line, machinePrompt)
			switch {
			case language == "sh":
				l.slow = append(l.slow, strings.TrimSpace(line))
			case language == "console" && isOnHost:
				l.typed = append(l.typed, typed{command: strings.TrimSpace(onHost)})
			case language == "console" && isInMachine:
				l.typed = append(l.typed, typed{command: strings.TrimSpace(inMachine), inMachine: true})
			case language == "console" && len(l.typed) > 0:
				l.typed[len(l.typed)-1].output += line
			default:
				t.Fatalf("this line is neither a file to save nor a command to type: %s", line)
			}
		}
	}
	return l
}

// script types the commands in order. Those for a machine are the input of the command before them.
func (l lesson) script() string {
	var script strings.Builder
	for i, c := range l.typed {
		script.WriteString("echo " + separator + "\n" + c.command)
		nextInMachine := i+1 < len(l.typed) && l.typed[i+1].inMachine
		switch {
		case !c.inMachine && nextInMachine:
			script.WriteString(" <<'SHELL'")
		case c.inMachine && !nextInMachine:
			script.WriteString("\nSHELL")
		}
		script.WriteString("\n")
	}
	return script.String()
}

// shows reports whether output is what a page shows, where a line of "..." stands for any lines.
func shows(page, output string) bool {
	stable := func(line string) string {
		return strings.Join(strings.Fields(unstable.ReplaceAllString(line, "N")), " ") + "\n"
	}
	var pattern, got strings.Builder
	for line := range strings.Lines(page) {
		if line == "...\n" {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(regexp.QuoteMeta(stable(line)))
		}
	}
	for line := range strings.Lines(output) {
		got.WriteString(stable(line))
	}
	return regexp.MustCompile("^" + pattern.String() + "$").MatchString(got.String())
}

func TestTutorial(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	l := lessonOf(t, read(t, "docs/tutorial.md"))
	if len(l.files) == 0 || len(l.typed) < 10 {
		t.Fatalf("found only %d files and %d commands", len(l.files), len(l.typed))
	}
	dir := t.TempDir()
	for name, text := range l.files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// The rig has done what `make bin/agent` and scripts/build-rootfs do, and the test is root.
	prepared := strings.NewReplacer("sudo ", "", "bin/agent", r.Binary("agent"), "/var/tmp/debian", r.BaseDir(""))
	shell := func(script string) rig.Result {
		cmd := exec.Command("sh", "-c", "exec 2>&1\n"+prepared.Replace(script))
		cmd.Dir = dir
		return r.SpawnCommand(cmd).Wait()
	}

	result := shell(l.script())
	outputs := strings.Split(result.Stdout, separator+"\n")[1:]
	if len(outputs) != len(l.typed) {
		t.Fatalf("%d of %d commands ran: %s", len(outputs), len(l.typed), result)
	}
	for i, c := range l.typed {
		if !shows(c.output, outputs[i]) {
			t.Errorf("%s\nThe tutorial shows:\n%s\nThe command printed:\n%s", c.command, c.output, outputs[i])
		}
	}

	// The demo, the packages and the bake have tests of their own. Here they only have to exist as written.
	for _, command := range l.slow {
		words := strings.Fields(strings.TrimPrefix(command, "sudo "))
		switch words[0] {
		case "make":
			if !strings.Contains(strings.ReplaceAll(read(t, "Makefile"), "$(BIN)", "bin"), "\n"+words[1]+":") {
				t.Errorf("%s: the Makefile has no such target", command)
			}
		case "bin/agent":
			if result := shell(command + " --help"); result.Code != 0 {
				t.Errorf("%s: %s", command, result)
			}
		default:
			if _, err := os.Stat(r.Source(words[0])); err != nil {
				t.Errorf("%s: %v", command, err)
			}
		}
	}
}

func TestTheTutorialsTestSeesDifferences(t *testing.T) {
	const page = "failed for 0s: exit status 1\n...\n  home   mounted  /dev/loop3\n"
	for output, want := range map[string]bool{
		"failed for 1m2s: exit status 1\nhome mounted /dev/loop12\n":        true,
		"failed for 36ms: exit status 1\nmore\nhome mounted /dev/loop0\n":   true,
		"failed for 0s: exit status 2\nhome mounted /dev/loop3\n":           false,
		"failed for 0s: exit status 1\nhome mounted /dev/loop3\nan error\n": false,
		"failed for 0s: exit status 1\n":                                    false,
	} {
		if shows(page, output) != want {
			t.Errorf("%q: want a match to be %t", output, want)
		}
	}
}
