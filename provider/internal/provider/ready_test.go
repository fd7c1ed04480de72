package provider

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestApplyReplaceAndDestroy(t *testing.T) {
	p := newProject(t, workspace)
	p.plan(hasChanges, "3 to add")
	p.wantNoNodes()

	output := p.tofu("TF_LOG=trace apply", 0, `host_keys = "ssh-ed25519 KEY0"`, "ws is ready")
	token := p.stored("landfall_node", "token")
	output += p.plan(noChanges) + p.tofu("show", 0, "token = (sensitive value)")
	if !strings.HasPrefix(token, "lf1.") || strings.Contains(output, token) {
		t.Errorf("the token %q is printed, or is none", token)
	}

	p.tofu("apply -var build=2", 0, "KEY1")
	p.wantDrains(1, 0)

	// Only the machine and its token overlap, so the old one is still drained first.
	p.write("machine_override.tf", "resource \"terraform_data\" \"machine\" {\n lifecycle { create_before_destroy = true }\n}")
	p.tofu("apply -var build=3", 0, "KEY2")
	p.wantDrains(1, 1, 0)

	// The old resources go last, and must leave the new machine alone.
	p.override("landfall_ready", "lifecycle { create_before_destroy = true }")
	p.tofu("apply", 0, "KEY3")
	p.wantDrains(1, 1, 1, 0)
	p.plan(noChanges)

	p.tofu("destroy", 0)
	p.wantDrains(1, 1, 1, 1)
	p.wantNoNodes()
}

func TestAFailedWaitGivesTheNodesReasonAndCanBeRepeated(t *testing.T) {
	p := newProject(t, workspace)
	p.prepare = func(m *machine) {
		m.Become(status.Starting, "waiting for volume home")
		m.Change(func(s *status.Status) {
			s.Volumes[0].Condition = status.Condition{State: status.Waiting, Reason: "no device is home; present: other"}
		})
	}
	if output, code := p.run("TF_LOG_PROVIDER=info apply", "waiting for volume home"); code != 1 || !strings.Contains(output, "the wait was interrupted") {
		t.Fatalf("exit code %d:\n%s", code, output)
	}

	p.override("landfall_ready", `timeout = "1s"`)
	p.tofu("apply", 1, "gave up after 1s: ws is starting", "no device is home; present: other")

	p.machines[0].Change(func(s *status.Status) {
		s.Condition = status.Condition{State: status.Failed, Reason: "step tools: exit status 3"}
		s.Steps[4].State, s.Steps[4].LogTail = status.Failed, []string{"no such package"}
	})
	p.AwaitState("ws", status.Failed)
	p.override("landfall_ready", "lifecycle { create_before_destroy = true }")
	if output := p.tofu("apply", 1, "step tools: exit status 3", "last lines of tools: | no such package"); strings.Contains(output, "cloud-config/ssh") {
		t.Errorf("steps that are done are listed:\n%s", output)
	}

	p.machines[0].Become(status.Ready, "")
	p.AwaitState("ws", status.Ready)
	p.tofu("apply", 0, "KEY0")
	p.wantDrains(0)
}

func TestAMachineThatNeverBecameReadyIsStillDrained(t *testing.T) {
	p := newProject(t, workspace)
	p.prepare = func(m *machine) { m.Become(status.Failed, "broken") }
	p.tofu("apply", 1, "broken")
	p.tofu("apply -var build=2", 1, "broken")
	p.tofu("destroy", 0)
	p.wantDrains(1, 1)
	p.wantNoNodes()
}

func TestReplacingOnlyTheWaitLeavesTheNodeReady(t *testing.T) {
	p := newProject(t, workspace)
	p.tofu("apply", 0)
	p.tofu("apply -replace=landfall_ready.ws", 0)
	p.wantDrains(1)
	p.AwaitState("ws", status.Ready)
}

func TestANodeThatRefusesToDrain(t *testing.T) {
	p := newProject(t, workspace)
	p.prepare = func(m *machine) {
		stuck := len(p.machines) > 0
		m.teardown = func(force bool) error {
			if force && !stuck {
				return nil
			}
			return errors.New("/home/dev is held by vim (pid 7)")
		}
	}
	p.tofu("apply", 0)
	p.tofu("apply -var build=2", 1, "Cannot drain node ws", "held by vim (pid 7)", "force_drain")
	p.wantDrains(1)

	// The setting counts although the resource that is destroyed never had it.
	p.override("landfall_ready", "force_drain = var.build == \"2\"")
	p.tofu("apply -var build=2", 0, "KEY1")
	p.override("landfall_ready", "force_drain = false")
	p.tofu("apply -var build=2", 0, "1 changed")

	p.tofu("destroy", 1, "held by vim (pid 7)")
	p.tofu("LANDFALL_FORCE_DRAIN=true destroy", 0, "Warning: Node ws was not drained", "held by vim (pid 7)")
	p.wantNoNodes()
}

func TestADrainOutlastsAProxyThatCutsRequests(t *testing.T) {
	p := newProject(t, workspace)
	var cuts atomic.Int64
	p.prepare = func(m *machine) {
		m.teardown = func(bool) error {
			for cuts.Load() < 3 && t.Context().Err() == nil {
				time.Sleep(25 * time.Millisecond)
			}
			return nil
		}
	}
	p.tofu("apply", 0)
	p.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, controller http.Handler) {
		limited, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if controller.ServeHTTP(w, r.WithContext(limited)); limited.Err() != nil && p.machines[0].drains.Load() > 0 {
			cuts.Add(1)
		}
	}))
	if output := p.tofu("destroy", 0); strings.Contains(output, "not drained") || cuts.Load() < 3 {
		t.Errorf("after %d cuts:\n%s", cuts.Load(), output)
	}
	p.wantDrains(1)
}

func TestADeadOrForgottenNodeIsOnlyAWarning(t *testing.T) {
	p := newProject(t, workspace)
	p.tofu("apply", 0)
	p.machines[0].Stop()
	p.AwaitState("ws", status.Lost)
	p.tofu("apply -var build=2", 0, "Warning: Node ws was not drained", "It is lost")

	p.check(p.Forget(t.Context(), "ws", false))
	p.tofu("destroy -refresh=false", 0, "Warning: Node ws was not drained", "forgotten")
}

func TestANodeThatHasOnlyLostItsControllerIsDrained(t *testing.T) {
	p := newProject(t, workspace)
	p.tofu("apply", 0)
	id := p.stored("landfall_node", "id")
	var looks atomic.Int64
	p.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, controller http.Handler) {
		if looks.Add(1) > 3 {
			controller.ServeHTTP(w, r)
			return
		}
		_, _ = fmt.Fprintf(w, `{"name": "ws", "state": "lost", "code": "controller_gone", "token_id": %q}`, id)
	}))
	p.tofu("destroy -refresh=false", 0)
	p.wantDrains(1)
}

func TestANodeThatDiedAMomentAgoIsOnlyAWarning(t *testing.T) {
	p := newProject(t, workspace)
	cable := controllertest.NewCable(t, p.Address)
	p.prepare = func(m *machine) { m.Options.Addresses = []string{cable.Address} }
	p.override("landfall_ready", `drain_timeout = "1s"`)
	p.tofu("apply", 0)
	cable.Silence()
	p.machines[0].Stop()
	p.tofu("destroy", 0, "Warning: Node ws was not drained", "It is lost")
	p.wantNoNodes()
}

func TestANewMachineWithTheOldTokenIsToldSo(t *testing.T) {
	p := newProject(t, workspace)
	p.tofu("apply", 0)
	p.machines[0].Stop()
	p.tofu("apply -replace=terraform_data.machine", 1, "has been used by another machine", "A new machine needs a new token")
}
