package agent

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
)

func condition(state status.State, reason string) status.Condition {
	return status.Condition{State: state, Code: "own_code", Reason: reason}
}

// allDone is a node with nothing left to do.
func allDone(t *testing.T) *facts {
	config, _ := userdata.Load(t.Context(), userdata.Input{UserData: []byte(`#cloud-config
landfall:
  volumes: [{name: home, device: home, path: /home}]
  steps: [{name: tools, run: a}, {name: extra, run: a, background: true}]
  checks: [{name: editor, tcp: "a:1"}]`)})
	f := &facts{
		summary: summary{deadline: 30 * time.Minute, setup: new(setup)}, setupWarnings: new(warningList),
		volumes: []status.Volume{{Name: "home", Condition: condition(status.Mounted, "")}},
	}
	f.load(modules.PlanBoot(config, modules.Env{Volumes: volumes.Plan(config)}, modules.Ready))
	for i := range f.nodes {
		n := &f.nodes[i]
		if n.state = graph.Done; n.Kind == modules.StepNode {
			n.step.State = bootstrap.Done
		}
	}
	f.named("check/editor").check.Condition = condition(status.Passing, "")
	return f
}

func TestVerdict(t *testing.T) {
	volumeAbsent := func(f *facts) {
		f.volumes[0].Condition, f.named("volume/home").state = condition(status.Waiting, "no device"), graph.Due
	}
	stepFails := func(f *facts) {
		f.step("tools").Result = bootstrap.Result{State: bootstrap.Failed, Code: "own_code", Reason: "exit status 1"}
	}
	atMilestone := func(f *facts) { f.named(modules.Mounted.Node()).state = graph.Due }
	checkFails := func(f *facts) { f.named("check/editor").check.Condition = condition(status.Failing, "refused") }
	for name, test := range map[string]struct {
		change func(*facts)
		state  status.State
		why    cause
	}{
		"all done":      {func(*facts) {}, status.Ready, cause{}},
		"late but done": {func(f *facts) { f.overdue = true }, status.Ready, cause{}},
		"volume absent": {volumeAbsent, status.Starting, cause{"volume_waiting", "waiting for volume home"}},
		"optional": {func(f *facts) {
			f.volumes = append(f.volumes, status.Volume{Optional: true, Condition: condition(status.Failed, "")})
		}, status.Ready, cause{}},
		"volume overdue": {func(f *facts) { volumeAbsent(f); f.overdue = true }, status.Failed, cause{"deadline_passed", "not ready after 30m0s: waiting for volume home: no device"}},
		"volume lost":    {func(f *facts) { volumeAbsent(f); f.wasReady = true }, status.Degraded, cause{"volume_lost", "volume home is not usable: no device"}},
		"volume refused": {func(f *facts) { f.volumes[0].Condition = condition(status.Failed, "damaged") }, status.Failed, cause{"own_code", "volume home failed: damaged"}},
		"step failed":    {stepFails, status.Failed, cause{"own_code", `step tools: exit status 1; use "agent retry tools" or "agent skip tools"`}},
		"background":     {func(f *facts) { f.step("extra").State = bootstrap.Failed }, status.Ready, cause{}},
		"step retried":   {func(f *facts) { f.wasReady, f.step("tools").State = true, bootstrap.Pending }, status.Starting, cause{"step_pending", "waiting to run step tools"}},
		"check not yet":  {checkFails, status.Starting, cause{"check_waiting", "waiting for check editor: refused"}},
		"check no more":  {func(f *facts) { checkFails(f); f.wasReady = true }, status.Degraded, cause{"check_failing", "check editor fails: refused"}},
		"bad user-data":  {func(f *facts) { f.problem = cause{"config_invalid", "line 3"} }, status.Failed, cause{"config_invalid", "line 3"}},
		"milestone":      {atMilestone, status.Starting, cause{"booting", "going through the boot"}},
		"milestone overdue": {
			func(f *facts) { atMilestone(f); f.overdue = true },
			status.Failed, cause{"deadline_passed", `not ready after 30m0s: going through the boot, at the milestone "mounted"`},
		},
		"drain of failed": {
			func(f *facts) { stepFails(f); f.record.Drain = drainState{status.Drained, cause{"drained", "safe"}} },
			status.Drained, cause{"drained", "safe"},
		},
		"rebooting": {
			func(f *facts) { f.shuttingDown, f.record.Reboot = true, "step tools asked for it" },
			status.Starting, cause{"reboot_pending", "rebooting: step tools asked for it"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := allDone(t)
			test.change(f)
			f.resurvey(1)
			if state, why := f.verdict(); state != test.state || why != test.why {
				t.Errorf("verdict = %s %+v, want %s %+v", state, why, test.state, test.why)
			}
		})
	}
}

func TestNeverWronglyReadyAndNeverWithoutAReason(t *testing.T) {
	done := allDone(t)
	draw := rapid.Custom(func(t *rapid.T) *facts {
		state := func(states ...status.State) status.State { return rapid.SampledFrom(states).Draw(t, "state") }
		f := new(*done)
		f.nodes, f.volumes = slices.Clone(f.nodes), slices.Clone(f.volumes)
		f.volumes[0].State = state(status.Mounted, status.Waiting, status.Failed, status.Unmounted)
		f.step("tools").State = bootstrap.State(state(status.Done, status.Skipped, status.Pending, status.Running, status.Failed, status.Interrupted))
		f.named("check/editor").check.State = state(status.Passing, status.Pending, status.Failing)
		f.overdue, f.wasReady = rapid.Bool().Draw(t, "overdue"), rapid.Bool().Draw(t, "wasReady")
		if f.volumes[0].State != status.Mounted {
			f.named("volume/home").state = rapid.SampledFrom([]graph.State{graph.Due, graph.Ended}).Draw(t, "volume")
		}
		f.named(modules.MultiUser.Node()).state = rapid.SampledFrom([]graph.State{graph.Due, graph.Done}).Draw(t, "milestone")
		f.resurvey(1)
		return f
	})
	for seed := range 2000 {
		f := draw.Example(seed)
		done := f.volumes[0].State == status.Mounted && (f.step("tools").State == bootstrap.Done || f.step("tools").State == bootstrap.Skipped) && f.named("check/editor").check.State == status.Passing && f.named(modules.MultiUser.Node()).state == graph.Done
		if state, why := f.verdict(); (state == status.Ready) != done || !done && (why.Code == "" || why.Reason == "") {
			t.Fatalf("seed %d: verdict = %s %+v for %+v", seed, state, why, f)
		}
	}
}
