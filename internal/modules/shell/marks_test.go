package shell

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// bench runs scripts in a real shell that finds only harmless programs.
type bench struct {
	t          *testing.T
	shell, dir string
}

func eachShell(t *testing.T, test func(*testing.T, bench)) {
	for _, name := range []string{"dash", "bash"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := bench{t, need.Program(t, name), t.TempDir()}
			must(t, os.Symlink(need.Program(t, "cat"), filepath.Join(b.dir, "cat")))
			for _, stub := range []string{"reboot", "sync"} {
				must(t, durable.WriteFile(filepath.Join(b.dir, stub), []byte("#!/bin/sh\n"), 0o700))
			}
			test(t, b)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b bench) run(text string) (output string, status int) {
	file := filepath.Join(b.dir, "script")
	must(b.t, os.WriteFile(file, []byte(text), 0o600))
	cmd := exec.Command(b.shell, file)
	cmd.Dir, cmd.Env = b.dir, []string{"PATH=" + b.dir}
	data, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		must(b.t, err)
	}
	return string(data), cmd.ProcessState.ExitCode()
}

// compare fails the test if marks change what a script prints or returns.
func (b bench) compare(script Script) (failures []string, marks string) {
	b.t.Helper()
	file := filepath.Join(b.dir, "it's marks")
	must(b.t, os.WriteFile(file, nil, 0o600))
	marked := script.Mark(file)
	wantOutput, wantStatus := b.run(script.Text)
	output, status := b.run(marked.Text)
	if output != wantOutput || status != wantStatus {
		b.t.Errorf("with marks: status %d and %q\nwithout: status %d and %q\n%s", status, output, wantStatus, wantOutput, marked.Text)
	}
	data, err := os.ReadFile(file)
	must(b.t, err)
	for _, failure := range marked.Failures(string(data), status) {
		failures = append(failures, failure.String())
	}
	return failures, string(data)
}

func entries(texts ...string) Script {
	var commands []userdata.Command
	for _, text := range texts {
		commands = append(commands, userdata.Command{Script: text})
	}
	return Join(commands)
}

func TestFailedEntriesAreNamed(t *testing.T) {
	failed := func(entry int, program string, status int) string {
		return fmt.Sprintf("entry %d (%s) exited with status %d", entry, program, status)
	}
	tests := map[string]struct {
		script Script
		want   []string
	}{
		"none":              {entries("true", "echo a"), nil},
		"not found":         {entries("true", "nosuch --token=secret", "true"), []string{failed(2, "nosuch", 127) + ": command not found"}},
		"last":              {entries("false", "true", "false"), []string{failed(1, "false", 1), failed(3, "false", 1)}},
		"null entry counts": {entries("", "false", "", "true"), []string{failed(2, "false", 1)}},
		"status carries":    {entries("(exit 7)", `echo "$?"`), []string{failed(1, "a command", 7)}},
		"set -e stops":      {entries("set -e", "false", "echo never"), []string{failed(2, "false", 1)}},
		"set -e exception":  {entries("set -e", "false && true", "echo $?"), []string{failed(2, "false && true", 1)}},
		"exit":              {entries("true", "exit 3", "echo never"), []string{failed(2, "exit", 3)}},
		"secret assignment": {entries("TOKEN=secret false", "true"), []string{failed(1, "false", 1)}},
		"several commands":  {entries("false; true", "true\nfalse", "true"), []string{failed(2, "false", 1)}},
		"comments":          {entries("false # why", "# alone", "true"), []string{failed(1, "false", 1)}},
		"output redirected": {entries("exec >/dev/null 2>&1", "false", "true"), []string{failed(2, "false", 1)}},
		"unparsable":        {entries("false", "echo a", "if then"), nil},
		"if over entries": {
			entries("if true; then", "echo in", "false", "fi", "echo $?"),
			[]string{"entries 1 to 4 (if) exited with status 1"},
		},
		"here-document over entries": {
			entries("cat <<EOF", "false", "echo $?", "EOF", "false", "true"),
			[]string{failed(5, "false", 1)},
		},
		"continued line": {entries(`false \`, "more", "true"), []string{"entries 1 to 2 (false) exited with status 1"}},
		"list": {
			Join([]userdata.Command{{Argv: []string{"echo", "it's $HOME; `x`"}}, {Argv: []string{"false", "secret"}}, {Argv: []string{"mysql -psecret"}}}),
			[]string{failed(2, "false", 1), failed(3, "a command", 127) + ": command not found"},
		},
	}
	eachShell(t, func(t *testing.T, b bench) {
		for name, test := range tests {
			if got, _ := b.compare(test.script); !cmp.Equal(got, test.want) {
				t.Errorf("%s: got %q, want %q", name, got, test.want)
			}
		}
	})
}

func TestScriptsCannotTell(t *testing.T) {
	pieces := [][]string{
		{"true"}, {"false"}, {"nosuch"}, {`echo "$? $# $LINENO"`}, {"set -e"}, {"set +e"}, {"set -u"}, {"set -C"},
		{"set -x", "false", ": traced", "set +x"}, {"set -v"}, {"set -- a b"}, {`echo "$@"`}, {"! true"}, {"false || false"},
		{"false && true"}, {"cd /"}, {"pwd"}, {"x=$(false)"}, {`echo "${x-unset}"`}, {"echo $-"}, {"IFS=e"},
		{`trap 'echo exit $?' EXIT`}, {"trap 'echo err' ERR"}, {"set -E"}, {"true &", "wait $!"}, {"(exit 5) & wait $!"},
		{"echo a b", `echo "$_"`}, {"false | true", `echo "${PIPESTATUS-}"`}, {"f() {", "return 4", "}", "f"},
		{"echo() { printf 'mine\\n'; }"}, {"for i in 1 2; do", "false", "done"}, {"cat <<'E' && cat <<-F", "a", "E", "\tb", "\tF"},
		{`echo "one`, `two"`}, {"false &&", "true"}, {"case a in", "a) false;;", "esac"}, {`echo $'a\'`, `b' # '`},
		{"[[ a == b ]]"}, {"alias say=echo", "say hi"}, {"echo é ü", "false"}, {"exit"}, {"reboot"},
	}
	eachShell(t, func(_ *testing.T, b bench) {
		random := rand.New(rand.NewPCG(6, 4))
		for range 100 {
			var texts []string
			for range 7 {
				texts = append(texts, pieces[random.IntN(len(pieces))]...)
			}
			b.compare(entries(texts...))
		}
	})
}

func TestLastActIsMarkedOnlyWhenReached(t *testing.T) {
	tests := map[string]Shutdown{
		"echo a\nreboot":                        Reboot,
		"reboot -f >/dev/null 2>&1 # now":       Reboot,
		"true && reboot":                        Reboot,
		"false && reboot":                       Nothing,
		"reboot || true":                        Reboot,
		"reboot\nexit 0":                        Reboot,
		"if true; then reboot; fi":              Reboot,
		"if false; then reboot; else true; fi":  Nothing,
		"case a in a) reboot ;; esac":           Reboot,
		"(true; reboot) &":                      Reboot,
		"reboot\ncat /dev/null":                 Nothing,
		"reboot\necho done >log":                Nothing,
		"set -e\nfalse\nreboot":                 Nothing,
		"echo reboot":                           Nothing,
		"cat <<E\nreboot\nE":                    Nothing,
		"false\nif [ $? = 1 ]; then reboot; fi": Reboot,
	}
	eachShell(t, func(t *testing.T, b bench) {
		for text, want := range tests {
			if _, marks := b.compare(Script{Text: "#!/usr/bin/env bash\n" + text + "\n"}); LastAct(marks) != want {
				t.Errorf("%q: got %q, want %q", text, LastAct(marks), want)
			}
		}
	})
}

func TestShutdownCommands(t *testing.T) {
	for want, commands := range map[Shutdown][]string{
		Reboot:   {"/sbin/reboot", "sudo reboot -f", "shutdown -r now", "shutdown --reboot +1", "systemctl --no-block reboot", "exec init 6"},
		PowerOff: {"poweroff", "halt -p", "shutdown -h +60", "shutdown now", "systemctl poweroff"},
		Nothing:  {"shutdown -c", "reboot --help", "systemctl restart ssh", "sudo", "init 3"},
	} {
		for _, command := range commands {
			if got := shutdownOf(strings.Fields(command)); got != want {
				t.Errorf("%s: got %q, want %q", command, got, want)
			}
		}
	}
}

func TestOtherLanguagesAreLeftAlone(t *testing.T) {
	for _, first := range []string{"#!/usr/bin/python3", "#!/usr/bin/env zsh", "#!/usr/bin/env"} {
		script := Script{Text: first + "\nreboot\n"}
		if got := script.Mark("/marks").Text; got != script.Text {
			t.Errorf("got %q", got)
		}
	}
}

func FuzzMark(f *testing.F) {
	f.Add("cat <<E", "E\nfalse && reboot")
	f.Add("if a; then", "(sleep 1; reboot) & fi")
	f.Fuzz(func(t *testing.T, first, second string) {
		script := entries(first, second)
		if marked := script.Mark("/marks"); strings.Count(marked.Text, "\n") != strings.Count(script.Text, "\n") {
			t.Errorf("line numbers moved:\n%s", marked.Text)
		}
	})
}
