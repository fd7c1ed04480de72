package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/systemd"
)

// world is a machine in a synctest bubble, with a real daemon and a real journal.
// Whatever the boot waits for has a name, and can be held back or made to fail.
type world struct {
	t   *testing.T
	dir string
	// These are read when a daemon starts, or apply is called.
	userData string
	// alter changes the setup that is made of it.
	alter func(*setup)
	// own does the work of the steps that it names.
	own  map[string]func(context.Context, *bootstrap.Task) error
	root lockedFS

	d    *daemon
	stop func()

	mu      sync.Mutex
	changed chan struct{}
	boots   int
	bootAt  time.Time
	held    map[string]bool
	faults  map[string]error
	mounted map[string]bool
	// events are what has been done to the machine, in order.
	events   []string
	jobs     []systemd.Job
	foreign  []string
	failures []string
	shutdown *systemd.Shutdown
}

// phasesOfABoot is what a boot of the default world waits for, in order.
var phasesOfABoot = []string{
	"platform", "local-fs.target", "guard", "network.service", "bootcmd", "users", "claim", "home", "files",
	"multi-user.target", "packages", "runcmd", "finish", "tools", "dotfiles", "power", "editor",
}

var stepsOfABoot = []string{"bootcmd", "users", "files", "packages", "runcmd", "finish", "tools", "dotfiles", "power"}

// nicknames are what the tests call the built-in steps that they care about.
var nicknames = map[string]string{
	"cloud-config/bootcmd": "bootcmd", "cloud-config/users_groups": "users", "cloud-config/write_files@home": "files",
	modules.PackagesStep: "packages", "cloud-config/runcmd": "runcmd", "cloud-config/keys_to_console": "finish",
	"cloud-config/power_state_change": "power", "script/per-instance/left": "left", "cloud-config/ansible": "ansible",
}

const worldUserData = `#cloud-config
bootcmd: [a]
users: [dev]
write_files: [{path: /home/file}]
packages: [a]
runcmd: [a]
power_state: {mode: poweroff}
landfall:
  controller: {addresses: ["a:1"], token_file: /token, allow: [config]}
  overrides: {cloud-config/bootcmd: {per: instance}}
  checks: [{name: editor, tcp: "a:1"}]
  teardown: [{name: save, run: a}]
  volumes:
    - {name: home, device: home, path: /home}
  steps:
    - {name: tools, run: a}
    - {name: dotfiles, run: a, per: volume, volume: home}
`

// lockedFS is a root directory that a test may change while the daemon reads it.
type lockedFS struct {
	mu    *sync.Mutex
	files fstest.MapFS
}

func (l lockedFS) Open(name string) (fs.File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.files.Open(name)
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "landfall") // where a sync costs nothing
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, dir: dir, bootAt: time.Now(), changed: make(chan struct{}), stop: func() {},
			held: map[string]bool{}, faults: map[string]error{}, mounted: map[string]bool{},
			userData: worldUserData, alter: func(*setup) {}, own: map[string]func(context.Context, *bootstrap.Task) error{},
			root: lockedFS{new(sync.Mutex), fstest.MapFS{}},
		}
		defer func() { w.stop() }()
		test(w)
	})
}

// edit replaces text in the user-data.
func (w *world) edit(old, replacement string) {
	w.t.Helper()
	if !strings.Contains(w.userData, old) {
		w.t.Fatalf("the user-data lacks %q", old)
	}
	w.userData = strings.Replace(w.userData, old, replacement, 1)
}

// work makes a step note its nickname once it has succeeded.
func (w *world) work(planned modules.Step) bootstrap.Step {
	step, name := planned.Step, cmp.Or(nicknames[planned.Name], planned.Name)
	step.Timeout, step.OnInterrupt, step.VolumePath = 0, bootstrap.RetryInterrupted, w.dir
	if step.Run = w.own[name]; step.Run == nil {
		step.Run = func(ctx context.Context, task *bootstrap.Task) error {
			fmt.Fprintln(task, "output of", name)
			return w.pass(ctx, name)
		}
	}
	return step
}

func stepOf(current Status, name string) Step {
	return *find(current.Steps, func(s *Step) bool { return s.Name == name || nicknames[s.Name] == name })
}

func (w *world) do(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	close(w.changed)
	w.changed = make(chan struct{})
}

func see[T any](w *world, look func() T) T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return look()
}

func (w *world) await(ctx context.Context, condition func() bool) error {
	for ctx.Err() == nil {
		w.mu.Lock()
		met, changed := condition(), w.changed
		w.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// pass waits while name is held, and then fails or notes it.
func (w *world) pass(ctx context.Context, name string) error {
	if err := w.await(ctx, func() bool { return !w.held[name] }); err != nil {
		return err
	}
	err := see(w, func() error { return w.faults[name] })
	if err == nil {
		w.do(func() { w.events = append(w.events, name) })
	}
	return err
}

// settle gives every poll of the boot its turn.
func (w *world) settle() {
	time.Sleep(12 * time.Second)
	synctest.Wait()
}

func (w *world) hold(name string)            { w.do(func() { w.held[name] = true }) }
func (w *world) let(name string)             { w.do(func() { delete(w.held, name) }); w.settle() }
func (w *world) fail(name string, err error) { w.do(func() { w.faults[name] = err }) }
func (w *world) isHeld(name string) bool     { return see(w, func() bool { return w.held[name] }) }

// start ends any daemon, and starts another.
func (w *world) start() {
	w.stop()
	ctx, cancel := context.WithCancel(w.t.Context())
	d := newDaemon(ctx, w, w, daemonFiles{w.runDir() + "/boot.json", w.dir + "/config.json", w.dir + "/log"}, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	w.d, w.stop = d, func() { cancel(); running.Wait() }
	s := w.setup()
	running.Go(func() {
		d.run(func(ctx context.Context) *setup {
			d.tracker.update(func(f *facts) { f.deadline = 30 * time.Minute })
			if w.pass(ctx, "platform") != nil {
				return nil
			}
			return s
		})
	})
	w.settle()
}

func (w *world) runDir() string { return fmt.Sprint(w.dir, "/run-", w.boots) }

func (w *world) setup() *setup {
	w.t.Helper()
	config, findings := userdata.Load(w.t.Context(), userdata.Input{UserData: []byte(w.userData)})
	if findings.HasErrors() {
		w.t.Fatal(findings)
	}
	s := &setup{
		config: config, env: modules.Env{Volumes: volumes.Plan(config), Root: w.root}, warnings: new(warningList), work: w.work,
		runner:        bootstrap.Config{StateDir: w.dir + "/state", RunDir: w.runDir(), LogDir: w.dir + "/log", InstanceID: "i-1", BootID: w.runDir(), NoFlush: true},
		syncSpareKeys: func(context.Context) error { return see(w, func() error { return w.faults["spare keys"] }) },
	}
	s.mounts = &disks{world: w, daemon: w.d, setup: s}
	w.alter(s)
	return s
}

// apply has the running daemon take up the user-data, and returns what it says of the steps.
func (w *world) apply() (said []string) {
	for _, change := range w.d.configurator.adopt(w.t.Context(), w.setup(), true) {
		said = append(said, fmt.Sprint(cmp.Or(nicknames[change.Step], change.Step), " ", change.Runs, ": ", change.Reason))
	}
	w.settle()
	return said
}

// configure is what a controller does.
func (w *world) configure(text string) {
	w.t.Helper()
	if err := w.d.configurator.Configure(w.t.Context(), []byte(text)); err != nil {
		w.t.Fatal(err)
	}
	w.settle()
}

func (w *world) reboot() {
	w.stop()
	w.do(func() { w.boots++; w.bootAt, w.jobs, w.mounted = time.Now(), nil, map[string]bool{} })
	w.start()
}

// ask makes a request as root's client would, and returns its output.
func (w *world) ask(asked request) (string, error) {
	var output strings.Builder
	for name, nickname := range nicknames {
		if nickname == asked.Name {
			asked.Name = name
		}
	}
	err := w.d.api.handle(w.t.Context(), asked, true, func(r reply) error { output.Write(r.Output); return nil })
	return output.String(), err
}

func (w *world) must(asked request) {
	w.t.Helper()
	if _, err := w.ask(asked); err != nil {
		w.t.Fatalf("%s: %v", asked.Op, err)
	}
	w.settle()
}

func (w *world) refused(asked request, reason string) {
	w.t.Helper()
	if _, err := w.ask(asked); err == nil || !strings.Contains(err.Error(), reason) {
		w.t.Fatalf("%s: got %v, want %q", asked.Op, err, reason)
	}
}

func (w *world) want(state status.State, code string, reason ...string) Status {
	w.t.Helper()
	current, _ := w.d.tracker.Watch()
	if current.State != state || current.Code != code || !strings.Contains(current.Reason, strings.Join(reason, "")) {
		w.t.Fatalf("want %s %s %q, but the node is %s:\n%s", state, code, reason, current.Code, current.Text(time.Now()))
	}
	return current
}

// wantEvents compares those events that are among the given names.
func (w *world) wantEvents(among []string, want ...string) {
	w.t.Helper()
	got := slices.DeleteFunc(see(w, func() []string { return slices.Clone(w.events) }), func(event string) bool { return !slices.Contains(among, event) })
	if !slices.Equal(got, want) {
		w.t.Fatalf("happened: %q, want %q", got, want)
	}
}

func (w *world) wantWarnings(codes ...string) {
	w.t.Helper()
	current, _ := w.d.tracker.Watch()
	if !slices.EqualFunc(current.Warnings, codes, func(warning Warning, code string) bool { return warning.Code == code }) {
		w.t.Fatalf("warnings: %v, want %v", current.Warnings, codes)
	}
}

func (w *world) wantGate(name string, open bool) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
	defer cancel()
	if err := w.d.api.handle(ctx, request{Op: opHold, Name: name}, true, nil); (err == nil) != open {
		w.t.Fatalf("gate %s: %v", name, err)
	}
}

// The machine and its systemd.

func (w *world) Uptime() time.Duration {
	return see(w, func() time.Duration { return time.Since(w.bootAt) })
}
func (w *world) Reached(mark string) bool     { return w.isHeld("mark " + mark) }
func (w *world) NetworkUnits() []string       { return []string{"network.service"} }
func (w *world) NetworkFollowsServices() bool { return w.isHeld("NetworkManager") }
func (w *world) PowerOn() time.Duration       { return 0 }
func (w *world) HostKeys() []string           { return []string{"ssh-ed25519 AAAA"} }
func (w *world) DataMounts() []string {
	return see(w, func() []string { return slices.Clone(w.foreign) })
}

func (w *world) PlannedShutdown(context.Context) (systemd.Shutdown, bool) {
	if planned := see(w, func() *systemd.Shutdown { return w.shutdown }); planned != nil {
		return *planned, true
	}
	return systemd.Shutdown{}, false
}

func (w *world) IsMounted(path string) bool {
	return see(w, func() bool { return w.mounted[path[1:]] })
}

func (w *world) Unmount(context.Context, string, bool) error {
	w.do(func() { w.foreign = w.foreign[:len(w.foreign)-1] })
	return nil
}

func (w *world) Finish(failures []string) error {
	w.do(func() { w.failures = failures })
	return nil
}

func (w *world) TryCheck(_ context.Context, c userdata.Check, secrets bootstrap.Secrets) error {
	if w.isHeld(c.Name) || w.isHeld(c.Name+" with "+strings.Join(secrets.Env, " ")) {
		return errors.New("connection refused")
	}
	return nil
}

func (w *world) Jobs(context.Context) ([]systemd.Job, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	jobs := slices.Clone(w.jobs)
	for name := range w.held {
		if strings.Contains(name, ".") {
			jobs = append(jobs, systemd.Job{Unit: name})
		}
	}
	return jobs, w.faults["systemd"]
}

func (w *world) Enqueue(ctx context.Context, unit string) error { return w.pass(ctx, "start "+unit) }
func (w *world) Reboot(ctx context.Context) error               { return w.pass(ctx, "reboot") }

func (w *world) Stop(ctx context.Context, unit string) error {
	w.do(func() { delete(w.held, unit) })
	return w.pass(context.WithoutCancel(ctx), "stop "+unit)
}

// disks mounts each volume whose name is not held.
type disks struct {
	world   *world
	daemon  *daemon
	setup   *setup
	running atomic.Bool
}

func (d *disks) Volumes() []volumes.Volume       { return d.setup.env.Volumes }
func (d *disks) Guard(ctx context.Context)       { _ = d.world.pass(ctx, "guard") }
func (d *disks) Claim(ctx context.Context) error { return d.world.pass(ctx, "claim") }

func (d *disks) Wait(context.Context, string) error      { return nil }
func (d *disks) Mounted(name string) bool                { return d.world.IsMounted("/" + name) }
func (d *disks) AwaitSupplied(ctx context.Context) error { return d.world.pass(ctx, "supplied") }
func (d *disks) ForbidOverwrites()                       { _ = d.world.pass(d.world.t.Context(), "no overwrite") }
func (d *disks) IsUnderway(name string) bool             { return d.world.isHeld("slow " + name) }
func (d *disks) NeedsCloudConfig(name string) bool       { return d.world.isHeld("unformatted " + name) }

func (d *disks) current() bool {
	return !slices.ContainsFunc(d.setup.env.Volumes, func(v volumes.Volume) bool { return d.world.mounted[v.Name] == d.world.held[v.Name] })
}

func (d *disks) Settle(ctx context.Context) error {
	return d.world.await(ctx, func() bool { return d.running.Load() && d.current() })
}

func (d *disks) Run(ctx context.Context) {
	defer d.running.Store(false)
	for ctx.Err() == nil {
		d.mount(func(name string) bool { return !d.world.held[name] })
		_ = d.world.await(ctx, func() bool { return !d.current() })
	}
}

func (d *disks) mount(present func(name string) bool) {
	d.world.do(func() {
		var lines []status.Volume
		for _, v := range d.setup.env.Volumes {
			line := status.Volume{Name: v.Name, Optional: !v.Required, Condition: Condition{State: Waiting, Reason: "no such disk"}}
			if d.world.mounted[v.Name] = present(v.Name); present(v.Name) {
				line.Condition = Condition{State: Mounted}
			}
			lines = append(lines, line)
		}
		d.running.Store(true)
		d.daemon.tracker.reportVolumes(d.setup, lines)
	})
}

func (d *disks) Unmount(ctx context.Context, _ bool) error {
	err := d.world.pass(ctx, "unmount")
	if err == nil {
		d.mount(func(string) bool { return false })
		d.running.Store(false)
	}
	return err
}
