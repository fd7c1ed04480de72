package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// machine is the directories of a machine, and which instance and boot it is in.
type machine struct {
	t        *testing.T
	dir      string
	instance string
	boots    int
	runs     map[string]int
}

func newMachine(t *testing.T) *machine {
	return &machine{t: t, dir: t.TempDir(), instance: "i-1", runs: map[string]int{}}
}

func (m *machine) config() Config {
	boot := fmt.Sprint("boot-", m.boots)
	return Config{
		StateDir: filepath.Join(m.dir, "state"), RunDir: filepath.Join(m.dir, boot), LogDir: filepath.Join(m.dir, "log"),
		InstanceID: m.instance, BootID: boot, NoFlush: true, // or each test would wait for the whole host's disk
	}
}

// open is a start of the agent.
func (m *machine) open() *Runner {
	m.t.Helper()
	r, err := Open(m.config())
	if err != nil {
		m.t.Fatal(err)
	}
	return r
}

func (m *machine) reboot() *Runner {
	m.boots++
	return m.open()
}

func (m *machine) journal() string { return filepath.Join(m.dir, "state", journalDir, journalFile) }

// step counts its runs, and gives each of outcomes in turn and then the last for ever.
func (m *machine) step(name string, outcomes ...error) Step {
	return Step{Name: name, Text: "v1", Run: func(context.Context, *Task) error {
		m.runs[name]++
		if len(outcomes) == 0 {
			return nil
		}
		return outcomes[min(m.runs[name], len(outcomes))-1]
	}}
}

func (m *machine) expect(r *Runner, step Step, state State, runs int) Result {
	m.t.Helper()
	result := r.Run(m.t.Context(), step)
	if result.State != state || m.runs[step.Name] != runs {
		m.t.Fatalf("step %s is %s (%s) after %d runs, want %s after %d", step.Name, result.State, result.Reason, m.runs[step.Name], state, runs)
	}
	return result
}

// crashIn leaves the journal as a process does that dies in the step.
func (m *machine) crashIn(r *Runner, step Step) {
	step.Run = func(context.Context, *Task) error { runtime.Goexit(); return nil }
	var dying sync.WaitGroup
	dying.Go(func() { r.Run(m.t.Context(), step) })
	dying.Wait()
}

var errBroken = errors.New("broken")

func TestFrequencies(t *testing.T) {
	// The runs so far after a restart of the agent, a reboot, an edit, and a new instance.
	for per, want := range map[Frequency][4]int{
		PerInstance: {1, 1, 1, 2},
		PerBoot:     {1, 2, 3, 4},
		PerImage:    {1, 1, 2, 2},
		PerChange:   {1, 1, 2, 3},
		PerOnce:     {1, 1, 1, 1},
		PerVolume:   {1, 1, 1, 1},
	} {
		t.Run(string(per), func(t *testing.T) {
			m := newMachine(t)
			step := m.step("s")
			step.Per, step.VolumePath = per, t.TempDir()
			m.expect(m.open(), step, Done, 1)
			m.expect(m.open(), step, Done, want[0])
			m.expect(m.reboot(), step, Done, want[1])
			step.Text = "v2"
			if result := m.expect(m.reboot(), step, Done, want[2]); result.Changed != (want[2] == want[1]) {
				t.Errorf("Changed is %v after an edit", result.Changed)
			}
			m.instance = "i-2"
			m.expect(m.reboot(), step, Done, want[3])
		})
	}
}

func TestVolumeRecordFollowsTheVolume(t *testing.T) {
	first, second := newMachine(t), newMachine(t)
	onVolume := func(m *machine, path string) Step {
		step := m.step("s")
		step.Per, step.VolumePath = PerVolume, path
		return step
	}
	volume := t.TempDir()
	first.expect(first.open(), onVolume(first, volume), Done, 1)
	second.expect(second.open(), onVolume(second, volume), Done, 0)
	first.expect(first.reboot(), onVolume(first, t.TempDir()), Done, 2)
}

func TestNothingOnAVolumeIsTrusted(t *testing.T) {
	for name, plant := range map[string]func(volume, outside string) error{
		"symlink out": func(volume, outside string) error { return os.Symlink(outside, volume+"/.landfall") },
		"FIFO": func(volume, _ string) error {
			return errors.Join(os.MkdirAll(volume+"/"+volumeJournalDir, 0o700), syscall.Mkfifo(volume+"/"+volumeJournalDir+"/"+journalFile, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, outside := newMachine(t), t.TempDir()
			step := m.step("s")
			step.Per, step.VolumePath = PerVolume, t.TempDir()
			if err := plant(step.VolumePath, outside); err != nil {
				t.Fatal(err)
			}
			if result := m.expect(m.open(), step, Failed, 0); result.Code != "journal_unreadable" {
				t.Errorf("code = %q", result.Code)
			}
			if written, _ := os.ReadDir(outside); len(written) > 0 {
				t.Errorf("wrote %v outside the volume", written)
			}
		})
	}
}

func TestFailureIsTriedAgainAtTheNextBoot(t *testing.T) {
	m := newMachine(t)
	step := m.step("s", errBroken, nil)
	if result := m.expect(m.open(), step, Failed, 1); result.Reason != "broken" || result.Code != "step_failed" {
		t.Errorf("result = %+v", result)
	}
	m.expect(m.open(), step, Failed, 1)
	if result := m.expect(m.reboot(), step, Done, 2); result.Attempts != 2 {
		t.Errorf("attempts = %d", result.Attempts)
	}
}

func TestKeptFailureWaitsForRetryOrSkip(t *testing.T) {
	m := newMachine(t)
	step := m.step("s", errBroken)
	step.KeepFailure = true
	m.expect(m.open(), step, Failed, 1)
	r := m.reboot()
	m.expect(r, step, Failed, 1)
	if err := r.Retry(step); err != nil {
		t.Fatal(err)
	}
	m.expect(r, step, Failed, 2)
	if err := r.Skip(step, "fine"); err != nil {
		t.Fatal(err)
	}
	m.expect(m.reboot(), step, Skipped, 2)
}

func TestRetriesBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, began := newMachine(t), time.Now()
		step := m.step("s", errBroken)
		step.Retries = 2
		m.expect(m.open(), step, Failed, 3)
		if took := time.Since(began); took != 3*time.Second {
			t.Errorf("paused for %s, want 1s and 2s", took)
		}
		m.expect(m.reboot(), step, Failed, 6)
	})
}

func TestTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		step := Step{Name: "s", Timeout: time.Minute, Run: func(ctx context.Context, _ *Task) error { <-ctx.Done(); return ctx.Err() }}
		result := newMachine(t).open().Run(t.Context(), step)
		if result.State != Failed || result.Code != "step_timeout" || result.Reason != "timed out after 1m0s" {
			t.Errorf("result = %+v", result)
		}
	})
}

func TestInterruptionsAreCapped(t *testing.T) {
	m := newMachine(t)
	step := m.step("s", ErrInterrupted)
	m.expect(m.open(), step, Interrupted, maxInterruptions)
	m.expect(m.reboot(), step, Interrupted, maxInterruptions)
}

func TestCommandCutByACrashIsNotRunAgainUnasked(t *testing.T) {
	m := newMachine(t)
	step := Step{Name: "s", OnInterrupt: FailInterrupted, Run: func(ctx context.Context, task *Task) error {
		if !task.Resumed() {
			t.Error("a new attempt was begun")
		}
		return task.Exec(ctx, Command{Script: "true"})
	}}
	m.crashIn(m.open(), step)
	for range 2 {
		if result := m.expect(m.reboot(), step, Interrupted, 0); !strings.Contains(result.Reason, "the machine went down") {
			t.Errorf("reason = %q", result.Reason)
		}
	}
}

func TestBuiltInWorkIsRedoneAfterACrash(t *testing.T) {
	m := newMachine(t)
	m.crashIn(m.open(), m.step("s"))
	m.expect(m.reboot(), m.step("s"), Done, 1)
}

func TestStopIsNotTheSameAsTheAgentLeaving(t *testing.T) {
	for cause, want := range map[error]State{ErrStopped: Interrupted, context.Canceled: Running} {
		m := newMachine(t)
		ctx, cancel := context.WithCancelCause(t.Context())
		step := Step{Name: "s", OnInterrupt: FailInterrupted, Run: func(ctx context.Context, _ *Task) error { cancel(cause); return ctx.Err() }}
		m.open().Run(ctx, step)
		if got := m.open().Inspect(step).State; got != want {
			t.Errorf("after %q the step is %s, want %s", cause, got, want)
		}
	}
}

func TestRebootsAreBounded(t *testing.T) {
	for _, per := range []Frequency{PerInstance, PerBoot, PerVolume} {
		m := newMachine(t)
		step := m.step("s", ErrReboot)
		step.Per, step.VolumePath = per, t.TempDir()
		for run := 1; run <= maxReboots; run++ {
			m.expect(m.reboot(), step, Pending, run)
			if result := m.expect(m.open(), step, Pending, run); !result.Reboot || result.Due {
				t.Fatalf("per %s: result = %+v, want it to wait for a reboot", per, result)
			}
		}
		if result := m.expect(m.reboot(), step, Failed, maxReboots+1); !strings.Contains(result.Reason, "limit") {
			t.Errorf("per %s: reason = %q", per, result.Reason)
		}
	}
}

func TestProvisionalRecordGivesWay(t *testing.T) {
	m := newMachine(t)
	standIn, same := m.step("users"), m.step("keys")
	standIn.Provisional, same.Provisional = true, true
	r := m.open()
	m.expect(r, standIn, Done, 1)
	m.expect(r, same, Done, 1)
	if r.Provisioned() {
		t.Error("stand-ins count as provisioning")
	}
	fixed := m.step("users")
	fixed.Text = "v2"
	r = m.reboot()
	m.expect(r, m.step("keys"), Done, 1)
	m.expect(r, fixed, Done, 2)
	if !r.Provisioned() {
		t.Error("not provisioned")
	}
}

func TestWarningsLastAndAPanicIsAFailure(t *testing.T) {
	m := newMachine(t)
	step := Step{Name: "s", KeepFailure: true, Run: func(_ context.Context, task *Task) error { task.Warn("c", "m"); panic("bug") }}
	m.open().Run(t.Context(), step)
	if result := m.reboot().Inspect(step); result.State != Failed || len(result.Warnings) != 1 || result.Warnings[0] != (Warning{"c", "m"}) {
		t.Errorf("result = %+v", result)
	}
}

func TestStepIsNotDoneIfItsWritesCannotBeFlushed(t *testing.T) {
	m := newMachine(t)
	r := m.open()
	r.config.NoFlush, r.flusher = false, withCache(func() error { return syscall.EIO })
	if result := m.expect(r, m.step("s"), Failed, 1); result.Reason != "cannot flush /cache to its disk: input/output error" {
		t.Errorf("reason = %q", result.Reason)
	}

	r.SetOptionalMounts([]string{"/cache"})
	if result := m.expect(r, m.step("unrelated"), Done, 1); len(result.Warnings) != 1 {
		t.Errorf("warnings = %v", result.Warnings)
	}
	own := m.step("own")
	own.VolumePath = "/cache"
	m.expect(r, own, Failed, 1)
}

func TestStepOfCommandsIsFlushedAgainOnlyAfterAWarning(t *testing.T) {
	m, flushes := newMachine(t), 0
	r := m.open()
	r.config.NoFlush, r.flusher = false, withCache(func() error { flushes++; return nil })
	quiet := m.step("quiet")
	quiet.CommandsOnly = true
	if m.expect(r, quiet, Done, 1); flushes != 0 {
		t.Errorf("flushed %d times with no warning", flushes)
	}
	warned := Step{Name: "warned", CommandsOnly: true, Run: func(_ context.Context, task *Task) error {
		task.Warn("volume_not_flushed", "as a supervisor would")
		return nil
	}}
	if result := r.Run(t.Context(), warned); result.State != Done || flushes != 1 {
		t.Errorf("%s after %d flushes", result.State, flushes)
	}
}

func TestStepThatTakesItsProcessDownGetsThreeAttempts(t *testing.T) {
	for name, next := range map[string]func(*machine) *Runner{"agent": (*machine).open, "machine": (*machine).reboot} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			step := m.step("s")
			for range maxInterruptions {
				m.crashIn(next(m), step)
			}
			if result := m.expect(next(m), step, Interrupted, 0); !strings.HasSuffix(result.Reason, "(3 times in a row)") {
				t.Errorf("reason = %q", result.Reason)
			}
			r := m.reboot()
			m.expect(r, step, Interrupted, 0)
			if err := r.Retry(step); err != nil {
				t.Fatal(err)
			}
			m.expect(r, step, Done, 1)
		})
	}
}

func TestOrderlyRestartsOfTheAgentAreNoCrashes(t *testing.T) {
	m := newMachine(t)
	for range 2 * maxInterruptions {
		ctx, stop := context.WithCancel(t.Context())
		m.open().Run(ctx, Step{Name: "s", Text: "v1", Run: func(context.Context, *Task) error { stop(); return ctx.Err() }})
		stop()
	}
	m.expect(m.open(), m.step("s"), Done, 1)
}
