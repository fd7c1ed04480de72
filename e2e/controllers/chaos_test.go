//go:build e2e

package controllers

import (
	"fmt"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
)

func TestFleetJoinsWhileEveryReplicaIsReplaced(t *testing.T) {
	t.Parallel()
	const wave = 50
	c := newCluster(t)
	first, second, third := c.add(), c.add(), c.add()
	c.publish(first, second, third)
	token := first.run("token", "create", "--group", "pool")
	f := newFleet(t, c.r, fleetSpec{Token: token, Domain: rig.Domain, Pace: 30 * time.Millisecond, BootTime: 3 * time.Second})

	// Each blow falls while a wave is joining, and DNS learns of it only afterwards.
	midWave := func() {
		joined := f.state(time.Now()).total()
		f.grow(wave)
		f.await("the wave to be under way", func(state fleetState) bool { return state.total() >= joined+wave/5 })
	}
	f.grow(wave)
	f.await("each replica to hold nodes", func(state fleetState) bool {
		return first.holds(state) > 0 && second.holds(state) > 0 && third.holds(state) > 0
	})

	midWave()
	first.Kill()
	fourth := c.add()
	c.publish(second, third, fourth)

	midWave()
	second.cutOff()
	fifth := c.add()

	midWave()
	third.cutOff()
	third.Kill()
	sixth := c.add()
	c.publish(second, third, fourth, fifth, sixth) // two dead addresses stay listed
	second.Kill()

	f.awaitAll(first, second, third)
	for _, p := range []*replica{fourth, fifth, sixth} {
		awaitReady(c.r, p.run, 4*wave)
	}
	seventh := c.add()
	c.publish(fourth, fifth, sixth, seventh)
	f.await("a new replica to get its share", func(state fleetState) bool { return seventh.holds(state) >= wave/2 })
	// Most of these are held by another replica.
	for i := range 10 {
		if got := sixth.run("logs", fmt.Sprintf("pool-i-%05d", 20*i), "tools"); got != "log of tools" {
			t.Errorf("logs gave %q", got)
		}
	}

	// With no DNS at all, the addresses that were announced still serve.
	c.dns.Kill()
	sixth.Kill()
	f.awaitAll(sixth)
	awaitReady(c.r, fourth.run, 4*wave)
}
