package controller_test

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func stepThatRuns(command string) string {
	return "landfall:\n  steps: [{name: tools, run: " + command + "}]\n"
}

func setForGroup(t testing.TB, c *controllertest.Controller, command string, force bool) registry.GroupConfigInfo {
	t.Helper()
	config, err := c.SetGroupConfig(t.Context(), "ci", stepThatRuns(command), force)
	check(t, err)
	return config
}

// awaitRollout returns once the rollout is in a state, and every member that is there has what it is due.
func awaitRollout(t testing.TB, c *controllertest.Controller, state string) (rollout registry.RolloutInfo) {
	t.Helper()
	controllertest.Eventually(t, "the rollout to be "+state, func() (err error) {
		rollout, err = c.Rollout(t.Context(), "ci")
		if err == nil && (rollout.State != state || slices.ContainsFunc(rollout.Members, func(m registry.MemberConfig) bool { return m.State == status.Starting })) {
			err = fmt.Errorf("it is %s: %s", rollout.State, rollout.Reason)
		}
		return err
	})
	return rollout
}

// givenTo names the members that have ever been sent a text with a word.
func givenTo(members []*controllertest.Member, word string) (names []string) {
	for _, m := range members {
		if strings.Contains(strings.Join(m.Given(), ""), word) {
			names = append(names, m.Name)
		}
	}
	return names
}

func wantLastGiven(t *testing.T, members []*controllertest.Member, want string) {
	t.Helper()
	for _, m := range members {
		if given := m.Given(); len(given) == 0 || given[len(given)-1] != want {
			t.Errorf("%s was given %q, want %q last", m.Name, given, want)
		}
	}
}

func TestNewMemberIsNotReadyWithoutItsGroupsConfiguration(t *testing.T) {
	c := start(t)
	_, err := c.SetGroupConfig(t.Context(), "ci", someConfig, false)
	wantText(t, fmt.Sprint(err), `no group named "ci"`)
	token := c.Token(api.TokenRequest{Kind: "group", Name: "ci"}).Token
	config := setForGroup(t, c, "from-group", false)
	if config.State != registry.RolloutComplete {
		t.Errorf("with no members it is %s", config.State)
	}

	given, proceed := make(chan string, 10), make(chan struct{})
	m := c.Machine(uplink.Options{Token: token, InstanceID: "1", Allow: []string{"config"}})
	m.BeforeConfigure = func(text []byte) error {
		given <- string(text)
		select {
		case <-proceed:
		case <-t.Context().Done():
		}
		return nil
	}
	m.Boot()
	take := func() string {
		text := <-given
		if node, err := c.Wait(t.Context(), "ci-1", time.Millisecond); err != nil || node.Code != registry.CodeConfigPending {
			t.Errorf("before it had it, wait gave %s, %v", node.Headline(time.Now()), err)
		}
		proceed <- struct{}{}
		c.AwaitState("ci-1", status.Ready)
		return text
	}
	wantText(t, take(), stepThatRuns("from-group"))
	_, err = c.SetConfig(t.Context(), "ci-1", "landfall: {steps: [{name: extra, run: from-node}]}")
	check(t, err)
	wantText(t, take(), "from-group", "from-node")

	m.Shutdown()
	c.AwaitState("ci-1", status.Stopped)
	m.Boot().AwaitConnected()
	c.AwaitState("ci-1", status.Ready)
	check(t, c.ClearGroupConfig(t.Context(), "ci"))
	if text := take(); strings.Contains(text, "from-group") {
		t.Errorf("after a reboot and a clear it was given %q", text)
	}

	setForGroup(t, c, "from-group", true)
	c.Machine(uplink.Options{Token: token, InstanceID: "2"}).Boot()
	wantText(t, c.AwaitState("ci-2", status.Failed).Reason, "its group has a configuration", "config clear --group ci")
	reader := web{t, c, "Bearer " + c.Token(api.TokenRequest{Kind: "api", ReadOnly: true}).Token}
	if answers := reader.want(200, "GET /v1/groups/ci/config", "") + reader.want(200, "GET /v1/groups/ci/rollout", ""); strings.Contains(answers, "from-group") {
		t.Errorf("a read-only token got %s", answers)
	}
}

func TestBadChangeStopsAtOneMachine(t *testing.T) {
	c := start(t)
	members := c.Members("ci", 0, 12)
	present, off, gone := members[2:], members[0], members[1]
	off.Shutdown()
	gone.Stop()
	c.AwaitState(off.Name, status.Stopped)
	c.AwaitState(gone.Name, status.Lost)
	good := setForGroup(t, c, "good", false)
	awaitRollout(t, c, registry.RolloutComplete)
	wantLastGiven(t, present, stepThatRuns("good"))
	if batches := fmt.Sprint(regexp.MustCompile(`batch=\d+`).FindAllString(c.Log.String(), -1)); batches != "[batch=1 batch=2 batch=4 batch=3]" {
		t.Errorf("it went in %s", batches)
	}

	setForGroup(t, c, "broken", false)
	rollout := awaitRollout(t, c, registry.RolloutHalted)
	if wantText(t, rollout.Reason, "ci-002 is failed: step broken failed"); rollout.GoodDigest != good.Digest {
		t.Errorf("the last good one is %s", rollout.GoodDigest)
	}
	wantText(t, operator(t, c).want(200, "GET /metrics", ""), `landfall_rollouts{group="ci",state="halted"} 1`)
	off.Boot()
	c.AwaitState(off.Name, status.Ready)
	present = slices.Concat(present, c.Members("ci", 50, 1), members[:1])
	wantLastGiven(t, present[1:], stepThatRuns("good"))
	setForGroup(t, c, "still-broken", false)
	awaitRollout(t, c, registry.RolloutHalted)
	if spoilt := givenTo(present, "broken"); len(spoilt) != 1 {
		t.Errorf("it reached %s", spoilt)
	}

	check(t, c.RevertGroupConfig(t.Context(), "ci"))
	awaitRollout(t, c, registry.RolloutComplete)
	wantLastGiven(t, present, stepThatRuns("good"))

	// Once an operator has mended the member, the same text goes on, as far as the next.
	setForGroup(t, c, "broken-again", false)
	first := awaitRollout(t, c, registry.RolloutHalted).Halt.Node
	check(t, c.Repair(t.Context(), first, tunnel.OpSkip, "tools"))
	c.AwaitState(first, status.Ready)
	setForGroup(t, c, "broken-again", false)
	awaitRollout(t, c, registry.RolloutHalted)
	if spoilt := givenTo(present, "broken-again"); len(spoilt) != 3 {
		t.Errorf("it reached %s", spoilt)
	}

	setForGroup(t, c, "broken-again", true)
	awaitRollout(t, c, registry.RolloutComplete)
	wantLastGiven(t, present, stepThatRuns("broken-again"))
	check(t, c.RevertGroupConfig(t.Context(), "ci"))
	awaitRollout(t, c, registry.RolloutComplete)
	wantLastGiven(t, present, stepThatRuns("good"))
}

func rolloutOutlivesItsReplica(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	a, b = b, a // the one that started second has known of the other from the first, and tells its nodes
	members := append(b.Members("ci", 0, 1), a.Members("ci", 1, 5)...)
	canary := members[0]
	canary.Stop()
	arrived, proceed := make(chan struct{}, 10), make(chan struct{})
	record := canary.BeforeConfigure
	canary.BeforeConfigure = func(text []byte) error {
		arrived <- struct{}{}
		select {
		case <-proceed:
		case <-t.Context().Done():
		}
		return record(text)
	}
	canary.Boot().AwaitConnected()
	b.Await(canary.Name, "to be ready", func(node registry.Detail) bool { return node.State == status.Ready })
	setForGroup(t, a, "good", false)
	<-arrived
	a.Stop()
	if early := givenTo(members, "good"); len(early) > 0 {
		t.Errorf("%s did not wait for the first", early)
	}
	close(proceed)
	awaitRollout(t, b, registry.RolloutComplete)
	wantLastGiven(t, members, stepThatRuns("good"))
	controllertest.Eventually(t, "the log to say so", func() error {
		if log := b.Log.String(); !strings.Contains(log, "rollout complete") {
			return errors.New(log)
		}
		return nil
	})
	// A batch is smaller while members are still returning, but each must have been in one.
	reached, log := 0, a.Log.String()+b.Log.String()
	for _, match := range regexp.MustCompile(`batch=(\d+)`).FindAllStringSubmatch(log, -1) {
		size, _ := strconv.Atoi(match[1])
		if size > reached+1 {
			t.Errorf("a batch of %d follows %d members", size, reached)
		}
		reached += size
	}
	if reached != len(members) {
		t.Errorf("the batches held %d members:\n%s", reached, log)
	}
}

// BenchmarkPool gives the processor time for each node. The nodes run in the same process, and count in it.
func BenchmarkPool(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			// With a long heartbeat, so that the time is the work's and not the pings'.
			c := controllertest.Start(b, controller.Config{Options: registry.Options{Heartbeat: time.Minute, Upkeep: 2 * time.Second}})
			members := c.Members("ci", 0, size)
			measure := func(name string, work func()) {
				began, before := time.Now(), processorTime(b)
				work()
				b.ReportMetric(time.Since(began).Seconds(), name+"-s")
				b.ReportMetric((processorTime(b)-before).Seconds()*1000/float64(size), name+"-cpu-ms/node")
			}
			measure("rollout", func() {
				for config := setForGroup(b, c, "good", false); config.State != registry.RolloutComplete; {
					time.Sleep(250 * time.Millisecond)
					var err error
					if config, err = c.GroupConfig(b.Context(), "ci"); err != nil || config.Halt != nil {
						b.Fatal(err, config.Halt)
					}
				}
			})
			measure("exec", func() {
				nodes, err := c.FindMembers(b.Context(), "ci", nil, nil)
				check(b, err)
				var commands errgroup.Group
				commands.SetLimit(32)
				for _, node := range nodes {
					commands.Go(func() error {
						stream, err := c.Open(b.Context(), node.Name, tunnel.Request{Op: tunnel.OpExec, Argv: []string{"true"}})
						if err != nil {
							return err
						}
						defer stream.Close()
						_, err = stream.Collect(io.Discard, io.Discard)
						return err
					})
				}
				check(b, commands.Wait())
			})
			if given := givenTo(members, "good"); len(given) != size {
				b.Errorf("it reached %d", len(given))
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
