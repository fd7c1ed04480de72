//go:build e2e

package platforms_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/cloud"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// waagentPages are what waagent's source asks of the wireserver beyond what Landfall does.
var waagentPages = map[string]string{
	"versions": `<Versions><Preferred><Version>2012-11-30</Version></Preferred><Supported><Version>2012-11-30</Version></Supported></Versions>`,
	"goalstate": `<GoalState><Version>2012-11-30</Version><Incarnation>7</Incarnation><Container><ContainerId>container-1</ContainerId>
		<RoleInstanceList><RoleInstance><InstanceId>role-1._vm</InstanceId><State>Started</State><Configuration>
		<HostingEnvironmentConfig>http://` + cloud.Wireserver + `/machine/role?comp=config</HostingEnvironmentConfig>
		<SharedConfig>http://` + cloud.Wireserver + `/machine/role?comp=config</SharedConfig><ConfigName>role-1.xml</ConfigName>
		</Configuration></RoleInstance></RoleInstanceList></Container></GoalState>`,
	"config":         `<Config><Deployment name="deployment"/><Incarnation instance="_vm"/><Role name="role-1"/></Config>`,
	"roleProperties": "",
}

func TestWaagentLeavesProvisioningToLandfall(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	c := cloud.Azure(guest(r))
	for _, address := range c.Addresses {
		r.AddAddress(address + "/32")
	}
	r.Serve(":80", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		page, ours := waagentPages[request.URL.Query().Get("comp")]
		switch {
		case !ours:
			c.ServeHTTP(w, request)
		case page == "":
			w.WriteHeader(http.StatusAccepted)
		default:
			_, _ = io.WriteString(w, page)
		}
	}))
	r.Serve(cloud.Wireserver+":32526", http.NotFoundHandler()) // a host without the newer API for extensions
	spec := on(c)
	spec.Image.Packages = []string{"waagent", "iptables"}
	// A real disc has this section too, which only waagent reads.
	ovf := strings.Replace(cloud.OVF("web-1", "Sw0rdfish!", "#cloud-config\nruncmd: [echo user >>/root/runs]\n"), "</ns0:Environment>", `<ns1:PlatformSettingsSection><ns1:PlatformSettings>
		<ns1:ProvisionGuestAgent>true</ns1:ProvisionGuestAgent></ns1:PlatformSettings></ns1:PlatformSettingsSection></ns0:Environment>`, 1)
	spec.Disks = []*rig.Disk{r.ISO("rd_rdfe_stable", map[string]string{"ovf-env.xml": ovf})}
	spec.Files["/etc/systemd/system/walinuxagent.service.d/container.conf"] = "[Unit]\nConditionVirtualization=\n" +
		"[Service]\nExecStartPre=ip route replace " + cloud.Wireserver + " via " + rig.Host + "\n"
	// As waagent's own default is: it looks for cloud-init, and provisions if it finds none.
	spec.Prepare += `
		sed -i 's/^Provisioning.Agent=.*/Provisioning.Agent=auto/; s/^ResourceDisk.Format=y/ResourceDisk.Format=n/' /etc/waagent.conf
		echo AutoUpdate.Enabled=n >>/etc/waagent.conf`
	m := r.Boot(spec)
	m.WaitSettled(status.Ready)
	log := m.WaitFor("grep -q -e 'Finished provisioning' -e 'Using waagent for' -e ProvisionError /var/log/waagent.log; cat /var/log/waagent.log")
	if !strings.Contains(log, "Using cloud-init for provisioning") || !strings.Contains(log, "Finished provisioning") {
		t.Fatalf("waagent did not wait for Landfall and finish:\n%s", log)
	}
	// waagent would have made new host keys, and a sudoers file of its own.
	if key := m.Must("cat /etc/ssh/ssh_host_ed25519_key.pub"); !strings.Contains(m.Console(), key) {
		t.Errorf("the host key is not the one that Landfall printed: %s", key)
	}
	m.Want("cat /root/runs; test ! -e /etc/sudoers.d/waagent", "user")
	m.MustSSH(cloud.AzureUser, "true")
}
