package modules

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
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/systemd"
)

// scratch is a directory that stands for a machine. Its system runs no program and
// changes nothing outside it, but notes what it is asked to do.
type scratch struct {
	t        *testing.T
	root     string
	distro   userdata.Distro
	instance userdata.Instance
	reboots  []string
	task     recorder

	// calls are the tools and commands so far, as "ARGV", "ARGV < INPUT" or "USER: ARGV".
	calls []string
	// tools answer the calls that begin with their key. Any other succeeds in silence.
	tools map[string]func(host.Tool) (string, error)
	// missing programs are not installed.
	missing []string
	// units holds the state of those that are not inactive.
	units    map[string]string
	hostname string
	fstab    []string
}

func (s *scratch) Output(_ context.Context, tool host.Tool) (string, error) {
	call := strings.ReplaceAll(strings.Join(tool.Argv, " "), s.root, "")
	manner := map[bool]string{true: "(in the background) "}[tool.Background]
	s.calls = append(s.calls, strings.TrimSuffix(manner+call+" < "+tool.Input, " < "))
	for prefix, answer := range s.tools {
		if strings.HasPrefix(call, prefix) {
			return answer(tool)
		}
	}
	return "", nil
}

func (s *scratch) HasTool(name string) bool { return !slices.Contains(s.missing, name) }

func (s *scratch) Unit(_ context.Context, name string) (systemd.UnitState, error) {
	if s.units[name] == "not-found" {
		return systemd.UnitState{Load: "not-found", Active: "inactive"}, nil
	}
	return systemd.UnitState{Load: "loaded", Active: cmp.Or(s.units[name], "inactive")}, nil
}

func (s *scratch) Jobs(context.Context) (jobs []systemd.Job, _ error) {
	for unit, state := range s.units {
		if state == "activating" {
			jobs = append(jobs, systemd.Job{Unit: unit, Running: true})
		}
	}
	return jobs, nil
}

func (s *scratch) SetHostname(name string) error { s.hostname = name; return nil }

func (s *scratch) EditFstab(change func([]string) []string) error {
	s.fstab = change(s.fstab)
	return nil
}

// answer has a tool print output.
func (s *scratch) answer(prefix, output string) {
	s.tools[prefix] = func(host.Tool) (string, error) { return output, nil }
}

// refuse has a tool exit with an error.
func (s *scratch) refuse(prefix string) {
	s.tools[prefix] = func(host.Tool) (string, error) { return "", errRefused }
}

var errRefused = fmt.Errorf("refused%.0w", &exec.ExitError{})

// planNamed plans all the parts that a module has in a stage.
func planNamed(name string, stage Stage) func(*planner) []job {
	return func(p *planner) (jobs []job) {
		for _, module := range modules {
			if module.name == name && module.stage == stage {
				jobs = append(jobs, module.jobs(p)...)
			}
		}
		return jobs
	}
}

// exit has the commands that begin with prefix end with a status.
func (s *scratch) exit(prefix string, status int) {
	s.task.exec = func(bootstrap.Command) error {
		if strings.HasPrefix(s.calls[len(s.calls)-1], prefix) {
			return &bootstrap.ExitError{Code: status}
		}
		return nil
	}
}

// wantCalls checks the calls of the last run.
func (s *scratch) wantCalls(want ...string) {
	s.t.Helper()
	if !slices.Equal(s.calls, want) {
		s.t.Errorf("got calls\n\t%s\nwant\n\t%s", strings.Join(s.calls, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func (s *scratch) wantMode(path string, want os.FileMode) {
	s.t.Helper()
	if info, err := os.Stat(s.path(path)); err != nil || info.Mode().Perm() != want {
		s.t.Errorf("%s: got %v, %v; want mode %v", path, info, err, want)
	}
}

func (s *scratch) read(path string) string {
	data, _ := os.ReadFile(s.path(path))
	return string(data)
}

// recorder is a task that runs nothing.
type recorder struct {
	strings.Builder
	warnings, commands []string
	resumed            bool
	exec               func(bootstrap.Command) error
	of                 *scratch
}

func (r *recorder) Warn(code, message string) { r.warnings = append(r.warnings, code+": "+message) }
func (r *recorder) Resumed() bool             { return r.resumed }
func (r *recorder) Progress(string)           {}

func (r *recorder) Exec(_ context.Context, command bootstrap.Command) error {
	r.commands = append(r.commands, strings.Join(command.Argv, " "))
	// The options that every call of apt-get has are left out.
	argv := slices.DeleteFunc(slices.Clone(command.Argv), func(word string) bool {
		return command.Argv[0] == "apt-get" && strings.HasPrefix(word, "--")
	})
	call := strings.Join(slices.Concat(slices.DeleteFunc(slices.Clone(command.Env), isAptSetting), argv), " ") + command.Script
	r.of.calls = append(r.of.calls, strings.TrimPrefix(command.User+": "+strings.ReplaceAll(call, r.of.root, ""), ": "))
	if r.exec == nil {
		return nil
	}
	return r.exec(command)
}

func isAptSetting(variable string) bool { return strings.HasPrefix(variable, "DEBIAN_FRONTEND=") }

func newScratch(t *testing.T) *scratch {
	s := &scratch{t: t, root: t.TempDir(), distro: userdata.Distro{ID: "debian", Codename: "trixie"}}
	s.task.of, s.tools, s.units = s, map[string]func(host.Tool) (string, error){}, map[string]string{}
	s.instance = userdata.Instance{Platform: "nocloud", ID: "i-1"}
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
	return &machine{task: &s.task, system: s, root: s.root, env: env}
}

// try runs the jobs that plan makes of user-data, up to the first that fails.
func (s *scratch) try(plan func(*planner) []job, text string) error {
	s.t.Helper()
	cfg, env := load(s.t, s.distro, text)
	env.Instance, env.Root = s.instance, os.DirFS(s.root)
	jobs := plan(newPlanner(cfg, env))
	if len(jobs) == 0 {
		s.t.Fatal("nothing was planned")
	}
	s.task.warnings, s.calls = nil, nil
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
