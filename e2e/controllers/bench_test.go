//go:build e2e

package controllers

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
)

// settle is long enough for the back-off to be reset, a new replica to have its share, and heartbeats to be under way.
const settle = 12 * time.Second

// Each benchmark is one long run: use -benchtime 1x. docs/performance.md has the method.

func BenchmarkReconnection(b *testing.B) {
	const nodes = 600
	defer logLoad(b)()
	c := newCluster(b)
	replicas := []*replica{c.add(), c.add(), c.add()}
	c.publish(replicas...)
	f := newFleet(b, c.r, fleetSpec{Token: replicas[0].run("token", "create", "--group", "pool"), Domain: rig.Domain, Pace: 10 * time.Millisecond})
	f.grow(nodes)
	f.awaitAll()

	// Three of each fault, always to the replica that holds most, which stays in DNS.
	strike := func(name string, fault func(*replica)) {
		var delays []time.Duration
		for range 3 {
			time.Sleep(settle)
			state := f.state(time.Now())
			slices.SortFunc(replicas, func(p, q *replica) int { return q.holds(state) - p.holds(state) })
			victim, struck := replicas[0], time.Now()
			fault(victim)
			f.awaitAll(victim)
			delays = append(delays, f.state(struck).After...)
			victim.Kill()
			replicas[0] = c.add()
			c.publish(replicas...)
		}
		reportDelays(b, name, delays)
	}
	strike("kill", (*replica).Kill)
	strike("partition", (*replica).cutOff)
	awaitReady(c.r, replicas[0].run, nodes)
}

func BenchmarkTenThousandTunnels(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) {
		r := rig.New(b)
		holdTunnels(b, r, r.Controller(), func() time.Duration { return 0 })
	})
	b.Run("postgres", func(b *testing.B) {
		r := rig.New(b)
		server := postgres.New(b, postgres.Options{Listen: rig.Host, Enter: r.Do})
		holdTunnels(b, r, r.Controller("--database", server.Database()), func() time.Duration { return cpuTime(b, server.PID()) })
	})
}

func holdTunnels(b *testing.B, r *rig.Rig, c *rig.Controller, databaseCPU func() time.Duration) {
	const (
		nodes    = 10000
		downtime = 3 * time.Second
	)
	defer logLoad(b)()
	f := newFleet(b, r, fleetSpec{Token: c.Must("token", "create", "--group", "pool"), Addresses: []string{c.Address}, Pace: 3 * time.Millisecond})
	for range 4 {
		f.grow(nodes / 4)
		f.awaitAll()
	}
	awaitReady(r, c.Must, nodes)

	time.Sleep(settle)
	idleFrom, before, databaseBefore := time.Now(), cpuTime(b, c.PID()), databaseCPU()
	time.Sleep(2 * time.Minute) // in which Go collects garbage at least once
	b.ReportMetric(100*float64(cpuTime(b, c.PID())-before)/float64(time.Since(idleFrom)), "idle-%core")
	b.ReportMetric(100*float64(databaseCPU()-databaseBefore)/float64(time.Since(idleFrom)), "idle-database-%core")
	b.ReportMetric(float64(len(f.state(idleFrom).After)), "idle-drops")
	b.ReportMetric(peakMemory(b, c.PID()), "hold-peak-MiB")

	killed, databaseBefore := time.Now(), databaseCPU()
	c.Kill()
	time.Sleep(downtime)
	c.Start()
	f.awaitAll()
	reportDelays(b, "restart", f.state(killed).After)
	b.ReportMetric(cpuTime(b, c.PID()).Seconds(), "restart-cpu-s")
	b.ReportMetric((databaseCPU() - databaseBefore).Seconds(), "restart-database-cpu-s")
	awaitReady(r, c.Must, nodes)
	b.ReportMetric(peakMemory(b, c.PID()), "restart-peak-MiB")
}

func reportDelays(b *testing.B, name string, delays []time.Duration) {
	if len(delays) == 0 {
		b.Fatalf("no node reconnected after the %s", name)
	}
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(delays)), name+"-samples")
	b.ReportMetric(delays[len(delays)/2].Seconds(), name+"-p50-s")
	b.ReportMetric(delays[len(delays)*99/100].Seconds(), name+"-p99-s")
	b.ReportMetric(delays[len(delays)-1].Seconds(), name+"-max-s")
}

func readProc(b *testing.B, name string) string {
	data, err := os.ReadFile("/proc/" + name)
	check(b, err)
	return string(data)
}

// logLoad says how busy the machine is now, and returns a function that says it again.
func logLoad(b *testing.B) func() {
	say := func() { b.Log("load average:", strings.Fields(readProc(b, "loadavg"))[:3]) }
	say()
	return say
}

// peakMemory returns the most that a process has had resident, in MiB.
func peakMemory(b *testing.B, pid int) float64 {
	kib, err := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(readProc(b, fmt.Sprint(pid, "/status")))[1], 64)
	check(b, err)
	return kib / 1024
}

// cpuTime includes the children of a process, living and ended.
func cpuTime(b *testing.B, pid int) (total time.Duration) {
	const tick = 10 * time.Millisecond
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	check(b, err)
	for _, path := range stats {
		text, _ := os.ReadFile(path) // it may have ended
		own, _, _ := strings.Cut(string(text), " ")
		fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
		if len(fields) == 0 || own != strconv.Itoa(pid) && fields[1] != strconv.Itoa(pid) {
			continue
		}
		for _, field := range fields[11:15] { // utime, stime, cutime and cstime
			ticks, err := strconv.Atoi(field)
			check(b, err)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}
