//go:build e2e

package platforms_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/cloud"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// on returns a container that has a cloud's firmware tables.
func on(c *cloud.Cloud) rig.Spec {
	files := map[string]string{
		"/etc/systemd/system/firmware.service": `[Unit]
DefaultDependencies=no
Before=landfall.service cloud-init-main.service cloud-init-local.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -ec 'mkdir -p /run/class/net /run/class/block; cp -r /etc/dmi /run/class; \
  mount --bind /sys/class/net /run/class/net; mount --bind /sys/class/block /run/class/block; mount --rbind /run/class /sys/class'
[Install]
WantedBy=sysinit.target
`,
		"/etc/dmi/id/bios_vendor": "SeaBIOS",
	}
	for name, value := range c.DMI {
		files["/etc/dmi/id/"+name] = value + "\n"
	}
	return rig.Spec{Files: files, Prepare: "systemctl enable firmware.service", Addressing: rig.DHCP, MACs: []string{mac1}}
}

func defaultUser(c *cloud.Cloud) string {
	if c.Name == "azure" {
		return cloud.AzureUser
	}
	return "debian"
}

func TestEachCloudBootsAndOutlivesAnOutage(t *testing.T) {
	t.Parallel()
	for name, build := range cloud.All() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			i := guest(r)
			i.UserData += "landfall: {volumes: [{name: data, device: scsi-0DO_Volume_data, path: /srv/data}]}\n"
			c := build(i)
			serve(r, c)
			c.Throttle(1)
			spec := on(c)
			spec.Disks = []*rig.Disk{r.Disk("data", 32*rig.MiB).Format("ext4")}
			spec.Files["/etc/landfall/config.yaml"] = "datasource: {" + name + ": {max_wait: 1}}"
			// A proxy that is asked for metadata fails the test: nothing listens there.
			spec.Files["/etc/systemd/system/landfall.service.d/proxy.conf"] = "[Service]\nEnvironment=http_proxy=http://" + r.FreeAddress()
			if name == "digitalocean" {
				spec.Addressing = rig.Unaddressed
				r.Must("ip", "route", "add", "169.254.0.0/16", "dev", rig.Bridge)
			}
			m := r.Boot(spec)
			s := m.WaitSettled(status.Ready)
			wantInstance(t, s, name, c.InstanceID)
			wantWarnings(t, s)
			if got := m.MustSSH(defaultUser(c), "hostname -s"); got != i.Hostname || c.Hasty() > 0 {
				t.Errorf("the hostname is %q, and %d requests ignored Retry-After", got, c.Hasty())
			}
			if c.HasVendorData {
				m.Want("cat /root/vendor", "vendor")
			}
			m.Want("ip -4 address | grep -c 169.254 || true", "0")
			const lasting = "cat /root/runs /etc/ssh/*.pub /etc/shadow /etc/systemd/network/*; findmnt -no TARGET /srv/data"
			before := m.Must(lasting)

			c.Outage(http.StatusServiceUnavailable)
			m.Reboot()
			s = m.WaitSettled(status.Ready)
			wantInstance(t, s, name, c.InstanceID)
			wantWarnings(t, s, "platform_unreadable")
			m.Want(lasting, before)
			m.MustSSH(defaultUser(c), "true")
		})
	}
}

// That cloud-init gets the same from a mock shows that the mock is faithful.
func TestCloudInitBootsAgainstTheSameMocks(t *testing.T) {
	need.Long(t)
	t.Parallel()
	for name, datasource := range map[string]string{"ec2": "Ec2", "gce": "GCE", "openstack": "OpenStack", "hetzner": "Hetzner"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			c := cloud.All()[name](guest(r))
			serve(r, c)
			spec := on(c)
			spec.Image.Provisioner = rig.CloudInit
			spec.Files["/etc/cloud/cloud.cfg.d/90-platform.cfg"] = "datasource_list: [" + datasource + `]
system_info: {network: {renderers: [networkd]}} # netplan matches a permanent MAC, which a veth lacks
updates: {network: {when: [boot-new-instance]}} # hot-plugging needs udev
`
			spec.Prepare += `
				systemctl enable systemd-networkd
				echo 169.254.169.254 metadata.google.internal >>/etc/hosts
				echo 'is_container = lambda: False # or it reads no DMI' >>/usr/lib/python3/dist-packages/cloudinit/dmi.py`
			m := r.Boot(spec)
			m.WaitFor("test -e /run/cloud-init/result.json")
			m.Want("cat /var/lib/cloud/data/instance-id /root/runs; hostname -s", c.InstanceID+"\nuser\nweb-1")
			m.Want("cat /home/debian/.ssh/authorized_keys", r.SSHKey())
			m.Want(`python3 -c 'import json; print(json.load(open("/run/cloud-init/result.json"))["v1"]["errors"])'`, "[]")
			if c.HasVendorData {
				m.Want("cat /root/vendor", "vendor")
			}
		})
	}
}

func TestAnUnidentifiedMachineSendsNothingToAMetadataAddress(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := cloud.OpenStack(guest(r))
	c.DMI = map[string]string{"sys_vendor": "QEMU"}
	m := r.Container(on(c))
	// The rig has no route to these, so the kernel counts each packet that comes for one.
	r.Must("sysctl", "-qw", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
	strays := func() string {
		return r.Must("sh", "-c", `awk '/^IpExt: [0-9]/ {print $2}' /proc/net/netstat; awk '/Ip6InNoRoutes/ {print $2}' /proc/net/snmp6`)
	}
	m.Start()
	wantWarnings(t, m.WaitSettled(status.Unconfigured))
	waitAddress(m, "eth0", leased)
	m.WaitBooted()
	if got := strays(); got != "0\n0" || r.DNS.Asked("metadata.google.internal") {
		t.Errorf("packets for other networks, IPv4 and IPv6: %q", got)
	}
	m.Want("ip neigh | grep -cE '169.254|a9fe' || true", "0")

	m.Exec("curl -m 1 http://169.254.169.254/")
	if strings.HasPrefix(strays(), "0") {
		t.Error("a request for metadata goes uncounted, so this test shows nothing")
	}
}

func TestAFirstBootSaysWhatItWaitsForAndGoesOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := cloud.Azure(guest(r))
	serve(r, c)
	c.Outage(http.StatusGone)
	spec := on(c)
	// The user's first command must find that the report has gone out.
	url := r.Serve(rig.Host+":0", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(strings.Join(c.Reports(), ",")))
	}))
	customData := "#cloud-config\nssh_genkeytypes: [ed25519]\nbootcmd: [curl -s " + url + " >/root/reports]\n"
	disc := r.ISO("rd_rdfe_stable", map[string]string{"ovf-env.xml": cloud.OVF("web-1", "Sw0rdfish!", customData)})
	spec.Disks = []*rig.Disk{disc}
	m := r.Boot(spec)
	m.WaitStatus("the wait for metadata", func(s status.Status) bool {
		return s.Code == "platform_waiting" && strings.Contains(s.Reason, "169.254.169.254/metadata/instance: the answer is 410 Gone")
	})
	c.Outage(0)
	wantWarnings(t, m.WaitSettled(status.Ready))
	m.Want("cat /root/reports", "Ready")
	m.Want(`perl -e '$hash = (getpwnam "`+cloud.AzureUser+`")[1]; print crypt("Sw0rdfish!", $hash) eq $hash'`, "1")
	m.Want("grep -rl Sw0rdfish /var/lib /var/log /run /etc 2>/dev/null || true", "")

	m.Detach(disc)
	m.Must("rm /root/reports")
	m.Reboot()
	wantWarnings(t, m.WaitSettled(status.Ready))
	m.Want("cat /root/reports", "Ready")
}

func TestOpenStackWithoutDHCPIsReachedByIPv6LinkLocal(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := cloud.OpenStack(guest(r))
	r.Must("ip", "address", "add", "fe80::a9fe:a9fe/64", "dev", rig.Bridge, "nodad")
	r.Serve("[::]:80", c)
	spec := on(c)
	spec.Addressing = rig.Unaddressed
	m := r.Boot(spec)
	wantWarnings(t, m.WaitSettled(status.Ready))
	m.MustSSH("debian", "true")
	m.Must("ip link show eth0 | grep 'mtu 1450'")
}

func TestEC2SecondaryNICAnswersFromItsOwnAddress(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	i := guest(r)
	i.NICs = append(i.NICs, cloud.NIC{MAC: mac2, Addresses: []string{"192.0.2.60", "192.0.2.61"}})
	c := cloud.EC2(i)
	serve(r, c)
	spec := on(c)
	spec.MACs = []string{mac1, mac2}
	m := r.Boot(spec)
	wantWarnings(t, m.WaitSettled(status.Ready))
	m.WaitFor("ip route get 203.0.113.9 from 192.0.2.61 | grep 'via 192.0.2.1 dev eth1 table 101'")
	m.WaitFor("ip route get 203.0.113.9 | grep 'dev eth0'")
}

func TestANewMachineFromAnUnsealedImageGetsItsOwnIdentityAndNetwork(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	first, second := guest(r), guest(r)
	second.ID, second.NICs = "4712", []cloud.NIC{{MAC: mac2, Addresses: []string{"192.0.2.102"}}}
	clouds := []*cloud.Cloud{cloud.OpenStack(first), cloud.OpenStack(second)}
	r.AddAddress("169.254.169.254/32")
	r.Serve("169.254.169.254:80", http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		host, _, _ := net.SplitHostPort(req.RemoteAddr)
		clouds[max(slices.Index([]string{leased, "192.0.2.102"}, host), 0)].ServeHTTP(w, req)
	}))
	original := r.Boot(on(clouds[0]))
	original.WaitSettled(status.Ready)
	original.Shutdown()

	spec := on(clouds[1])
	spec.From, spec.MACs = original, []string{mac2}
	m := r.Boot(spec)
	s := m.WaitSettled(status.Ready)
	wantInstance(t, s, "openstack", clouds[1].InstanceID)
	if !slices.ContainsFunc(s.Warnings, func(w status.Warning) bool { return w.Code == "image_not_sealed" }) {
		t.Errorf("the warnings are %v", s.Warnings)
	}
	m.MustSSH("debian", "true")
	m.Want("hostname -I", "192.0.2.102")
}

func TestLXDSocket(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := cloud.LXD(guest(r), "version: 2\nethernets: {eth0: {addresses: [192.0.2.101/24]}}")
	m := r.Boot(rig.Spec{Addressing: rig.Unaddressed, Files: map[string]string{"/etc/landfall/config.yaml": "landfall: {platform: lxd}"}})
	m.WaitStatus("the wait for the socket", func(s status.Status) bool { return strings.Contains(s.Reason, "/dev/lxd/sock") })
	m.Must("mkdir /dev/lxd")
	listener, err := net.Listen("unix", "/proc/"+strconv.Itoa(m.PID())+"/root/dev/lxd/sock")
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: c}}
	server.Start()
	defer server.Close()
	wantInstance(t, m.WaitSettled(status.Ready), "lxd", c.InstanceID)
	if got := m.MustSSH("debian", "hostname; sudo cat /root/vendor"); got != "web-1\nvendor" {
		t.Errorf("the hostname and the vendor's file are %q", got)
	}
}
