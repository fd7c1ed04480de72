//go:build e2e

package examples

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/testing/coder"
)

// codersAgent answers on the debug port as Coder's agent does before and after it has
// connected, which here is when a file appears.
const codersAgent = `#!/bin/sh
findmnt -n -o FSTYPE --mountpoint "$PWD" >>/var/tmp/starts
echo "$CODER_AGENT_TOKEN" >token
exec perl -MIO::Socket::INET -e '
	$port = IO::Socket::INET->new(LocalAddr => "127.0.0.1:2113", Listen => 5, ReuseAddr => 1) or die;
	while ($peer = $port->accept) {
		$found = <$peer> =~ m{^GET /debug/manifest };
		1 while <$peer> =~ /\S/;
		print $peer "HTTP/1.0 ", (!$found ? 404 : -e "/run/connected" ? 200 : 500), " \r\n\r\n";
		close $peer;
	}'
`

func waitForText(r *rig.Rig, text func() string, phrases ...string) {
	for _, phrase := range phrases {
		r.Eventually("the report to say "+phrase, func() error {
			if got := text(); !strings.Contains(got, phrase) {
				return fmt.Errorf("it says:\n%s", got)
			}
			return nil
		})
	}
}

func TestCoder(t *testing.T) {
	p := newTofuProject(t, "coder")
	server := new(coder.Server)
	p.env = append(p.env, "CODER_AGENT_URL="+p.Serve(rig.Host+":0", server))
	cloud := &droplets{project: p, late: true}
	p.cloud = func(change string, r resource) vars {
		if change == "coder_agent/create" {
			return vars{"id": "agent", "token": coder.Token, "init_script": codersAgent}
		}
		return cloud.change(change, r)
	}

	p.run("apply", 0)
	m := cloud.latest()
	p.Eventually("a report during the build", func() error {
		if server.Refusals() == 0 {
			return fmt.Errorf("there is none from %s", m.Address)
		}
		return nil
	})
	server.EndBuild()
	waitForText(p.Rig, server.Log, "Landfall info volume home waiting: ", "scsi-0DO_Volume_home-1", "machine starting: waiting for volume home")
	m.WaitFor("systemctl is-active multi-user.target")
	m.Want("systemctl show --value -p ActiveState coder-agent", "inactive")

	cloud.attach()
	waitForText(p.Rig, server.Log, "volume home mounted", "waiting for check coder-agent: HTTP status 500")
	m.Must("systemctl is-active coder-agent\ntouch /run/connected")
	wantReady(t, m)
	waitForText(p.Rig, server.Log, "machine ready")
	m.Want("cat /home/coder/token /var/tmp/starts", coder.Token+"\next4")

	m.Must("agent drain")
	m.Want("systemctl show --value -p ActiveState coder-agent", "inactive")
	m.Must("agent resume")
	wantReady(t, m)
	m.Want("cat /var/tmp/starts", "ext4\next4")
	m.Must("rm /home/coder/.last-stop")

	p.run("CODER_WORKSPACE_TRANSITION=stop apply", 0, "1 destroyed")
	cloud.late = false
	p.run("apply", 0)
	cloud.latest().WaitFor("test -s /home/coder/.last-stop")
	if log := server.Log(); strings.Contains(log, coder.Token) {
		t.Errorf("the token is in the log:\n%s", log)
	}
}

func TestBrokenUserDataIsReported(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	server := new(coder.Server)
	server.EndBuild()
	var mu sync.Mutex
	var events strings.Builder
	hook := r.Serve(rig.Host+":0", http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var event struct {
			Name, Result string
			Type         string `json:"event_type"`
		}
		_ = json.NewDecoder(request.Body).Decode(&event) // an empty event matches nothing below
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(&events, event.Type, event.Name, event.Result)
	}))
	r.Boot(rig.Spec{UserData: fmt.Sprintf("#cloud-config\nbootcmd: hunter2\nreporting: {a: {type: webhook, endpoint: %q}}\nlandfall: {coder: {url: %q, token: %s}}",
		hook, r.Serve(rig.Host+":0", server), coder.Token)})

	waitForText(r, server.Log, "Landfall error machine failed: the user-data was not applied: user-data:2:1: bootcmd")
	waitForText(r, func() string { mu.Lock(); defer mu.Unlock(); return events.String() },
		"finish landfall FAIL", "finish init-network/config-ssh SUCCESS", "finish modules-final FAIL")
	if log := server.Log(); strings.Contains(log, "hunter2") {
		t.Errorf("the log quotes the user-data:\n%s", log)
	}
}
