// Package moduletest runs the jobs of a module in a directory, without root.
package moduletest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/systemd"
)

// HomeVolume is user-data with the user dev, whose home is a volume.
const HomeVolume = `
users: [{name: dev, ssh_authorized_keys: [ssh-ed25519 DEV]}]
landfall: {volumes: [{name: home, device: LABEL=home, path: /home/dev}]}
`

// Scratch is a directory that stands for a machine. Its system runs no program and
// changes nothing outside it, but notes what it is asked to do.
type Scratch struct {
	t        *testing.T
	root     string
	Distro   userdata.Distro
	Instance userdata.Instance
	Task     recorder

	// Calls are the tools and commands so far, as "ARGV", "ARGV < INPUT" or "USER: ARGV".
	Calls []string
	// Tools answer the calls that begin with their key. Any other succeeds in silence.
	Tools map[string]func(host.Tool) (string, error)
	// Missing programs are not installed.
	Missing []string
	// Units holds the state of those that are not inactive.
	Units    map[string]string
	Hostname string
	Fstab    []string
}

// Output notes a tool in Calls, and answers from Tools.
func (s *Scratch) Output(_ context.Context, tool host.Tool) (string, error) {
	call := strings.ReplaceAll(strings.Join(tool.Argv, " "), s.root, "")
	s.Calls = append(s.Calls, strings.TrimSuffix(call+" < "+tool.Input, " < "))
	for prefix, answer := range s.Tools {
		if strings.HasPrefix(call, prefix) {
			return answer(tool)
		}
	}
	return "", nil
}

// HasTool goes by Missing.
func (s *Scratch) HasTool(name string) bool { return !slices.Contains(s.Missing, name) }

// Unit goes by Units.
func (s *Scratch) Unit(_ context.Context, name string) (systemd.UnitState, error) {
	if s.Units[name] == "not-found" {
		return systemd.UnitState{Load: "not-found", Active: "inactive"}, nil
	}
	return systemd.UnitState{Load: "loaded", Active: cmp.Or(s.Units[name], "inactive")}, nil
}

// SetHostname sets Hostname.
func (s *Scratch) SetHostname(name string) error { s.Hostname = name; return nil }

// EditFstab changes Fstab.
func (s *Scratch) EditFstab(change func([]string) []string) error {
	s.Fstab = change(s.Fstab)
	return nil
}

// Answer has a tool print output.
func (s *Scratch) Answer(prefix, output string) {
	s.Tools[prefix] = func(host.Tool) (string, error) { return output, nil }
}

// Refuse has a tool exit with an error.
func (s *Scratch) Refuse(prefix string) {
	s.Tools[prefix] = func(host.Tool) (string, error) { return "", ErrRefused }
}

// ErrRefused is a tool's exit with an error.
var ErrRefused = fmt.Errorf("refused%.0w", &exec.ExitError{})

// Exit has the commands that begin with prefix end with a status.
func (s *Scratch) Exit(prefix string, status int) {
	s.Task.OnExec = func(bootstrap.Command) error {
		if strings.HasPrefix(s.Calls[len(s.Calls)-1], prefix) {
			return &bootstrap.ExitError{Code: status}
		}
		return nil
	}
}

// WantCalls checks the calls of the last run.
func (s *Scratch) WantCalls(want ...string) {
	s.t.Helper()
	if !slices.Equal(s.Calls, want) {
		s.t.Errorf("got calls\n\t%s\nwant\n\t%s", strings.Join(s.Calls, "\n\t"), strings.Join(want, "\n\t"))
	}
}

// WantMode checks a file's permissions.
func (s *Scratch) WantMode(path string, want os.FileMode) {
	s.t.Helper()
	if info, err := os.Stat(s.Path(path)); err != nil || info.Mode().Perm() != want {
		s.t.Errorf("%s: got %v, %v; want mode %v", path, info, err, want)
	}
}

// ReadFile returns a file's text, or nothing.
func (s *Scratch) ReadFile(path string) string {
	data, _ := os.ReadFile(s.Path(path))
	return string(data)
}

// recorder is a task that runs nothing.
type recorder struct {
	strings.Builder
	Warnings, Commands []string
	IsResumed          bool
	OnExec             func(bootstrap.Command) error
	// Notes are the journal's. With NotesLost, it has been damaged.
	Notes     map[string]string
	NotesLost bool
	of        *Scratch
}

func (r *recorder) Warn(code, message string) { r.Warnings = append(r.Warnings, code+": "+message) }

func (r *recorder) Resumed() bool { return r.IsResumed }

func (r *recorder) Progress(string) {}

func (r *recorder) Note(name string) (string, error) {
	if r.Notes[name] == "" && r.NotesLost {
		return "", bootstrap.ErrNotesLost
	}
	return r.Notes[name], nil
}

func (r *recorder) SetNote(name, text string) error {
	r.Notes[name] = text
	return nil
}

func (r *recorder) Exec(_ context.Context, command bootstrap.Command) error {
	r.Commands = append(r.Commands, strings.Join(command.Argv, " "))
	// The options that every call of apt-get has are left out.
	argv := slices.DeleteFunc(slices.Clone(command.Argv), func(word string) bool {
		return command.Argv[0] == "apt-get" && strings.HasPrefix(word, "--")
	})
	call := strings.Join(slices.Concat(slices.DeleteFunc(slices.Clone(command.Env), isAptSetting), argv), " ") + command.Script
	r.of.Calls = append(r.of.Calls, strings.TrimPrefix(command.User+": "+strings.ReplaceAll(call, r.of.root, ""), ": "))
	if r.OnExec == nil {
		return nil
	}
	return r.OnExec(command)
}

func isAptSetting(variable string) bool { return strings.HasPrefix(variable, "DEBIAN_FRONTEND=") }

// New returns a Debian machine with the users root and dev.
func New(t *testing.T) *Scratch {
	s := &Scratch{t: t, root: t.TempDir(), Distro: userdata.Distro{ID: "debian", Codename: "trixie"}}
	s.Task.of, s.Tools, s.Units = s, map[string]func(host.Tool) (string, error){}, map[string]string{}
	s.Task.Notes = map[string]string{}
	s.Instance = userdata.Instance{Platform: "nocloud", ID: "i-1"}
	// Both are whoever runs the test, who can give files to nobody else.
	s.WriteFile("/etc/passwd", fmt.Sprintf("root:x:%d:%d::/root:/bin/sh\ndev:x:%[1]d:%[2]d::/home/dev:/bin/sh\n", os.Getuid(), os.Getgid()))
	s.WriteFile("/etc/group", fmt.Sprintf("root:x:%d:\ndev:x:%[1]d:\n", os.Getgid()))
	s.WriteFile("/bin/sh", "")
	return s
}

// Load parses user-data, which is cloud-config unless it begins with #.
func Load(t *testing.T, distro userdata.Distro, text string) (*userdata.Config, module.Env) {
	t.Helper()
	instance := userdata.Instance{Platform: "nocloud", ID: "i-1"}
	if !strings.HasPrefix(text, "#") {
		text = "#cloud-config\n" + text
	}
	cfg, findings := userdata.Load(t.Context(), userdata.Input{Image: userdata.Image{Distro: distro}, UserData: []byte(text), Instance: instance})
	if findings.HasErrors() {
		t.Fatal(findings)
	}
	return cfg, module.Env{Instance: instance, Volumes: volumes.Plan(cfg), Mounted: func(string) bool { return true }}
}

// Machine returns what a job changes the directory through.
func (s *Scratch) Machine(env module.Env) *module.Machine {
	return &module.Machine{Task: &s.Task, System: s, Root: s.root, Env: env}
}

// Try runs the jobs that plan makes of user-data, up to the first that fails.
func (s *Scratch) Try(plan func(*module.Planner) []module.Job, text string) error {
	s.t.Helper()
	cfg, env := Load(s.t, s.Distro, text)
	env.Instance, env.Root = s.Instance, os.DirFS(s.root)
	jobs := plan(PlannerOf(cfg, env))
	if len(jobs) == 0 {
		s.t.Fatal("nothing was planned")
	}
	s.Task.Warnings, s.Calls = nil, nil
	for _, job := range jobs {
		if err := job.Run(s.t.Context(), s.Machine(env)); err != nil {
			return err
		}
	}
	return nil
}

// Run is Try for jobs that must succeed.
func (s *Scratch) Run(plan func(*module.Planner) []module.Job, text string) {
	s.t.Helper()
	s.Must(s.Try(plan, text))
}

// Must ends the test on an error.
func (s *Scratch) Must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Path returns where a file really is.
func (s *Scratch) Path(path string) string { return filepath.Join(s.root, path) }

// WriteFile writes a file, and makes its directories.
func (s *Scratch) WriteFile(path, text string) {
	s.t.Helper()
	s.Must(os.MkdirAll(filepath.Dir(s.Path(path)), 0o755))
	s.Must(os.WriteFile(s.Path(path), []byte(text), 0o644))
}

// Link makes a symlink.
func (s *Scratch) Link(path, target string) {
	s.t.Helper()
	s.Must(os.MkdirAll(filepath.Dir(s.Path(path)), 0o755))
	s.Must(os.Symlink(target, s.Path(path)))
}

// Want checks a file's text.
func (s *Scratch) Want(path, want string) {
	s.t.Helper()
	if got, err := os.ReadFile(s.Path(path)); err != nil || string(got) != want {
		s.t.Errorf("%s: got %q, %v; want %q", path, got, err, want)
	}
}

// WantNo checks that there is no such file.
func (s *Scratch) WantNo(path string) {
	s.t.Helper()
	if _, err := os.Lstat(s.Path(path)); err == nil {
		s.t.Errorf("%s exists", path)
	}
}

// WantWarnings checks how each warning of the last run begins.
func (s *Scratch) WantWarnings(want ...string) {
	s.t.Helper()
	ok := len(s.Task.Warnings) == len(want)
	for i := 0; ok && i < len(want); i++ {
		ok = strings.HasPrefix(s.Task.Warnings[i], want[i])
	}
	if !ok {
		s.t.Errorf("got warnings %q, want %q", s.Task.Warnings, want)
	}
}

// WantError checks that an error's text has want.
func WantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

// PlannerOf returns a planner for which no module list leaves a module out.
func PlannerOf(config *userdata.Config, env module.Env) *module.Planner {
	return &module.Planner{Config: config, Env: env}
}
