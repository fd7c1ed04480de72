//go:build e2e

package controllers

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
)

// cluster is replicas, each in a network namespace of its own, on a bridge with
// PostgreSQL and dnsmasq.
type cluster struct {
	t        testing.TB
	r        *rig.Rig
	database string
	dns      *rig.Process
	made     int
}

type replica struct {
	*rig.Process
	c              *cluster
	host, ip, data string
	// namespace keeps the address alive after the controller has been killed.
	namespace *rig.Process
}

func newCluster(t testing.TB) *cluster {
	r := rig.New(t)
	r.DNS.Stop()
	server := postgres.New(t, postgres.Options{Listen: rig.Host, Enter: r.Do})
	return &cluster{t: t, r: r, database: server.Database()}
}

// add starts a replica at an address that none has had.
func (c *cluster) add() *replica {
	c.made++
	p := &replica{c: c, host: fmt.Sprintf("ctl-%d.%s", c.made, rig.Domain), ip: fmt.Sprintf("192.0.2.%d", 10+c.made), data: c.t.TempDir()}
	p.namespace = c.r.Spawn(need.Program(c.t, "unshare"), "--net", "sh", "-c", "echo entered; exec sleep infinity")
	awaitOutput(c.r, p.namespace, "entered")
	ip, link := need.Program(c.t, "ip"), fmt.Sprint("ctl", c.made)
	c.r.Must(ip, "link", "add", link, "up", "master", rig.Bridge, "type", "veth", "peer", "name", "eth0", "netns", strconv.Itoa(p.namespace.PID()))
	c.r.Must(p.inside(ip, "address", "add", p.ip+"/24", "dev", "eth0")...)
	c.r.Must(p.inside(ip, "link", "set", "eth0", "up")...)
	p.Process = c.r.Spawn(p.inside(c.r.Binary("landfall-controller"), "serve", "--data", p.data, "--database", c.database)...)
	awaitOutput(c.r, p.Process, "msg=serving")
	return p
}

func awaitOutput(r *rig.Rig, process *rig.Process, text string) {
	r.Eventually(text, func() error {
		if output := process.Output(); !strings.Contains(output, text) {
			return fmt.Errorf("the output is %q", output)
		}
		return nil
	})
}

// publish replaces the SRV records.
func (c *cluster) publish(replicas ...*replica) {
	if c.dns != nil {
		c.dns.Kill()
	}
	argv := []string{
		need.Program(c.t, "dnsmasq"), "--no-daemon", "--conf-file=" + os.DevNull, "--no-resolv", "--no-hosts",
		"--bind-interfaces", "--listen-address=" + rig.Host, "--local=/" + rig.Domain + "/",
	}
	for _, p := range replicas {
		argv = append(argv, "--srv-host=_landfall._tcp."+rig.Domain+","+p.host+",7443,10,10", "--host-record="+p.host+","+p.ip)
	}
	c.dns = c.r.Spawn(argv...)
	awaitOutput(c.r, c.dns, "started")
}

func (p *replica) inside(argv ...string) []string {
	return append([]string{need.Program(p.c.t, "nsenter"), fmt.Sprintf("--net=/proc/%d/ns/net", p.namespace.PID())}, argv...)
}

// cutOff silently drops every packet to and from the replica.
func (p *replica) cutOff() {
	p.c.r.Must(p.inside(need.Program(p.c.t, "nft"), `add table inet cut
		add chain inet cut incoming { type filter hook input priority 0; policy drop; }
		add chain inet cut outgoing { type filter hook output priority 0; policy drop; }`)...)
}

// holds counts the nodes that believe themselves connected to the replica.
func (p *replica) holds(state fleetState) int {
	return state.Connected[p.host+":7443"] + state.Connected[p.ip+":7443"]
}

func (p *replica) run(arguments ...string) string {
	return p.c.r.Must(append([]string{p.c.r.Binary("landfall-controller"), "--data", p.data}, arguments...)...)
}

// awaitReady waits until a controller lists exactly so many nodes, all ready and without warnings.
func awaitReady(r *rig.Rig, run func(...string) string, count int) {
	r.Eventually("all nodes to be ready", func() error {
		var nodes []registry.Summary
		if err := json.Unmarshal([]byte(run("nodes", "--json")), &nodes); err != nil {
			return err
		}
		for _, node := range nodes {
			if node.State != status.Ready || !node.Connected || len(node.Warnings) > 0 {
				return fmt.Errorf("%+v", node)
			}
		}
		if len(nodes) != count {
			return fmt.Errorf("there are %d", len(nodes))
		}
		return nil
	})
}
