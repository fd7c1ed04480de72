//go:build e2e

package steps

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	tracedSteps = 28
	// slowSteps come first.
	slowSteps = 16
	// operations is how many drains and retries follow each machine's first boot.
	operations = 8
)

var (
	agentKills   = flag.Int("agent-kills", 60, "how often TestKilledAtRandomMoments kills the daemon")
	machineKills = flag.Int("machine-kills", 30, "how often it kills the machine")
	killSeed     = flag.Uint64("kill-seed", 4, "the seed of its moments")
)

// shape is the order of the traced steps.
type shape [tracedSteps]struct {
	// after is what a step follows, and named whether it says so.
	after []int
	named bool
	lock  string
}

// randomShape gives three steps in four an after, and some a lock. Without graph, they are a line.
func randomShape(random *rand.Rand, graph bool) (s shape) {
	for n := 1; n < tracedSteps; n++ {
		step := &s[n]
		step.named = graph && random.IntN(4) > 0
		for before := range n {
			if !step.named || random.IntN(n) == 0 {
				step.after = append(step.after, before)
			}
		}
		if graph && random.IntN(2) == 0 {
			step.lock = []string{"a", "b"}[random.IntN(2)]
		}
	}
	return s
}

// tracedUserData has steps of every kind, each of which notes its start and end.
// Step 0 is runcmd. It and every fourth step after it must not be rerun unasked.
func tracedUserData(s shape) string {
	trace := func(n int) string {
		work := ":"
		if n < slowSteps {
			work = "sleep 0.03"
		}
		return fmt.Sprintf(`"echo start %d >>/root/trace; %s; echo end %[1]d >>/root/trace"`, n, work)
	}
	text := withHome + "  teardown: [{name: save, run: echo saved >>/home/dev/saved}]\n  steps:\n"
	for n := 1; n < tracedSteps; n++ {
		kind := []string{"on_interrupt: fail", "per: volume, volume: home", "per: change", "per: instance"}[n%4]
		if s[n].named {
			var names []string
			for _, before := range s[n].after {
				names = append(names, strings.TrimSuffix(tracedName(before), "/runcmd"))
			}
			kind += ", after: [" + strings.Join(names, ", ") + "]"
		}
		if s[n].lock != "" {
			kind += ", lock: " + s[n].lock
		}
		text += fmt.Sprintf("    - {name: s%d, %s, run: %s}\n", n, kind, trace(n))
	}
	return text + "runcmd: [" + trace(0) + "]\nwrite_files: [{path: /home/dev/file, content: text, owner: dev}]\n"
}

func tracedName(n int) string {
	if n == 0 {
		return "cloud-config/runcmd"
	}
	return fmt.Sprint("s", n)
}

func TestKilledAtRandomMoments(t *testing.T) {
	t.Parallel()
	const perLane = 500 // lanes run side by side
	for kind, total := range []int{*agentKills, *machineKills} {
		for done := 0; done < total; done += perLane {
			k := &killer{
				random: rand.New(rand.NewPCG(uint64(done+kind), *killSeed)), crashes: kind == 1,
				left: min(perLane, total-done), kills: map[string]int{},
			}
			t.Run(fmt.Sprint("crashes=", k.crashes), func(t *testing.T) {
				t.Parallel()
				for k.left > 0 && !t.Failed() {
					t.Run("machine", k.life)
				}
				t.Log("kills:", k.kills)
			})
		}
	}
}

// killer kills either the daemon or the whole machine, until it has no kills left.
type killer struct {
	random  *rand.Rand
	crashes bool
	left    int
	lives   int
	kills   map[string]int
	m       *rig.Machine
	// usersGaveUp is set once this machine's accounts have been left for an operator to retry.
	usersGaveUp bool
}

// life takes one machine to ready, and then through drains and retries.
func (k *killer) life(t *testing.T) {
	r := rig.New(t)
	k.usersGaveUp = false
	k.lives++
	order := randomShape(k.random, k.lives%4 != 0)
	k.m = r.Boot(rig.Spec{
		UserData: tracedUserData(order), Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB)},
		Files: map[string]string{"/etc/systemd/system/landfall.service.d/test.conf": "[Service]\nRestartSec=1ms\n", "/root/trace": ""},
	})
	k.untilReady(t, "boot")
	written := ""
	for i := 0; i < operations && k.left > 0; i++ {
		written += fmt.Sprintln(i)
		k.m.Must(fmt.Sprintf("echo %d >>/home/dev/work", i))
		if n := k.random.IntN(tracedSteps); i%2 == 0 {
			k.m.Must(fmt.Sprintf("echo retry %d >>/root/trace", n))
			k.kill("retry", "agent retry "+tracedName(n), 40*time.Millisecond)
			k.untilReady(t, "retry")
		} else {
			k.kill("drain", "agent drain && mountpoint -q /home/dev && touch /root/lied", 80*time.Millisecond)
			k.untilReady(t, "resume")
		}
	}
	checkTrace(t, k.m.Must("cat /root/trace"), order, k.crashes)
	k.m.Want("findmnt -no TARGET /home/dev; stat -c %U /home/dev /home/dev/.profile /home/dev/file | uniq; cat /home/dev/file", "/home/dev\ndev\ntext")
	k.m.Want("touch /home/dev/work; cat /home/dev/work; test ! -e /root/lied", strings.TrimSpace(written))
}

// kill starts a command, and strikes after a random time with the given mean.
func (k *killer) kill(during, command string, mean time.Duration) {
	k.left--
	k.kills[during]++
	delay := time.Duration(k.random.ExpFloat64() * float64(mean))
	if k.crashes {
		k.m.Must("{ " + command + "; } >/dev/null 2>&1 &")
		time.Sleep(delay)
		k.m.Crash()
		k.m.Start()
		return
	}
	k.m.Must(fmt.Sprintf("{ %s; } & sleep %.4f; until systemctl kill --signal KILL landfall.service; do sleep 0.01; done; wait", command, delay.Seconds()))
}

func (k *killer) untilReady(t *testing.T, during string) {
	// On a slow host, a machine that is killed without end would never get to its drains.
	for spare := k.left - map[string]int{"boot": min(40, k.left/2+1), "retry": 2, "resume": 2}[during]; ; {
		s := k.m.Status()
		if k.m.Must(k.answer(t, s)); s.State == status.Ready {
			return
		}
		switch {
		case k.left <= max(spare, 0):
			k.m.Exec("agent status --wait --timeout 1s")
		case k.crashes:
			k.kill(during, "true", 600*time.Millisecond)
		default:
			k.kill(during, "true", 80*time.Millisecond)
		}
	}
}

// answer returns a script that holds the status to the truth, notes it in the trace so
// that the order is known, and does what it asks of an operator.
func (k *killer) answer(t *testing.T, s status.Status) string {
	script, asked := "true", false
	for n := range tracedSteps {
		switch step := rig.StepOf(s, tracedName(n)); {
		case step.State == status.Done:
			script += fmt.Sprintf("; echo done %d >>/root/trace", n)
		case step.State == status.Interrupted && k.crashes && s.State == status.Failed:
			script, asked = script+fmt.Sprintf("; echo retry %d >>/root/trace; agent retry %s || true", n, step.Name), true
		case step.State == status.Failed:
			t.Fatalf("step %s failed: %s", step.Name, step.Reason)
		}
	}
	for _, step := range s.Steps {
		// Three kills in one attempt's own code cannot be told from a crash loop.
		if !asked && step.State == status.Interrupted && strings.HasSuffix(step.Reason, "went down in it (3 times in a row)") {
			for n := range tracedSteps {
				if tracedName(n) == step.Name {
					script += fmt.Sprintf("; echo retry %d >>/root/trace", n)
				}
			}
			script, asked = script+"; agent retry "+step.Name+" || true", true
			k.usersGaveUp = k.usersGaveUp || step.Name == "cloud-config/users_groups"
		}
		// Other modules go on meanwhile, and one of them needs the account.
		if !asked && k.usersGaveUp && step.State == status.Failed && strings.Contains(step.Reason, "there is no user dev") {
			script, asked = script+"; agent retry "+step.Name+" || true", true
		}
	}
	switch {
	case s.State == status.Ready:
		script += "; mountpoint -q /home/dev"
	case s.State == status.Drained:
		script += "; test -z \"$(findmnt /home/dev)\"; agent resume"
	case s.Code == "drain_interrupted":
		script += "; agent resume"
	case s.Code == "agent_crashed": // nor can five while the configuration is read
		script += "; systemctl restart landfall.service"
	case s.State == status.Failed && !asked:
		t.Fatalf("the node failed: %s", s.Reason)
	}
	return script
}

func checkTrace(t *testing.T, trace string, order shape, crashes bool) {
	var started, ended, done, asked [tracedSteps]bool
	holder := map[string]int{}
	for line := range strings.Lines(trace) {
		var event string
		var n int
		if _, err := fmt.Sscan(line, &event, &n); err != nil {
			t.Fatalf("line %q: %v", line, err)
		}
		problem := ""
		switch event {
		case "start":
			switch mayRepeat := asked[n] || crashes && n%4 != 0; {
			case done[n]:
				problem = "ran again after it was done"
			case started[n] && !mayRepeat:
				problem = "ran again unasked"
			case slices.ContainsFunc(order[n].after, func(before int) bool { return !ended[before] }):
				problem = "began before one that it follows had ended"
			}
			for _, before := range order[n].after {
				done[before] = true
			}
			holder[order[n].lock] = n
			started[n], ended[n], asked[n] = true, false, false
		case "end":
			if ended[n] = true; order[n].lock != "" && holder[order[n].lock] != n {
				problem = "overlapped another with its lock"
			}
		case "done":
			if done[n] = true; !ended[n] {
				problem = "was done before it had ended"
			}
		case "retry":
			asked[n], done[n] = true, false
		}
		if problem != "" {
			t.Fatalf("step %d %s:\n%s", n, problem, trace)
		}
	}
	for n, finished := range ended {
		if !finished {
			t.Fatalf("the node is ready, but step %d never ended:\n%s", n, trace)
		}
	}
}
