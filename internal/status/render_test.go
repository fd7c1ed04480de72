package status

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestText(t *testing.T) {
	now := time.Now()
	in := func(state State, ago time.Duration, reason string) Condition {
		return Condition{State: state, Since: now.Add(-ago), Reason: reason}
	}
	got := Status{
		Condition: in(Starting, 134*time.Second, "waiting for volume home"),
		Volumes:   []Volume{{Name: "home", Condition: in(Waiting, 131*time.Second, "no device")}},
		Steps: []Step{
			{Name: "tools", Condition: in(Failed, time.Minute, "exit status 1"), DurationMS: 1234, LogTail: []string{"\x1b[2Jgone\nready"}},
			{Name: "dotfiles", Condition: in(Pending, time.Minute, "")},
		},
		Controller: Controller{Condition: in(Connected, time.Minute, ""), Address: "ctl-2.example.com:7443"},
		Warnings:   []Warning{{Code: "c", Message: "mind \u202ethis"}},
	}.Text(now)
	want := `starting for 2m14s: waiting for volume home

  volume      home      waiting    2m11s  no device
  step        tools     failed     1.2s   exit status 1
  step        dotfiles  pending
  controller            connected         ctl-2.example.com:7443

warning: mind �this

last lines of tools:
  | �[2Jgone ready

For the meaning and the cure, run: agent explain c
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestExitCodes(t *testing.T) {
	for state, want := range map[State]int{Ready: 0, Failed: 1, Degraded: 1, Starting: 3, Unconfigured: 3, Drained: 3, "new": 3} {
		if got := state.ExitCode(); got != want {
			t.Errorf("%s exits %d, want %d", state, got, want)
		}
	}
}

func TestTextPointsAtWhatIsWrong(t *testing.T) {
	baked := []Step{{Condition: Condition{State: Done, Code: "step_baked"}}}
	if text := (Status{Condition: Condition{State: Ready}, Steps: baked}).Text(time.Now()); strings.Contains(text, "explain") {
		t.Errorf("nothing is wrong, but the text is:\n%s", text)
	}
	text := Status{
		Condition: Condition{State: Starting, Code: "volume_waiting"},
		Volumes:   []Volume{{Condition: Condition{State: Waiting, Code: "device_missing"}}, {Condition: Condition{State: Waiting, Code: "device_missing"}}},
		Steps:     baked,
		Warnings:  []Warning{{Code: "a;reboot"}, {Code: "unknown_key"}},
	}.Text(time.Now())
	if !strings.HasSuffix(text, ": agent explain volume_waiting device_missing unknown_key\n") {
		t.Errorf("the text is:\n%s", text)
	}
}
