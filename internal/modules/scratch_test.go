package modules

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// scratch is a directory that stands for a machine. Only jobs that do no more than
// write files and spawn commands may run on it: the others are tested in
// containers, since the tools that they call would change the real machine.
type scratch struct {
	t       *testing.T
	root    string
	distro  userdata.Distro
	reboots []string
	task    recorder
}

// recorder is a task that runs nothing.
type recorder struct {
	strings.Builder
	warnings, commands []string
	resumed            bool
	exec               func(bootstrap.Command) error
}

func (r *recorder) Warn(code, message string) { r.warnings = append(r.warnings, code+": "+message) }
func (r *recorder) Resumed() bool             { return r.resumed }
func (r *recorder) Progress(string)           {}

func (r *recorder) Exec(_ context.Context, command bootstrap.Command) error {
	r.commands = append(r.commands, strings.Join(command.Argv, " "))
	if r.exec == nil {
		return nil
	}
	return r.exec(command)
}

func newScratch(t *testing.T) *scratch {
	s := &scratch{t: t, root: t.TempDir(), distro: userdata.Distro{ID: "debian", Codename: "trixie"}}
	// Both are whoever runs the test, who can give files to nobody else.
	s.write("/etc/passwd", fmt.Sprintf("root:x:%d:%d::/root:/bin/sh\ndev:x:%[1]d:%[2]d::/home/dev:/bin/sh\n", os.Getuid(), os.Getgid()))
	s.write("/etc/group", fmt.Sprintf("root:x:%d:\ndev:x:%[1]d:\n", os.Getgid()))
	s.write("/bin/sh", "")
	return s
}

func load(t *testing.T, distro userdata.Distro, text string) (*userdata.Config, Env) {
	t.Helper()
	instance := userdata.Instance{Platform: "nocloud", ID: "i-1"}
	if !strings.HasPrefix(text, "#") {
		text = "#cloud-config\n" + text
	}
	cfg, findings := userdata.Load(t.Context(), userdata.Input{Image: userdata.Image{Distro: distro}, UserData: []byte(text), Instance: instance})
	if findings.HasErrors() {
		t.Fatal(findings)
	}
	return cfg, Env{Instance: instance, Volumes: volumes.Plan(cfg), Mounted: func(string) bool { return true }}
}

func (s *scratch) machine(env Env) *machine {
	env.RebootScheduled = func(reason string) { s.reboots = append(s.reboots, reason) }
	return &machine{task: &s.task, root: s.root, env: env}
}

// try runs the jobs that plan makes of user-data, up to the first that fails.
func (s *scratch) try(plan func(*planner) []job, text string) error {
	s.t.Helper()
	cfg, env := load(s.t, s.distro, text)
	jobs := plan(&planner{cfg, env})
	if len(jobs) == 0 {
		s.t.Fatal("nothing was planned")
	}
	s.task.warnings = nil
	for _, job := range jobs {
		if err := job.run(s.t.Context(), s.machine(env)); err != nil {
			return err
		}
	}
	return nil
}

func (s *scratch) run(plan func(*planner) []job, text string) {
	s.t.Helper()
	s.must(s.try(plan, text))
}

func (s *scratch) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scratch) path(path string) string { return filepath.Join(s.root, path) }

func (s *scratch) write(path, text string) {
	s.t.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(path)), 0o755))
	s.must(os.WriteFile(s.path(path), []byte(text), 0o644))
}

func (s *scratch) link(path, target string) {
	s.t.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(path)), 0o755))
	s.must(os.Symlink(target, s.path(path)))
}

func (s *scratch) want(path, want string) {
	s.t.Helper()
	if got, err := os.ReadFile(s.path(path)); err != nil || string(got) != want {
		s.t.Errorf("%s: got %q, %v; want %q", path, got, err, want)
	}
}

func (s *scratch) wantNo(path string) {
	s.t.Helper()
	if _, err := os.Lstat(s.path(path)); err == nil {
		s.t.Errorf("%s exists", path)
	}
}

// wantWarnings checks how each warning of the last run begins.
func (s *scratch) wantWarnings(want ...string) {
	s.t.Helper()
	ok := len(s.task.warnings) == len(want)
	for i := 0; ok && i < len(want); i++ {
		ok = strings.HasPrefix(s.task.warnings[i], want[i])
	}
	if !ok {
		s.t.Errorf("got warnings %q, want %q", s.task.warnings, want)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
