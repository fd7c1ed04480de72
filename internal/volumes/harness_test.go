package volumes

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// running is a boot's Manager.
type running struct {
	*Manager
	stop func()
}

func (f *fakeMachine) options(userData string) Options {
	return Options{Config: load(f.t, strings.ReplaceAll(userData, "ROOT", f.root)), InstanceID: "i-1", ConfigValid: true}
}

// start begins a boot, with nothing mounted.
func (f *fakeMachine) start(o Options, changes ...func(*system)) running {
	f.with(func() { clear(f.mounted) })
	check(f.t, os.RemoveAll(f.root+"/run"))
	return f.replace(o, changes...)
}

type fakeJournal struct {
	*fakeMachine
	instance string
}

func (j fakeJournal) Note(name string) (text string, err error) {
	j.with(func() { text, err = j.notes[j.instance+name], j.failures["journal"] })
	return text, err
}

func (j fakeJournal) SetNote(name, text string) error {
	return j.act("journal", name, func() { j.notes[j.instance+name] = text })
}

// replace starts a Manager in the present boot.
func (f *fakeMachine) replace(o Options, changes ...func(*system)) running {
	f.with(func() { f.log, f.volumes, f.warnings = nil, nil, nil })
	o.StateDir, o.Journal = f.root+"/state", fakeJournal{f, o.InstanceID}
	o.Report = func(volumes []status.Volume) { f.with(func() { f.volumes = slices.Clone(volumes) }) }
	o.Warn = func(w status.Warning) { f.with(func() { f.warnings = append(f.warnings, w) }) }
	o.Withdraw = func(w status.Warning) {
		f.with(func() {
			f.warnings = slices.DeleteFunc(f.warnings, func(other status.Warning) bool { return other == w })
		})
	}
	sys := f.system()
	for _, change := range changes {
		change(sys)
	}
	m := newManager(o, sys)
	m.Guard(f.t.Context())
	return f.resume(m)
}

func (f *fakeMachine) resume(m *Manager) running {
	ctx, cancel := context.WithCancel(f.t.Context())
	var run sync.WaitGroup
	run.Go(func() { m.Run(ctx) })
	stop := func() { cancel(); run.Wait() }
	f.t.Cleanup(stop)
	return running{m, stop}
}

// boot goes as far as the daemon does before it runs scripts.
func (f *fakeMachine) boot(o Options) running {
	f.t.Helper()
	r := f.start(o)
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Hour)
	defer cancel()
	check(f.t, r.Settle(ctx))
	check(f.t, r.Claim(ctx))
	synctest.Wait()
	return r
}

// after makes a change, and lets a minute pass.
func (f *fakeMachine) after(change func()) {
	f.with(change)
	time.Sleep(time.Minute)
	synctest.Wait()
}

func (f *fakeMachine) wantVolume(name string, state status.State, code string, texts ...string) {
	f.t.Helper()
	var got status.Volume
	f.with(func() {
		if i := slices.IndexFunc(f.volumes, func(v status.Volume) bool { return v.Name == name }); i >= 0 {
			got = f.volumes[i]
		}
	})
	if got.State != state || got.Code != code {
		f.t.Errorf("volume %s is %s %s (%s), want %s %s", name, got.State, got.Code, got.Reason, state, code)
	}
	wantText(f.t, got.Reason, texts...)
}

func (f *fakeMachine) wantWarnings(codes ...string) (messages string) {
	f.t.Helper()
	got := map[string]bool{}
	f.with(func() {
		for _, w := range f.warnings {
			got[w.Code], messages = true, messages+f.short(w.Message)+"\n"
		}
	})
	if slices.Sort(codes); !slices.Equal(slices.Sorted(maps.Keys(got)), codes) {
		f.t.Errorf("want the warnings %v, got %v:\n%s", codes, got, messages)
	}
	return messages
}

// wantLog compares the lines of the log that begin with one of some words.
func (f *fakeMachine) wantLog(verbs string, want ...string) {
	f.t.Helper()
	var got []string
	f.with(func() {
		got = slices.DeleteFunc(slices.Clone(f.log), func(line string) bool {
			return !slices.Contains(strings.Fields(verbs), strings.Fields(line)[0])
		})
	})
	if !slices.Equal(got, want) {
		f.t.Errorf("did %q, want %q", got, want)
	}
}

func wantText(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%q lacks %q", got, text)
		}
	}
}

func load(t *testing.T, text string) *userdata.Config {
	t.Helper()
	cfg, findings := userdata.Load(t.Context(), userdata.Input{UserData: []byte("#cloud-config\n" + text)})
	if findings.HasErrors() {
		t.Fatal(findings)
	}
	return cfg
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
