//go:build e2e

package platforms_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/cloud"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

var allServices = rig.Image{Packages: []string{"netplan.io", "network-manager", "ifupdown", "bridge-utils", "isc-dhcp-client", "vsftpd"}}

// service is a network service, and how to make it an image's only one.
type service struct {
	name, file string
	masked     string
	// check has the real program read the rendered files, and prints its complaints.
	check string
}

const networkdComplaints = "journalctl -b -u systemd-networkd -p warning -o cat | grep -E '(cloud-init|netplan)-.*(:[0-9]+:|[Ii]gnoring)' || true"

var services = []service{
	{"netplan", "/etc/netplan/50-cloud-init.yaml", "NetworkManager networking", "netplan generate 2>&1 | grep -i -e error -e warning || true; " + networkdComplaints},
	{"networkd", "/etc/systemd/network/10-cloud-init-%s.network", "NetworkManager networking", networkdComplaints},
	{
		"network-manager", "/etc/NetworkManager/system-connections/cloud-init-%s.nmconnection", "systemd-networkd systemd-networkd.socket systemd-networkd-wait-online networking",
		`for f in /etc/NetworkManager/system-connections/*; do nmcli --offline connection modify connection.autoconnect yes <$f 2>&1 >/dev/null; done
		journalctl -b -u NetworkManager -p warning -o cat | grep keyfile || true`,
	},
	{"eni", "/etc/network/interfaces.d/50-cloud-init", "systemd-networkd systemd-networkd.socket systemd-networkd-wait-online NetworkManager", "ifup --no-act --force --all >/dev/null 2>&1 || echo refused"},
}

func (s service) in(spec rig.Spec) rig.Spec {
	spec.Image = allServices
	if spec.Files == nil {
		spec.Files = map[string]string{}
	}
	spec.Files["/etc/landfall/config.d/network.yaml"] = "system_info: {network: {renderers: [" + s.name + "]}}"
	spec.Prepare += "\nsystemctl mask vsftpd " + s.masked
	return spec
}

func (s service) path(link string) string { return strings.ReplaceAll(s.file, "%s", link) }

// The two NICs swap names. Containers cannot count on bonds or VLANs: a VM brings those up.
const staticNetwork = `version: 1
config:
  - type: physical
    name: eth1
    mac_address: "` + mac1 + `"
    mtu: 1400
    subnets:
      - type: static
        address: 192.0.2.101/24
        gateway: 192.0.2.1
        routes: [{network: 10.9.0.0/16, gateway: 192.0.2.9, metric: 7}]
      - {type: static6, address: "2001:db8::50/64", gateway: "fe80::1"}
  - {type: physical, name: eth0, mac_address: "` + mac2 + `"}
  - type: bridge
    name: lan
    bridge_interfaces: [eth0]
    params: {bridge_stp: off, bridge_bridgeprio: 4096}
    subnets:
      - {type: static, address: 203.0.113.50/32, routes: [{network: 10.8.0.0/16, gateway: 203.0.113.1}]}
  - {type: nameserver, address: [192.0.2.1], search: [fleet.test]}
`

func TestEachServiceRunsAStaticNetworkAndKeepsEdits(t *testing.T) {
	t.Parallel()
	for _, s := range services {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t).Boot(s.in(rig.Spec{
				UserData: countRuns, Seed: map[string]string{"network-config": staticNetwork},
				Addressing: rig.Unaddressed, MACs: []string{mac1, mac2},
			}))
			check := func() {
				t.Helper()
				wantWarnings(t, m.WaitSettled(status.Ready))
				waitAddress(m, "eth1", "192.0.2.101/24")
				waitAddress(m, "eth1", "2001:db8::50/64")
				m.WaitFor(`ip route | grep '^default via 192.0.2.1 dev eth1'
					ip route | grep '^10.9.0.0/16 via 192.0.2.9 dev eth1.* metric 7'
					ip route | grep '^10.8.0.0/16 via 203.0.113.1 dev lan.* onlink'
					ip -6 route | grep '^default via fe80::1 dev eth1'`)
				m.Must(`ip -oneline link show eth1 | grep 'mtu 1400 .*` + mac1 + `'
					ip -details link show lan | grep 'stp_state 0 priority 4096'
					ip link show eth0 | grep 'master lan'`)
			}
			check()
			if s.name != "eni" { // which leaves this to resolvconf
				m.WaitFor("resolvectl dns eth1 | grep 192.0.2.1; resolvectl domain eth1 | grep fleet.test")
			}
			m.Want(s.check, "")
			m.Must("echo '# edited' >>" + s.path("eth1"))
			m.Reboot()
			check()
			m.Want("tail -1 "+s.path("eth1"), "# edited")
		})
	}
}

func TestALeasesNameStartsNothingOnAMachineThatHasItsOwn(t *testing.T) {
	t.Parallel()
	for _, s := range services[:2] { // those that end in networkd
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			// The server gives back the name that the machine sends.
			m := rig.New(t).Boot(s.in(rig.Spec{UserData: "#cloud-config\nhostname: own\n", Addressing: rig.DHCP}))
			const asked = "journalctl -b -u dbus | grep -q org.freedesktop.hostname1"
			reboot := func() {
				m.WaitSettled(status.Ready)
				m.Reboot()
				m.WaitSettled(status.Ready)
				waitAddress(m, "eth0", m.Address+"/24")
				m.WaitBooted()
			}
			reboot()
			m.Want("journalctl --sync; hostname; "+asked+" || echo unasked", "own\nunasked")

			// Anyone's own drop-in wins, which also shows that the lease has a name.
			name := m.Must("basename /run/systemd/network/*.network.d")
			m.WriteFile("/etc/systemd/network/"+name+"/10-own.conf", "[DHCPv4]\nUseHostname=yes\n")
			reboot()
			m.WaitFor(asked)
			m.Want("hostname", "own")
		})
	}
}

func TestCommonNetworksGetWhatNetplanWouldMakeWithoutRunningIt(t *testing.T) {
	t.Parallel()
	for _, suite := range []string{"bookworm", "trixie"} {
		t.Run(suite, func(t *testing.T) {
			if suite == "bookworm" {
				need.Long(t)
			}
			t.Parallel()
			r := rig.New(t)
			m := r.Boot(rig.Spec{
				Image: rig.Image{Suite: suite, Packages: []string{"netplan.io"}}, Addressing: rig.DHCP, MACs: []string{mac1},
				UserData: "#cloud-config\nssh_genkeytypes: [ed25519]\nruncmd: [hostname -I >/root/address]\n",
				Files:    map[string]string{"/usr/local/sbin/netplan": "#!/bin/sh\ntouch /root/ran\nexec /usr/sbin/netplan \"$@\"\n"},
			})
			compare := func() {
				t.Helper()
				wantWarnings(t, m.WaitSettled(status.Ready))
				m.Must("test ! -e /root/ran; grep -q Landfall /run/systemd/network/10-netplan-*.network")
				// Only netplan before 1.1 marks an optional NIC in these files.
				const settings = "cd /run/systemd/network; grep -Hv -e '^#' -e '^$' -e '^.Link.$' -e ^RequiredForOnline=no 10-netplan-*k"
				ours := m.Must(settings)
				m.Want("/usr/sbin/netplan generate 2>/dev/null; ! grep Landfall /run/systemd/network/10-netplan-*k; "+settings, ours)
			}
			asNew := func(description string) {
				m.WriteFile(rig.SeedDir+"/network-config", description)
				m.Must("rm /etc/netplan/50-cloud-init.yaml /var/lib/landfall/platform/network.json")
				m.Reboot()
			}
			compare()
			m.Want("cat /root/address", m.Address)
			m.Reboot()
			wantWarnings(t, m.WaitSettled(status.Ready))
			waitAddress(m, "eth0", leased)

			asNew(sample(t, r, "common/proxmox.yaml"))
			m.WaitFor("ip route | grep '^default via 192.0.2.1 dev eth0 proto static'")
			compare()

			// netplan matches a permanent address, which no NIC of a container has.
			m.Must("systemctl mask systemd-networkd-wait-online")
			asNew(sample(t, r, "common/version2.yaml"))
			compare()
		})
	}
}

func TestAStaticAddressOutlivesBadOptionsAndARollback(t *testing.T) {
	t.Parallel()
	const description = "version: 2\nethernets:\n  eth0: {addresses: [192.0.2.88/24], %s}\n"
	m := rig.New(t).Boot(rig.Spec{
		Image: rig.Image{Packages: []string{"netplan.io"}}, Addressing: rig.Unaddressed, UserData: countRuns,
		// The first is wrong to the agent, and the second only to netplan.
		Seed: map[string]string{"network-config": fmt.Sprintf(description, "mtu: jumbo, wakeonlna: true")},
	})
	s := m.WaitSettled(status.Ready)
	wantWarnings(t, s, "network_option_ignored", "network_option_ignored")
	if said := fmt.Sprint(s.Warnings); !strings.Contains(said, "network-config:3: mtu must be") || !strings.Contains(said, "unknown key 'wakeonlna'") {
		t.Errorf("the warnings are %s", said)
	}
	waitAddress(m, "eth0", "192.0.2.88")

	m.WriteFile(rig.SeedDir+"/network-config", fmt.Sprintf(description, "mtu: 1400"))
	m.Reboot()
	wantWarnings(t, m.WaitSettled(status.Ready))
	m.WaitFor("ip link show eth0 | grep 'mtu 1400'")

	const state = "/var/lib/landfall/platform/network.json /var/lib/landfall/platform/instance.json"
	before := m.Must(`sed -i 's/"version":1/"version":99/' ` + state + "; echo '# edited' >>/etc/netplan/50-cloud-init.yaml; cat /etc/netplan/* " + state)
	m.Reboot()
	wantWarnings(t, m.WaitSettled(status.Ready), "platform_copy_newer", "network_record_newer")
	waitAddress(m, "eth0", "192.0.2.88")
	m.Want("cat /etc/netplan/* "+state, before)
}

func TestEachServiceAcceptsBondsAndVLANs(t *testing.T) {
	t.Parallel()
	for _, s := range services {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			for _, name := range []string{"version1.yaml", "network_data.json"} {
				spec := s.in(rig.Spec{
					UserData: countRuns, Seed: map[string]string{"network-config": sample(t, r, name)},
					Addressing: rig.Unaddressed, MACs: []string{mac1, mac2, mac3, mac4},
				})
				// Links that this kernel may not have are not waited for.
				spec.Prepare += "\nsystemctl mask systemd-networkd-wait-online NetworkManager-wait-online ifupdown-wait-online"
				spec.Files["/etc/systemd/system/networking.service.d/dry.conf"] = "[Service]\nExecStart=\nExecStart=/bin/true\n"
				m := r.Boot(spec)
				wantWarnings(t, m.WaitSettled(status.Ready))
				m.Must("grep -q bond0 " + s.path("bond0"))
				m.Want(s.check, "")
				m.Crash()
			}
		})
	}
}

// The service is already running on DHCP when the platform's description arrives.
func TestEachServiceTakesUpAFetchedDescription(t *testing.T) {
	t.Parallel()
	for _, s := range services {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			i := guest(r)
			i.NICs[0].Addresses = []string{"192.0.2.77"}
			c := cloud.OpenStack(i)
			serve(r, c)
			m := r.Boot(s.in(on(c)))
			wantWarnings(t, m.WaitSettled(status.Ready))
			m.WaitFor(`test "$(hostname -I)" = '192.0.2.77 '; ip route | grep '^default via 192.0.2.1'; ip link show eth0 | grep 'mtu 1450'`)
		})
	}
}

func TestABadDescriptionFallsBackToDHCPUntilItIsFixed(t *testing.T) {
	t.Parallel()
	const template = "version: 2\nethernets:\n  %s:\n    %s\n"
	for name, test := range map[string]struct{ link, setting, want string }{
		"syntax":  {"eth0", "addresses: [192.0.2.300/24]", `network-config:4: "192.0.2.300" is not an IP address`},
		"no NIC":  {"ens18", "dhcp4: true", "the machine has no NIC ens18; it has eth0 (" + mac1 + ")"},
		"netplan": {"eth0", "dchp4: true", "unknown key 'dchp4'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t).Boot(services[0].in(rig.Spec{
				UserData: countRuns, Seed: map[string]string{"network-config": fmt.Sprintf(template, test.link, test.setting)},
				Addressing: rig.DHCP, MACs: []string{mac1},
			}))
			s := m.WaitSettled(status.Ready)
			if wantWarnings(t, s, "network_invalid"); len(s.Warnings) == 1 && !strings.Contains(s.Warnings[0].Message, test.want) {
				t.Errorf("the warning is %q, want %q", s.Warnings[0].Message, test.want)
			}
			waitAddress(m, "eth0", leased)

			m.WriteFile(rig.SeedDir+"/network-config", fmt.Sprintf(template, "eth0", "addresses: [192.0.2.88/24]"))
			m.Reboot()
			wantWarnings(t, m.WaitSettled(status.Ready))
			waitAddress(m, "eth0", "192.0.2.88")
		})
	}
}

func TestTheNetworkIsLeftAloneWhenAskedOrAlreadyConfigured(t *testing.T) {
	t.Parallel()
	const untouched = "ls /etc/systemd/network | grep -c cloud-init || true"
	r := rig.New(t)
	configured := r.Boot(rig.Spec{UserData: countRuns})
	disabled := r.Boot(rig.Spec{
		UserData: countRuns, Seed: map[string]string{"network-config": staticNetwork}, Addressing: rig.DHCP, MACs: []string{mac1},
		Files:   map[string]string{"/etc/cloud/cloud.cfg.d/99-disable-network-config.cfg": "network: {config: disabled}"},
		Prepare: "systemctl mask systemd-networkd-wait-online",
	})
	for _, m := range []*rig.Machine{configured, disabled} {
		wantWarnings(t, m.WaitSettled(status.Ready))
		m.Want(untouched, "0")
	}
	disabled.Must("ip link show eth0 | grep 'state DOWN'")
}

func TestALeaseLeftByTheInitramfsIsTakenOverAndAFixedAddressIsNot(t *testing.T) {
	t.Parallel()
	boot := func(lifetime string) *rig.Machine {
		m := rig.New(t).Boot(rig.Spec{UserData: countRuns, Addressing: rig.DHCP, Files: map[string]string{
			"/etc/systemd/system/landfall.service.d/initramfs.conf": "[Service]\nExecStartPre=ip link set eth0 up\n" +
				"ExecStartPre=ip address replace 192.0.2.99/24 dev eth0 valid_lft " + lifetime + " preferred_lft " + lifetime + "\n" +
				"ExecStartPre=ip route replace default via " + rig.Host + "\n",
		}})
		wantWarnings(t, m.WaitSettled(status.Ready))
		return m
	}
	const written = "ls /etc/systemd/network | grep -c cloud-init || true"
	m := boot("3600")
	m.Want(written, "1")
	waitAddress(m, "eth0", m.Address+"/24")
	boot("forever").Want(written, "0")
}

func TestSeedFromAURLOverTheLocalSeedsNetwork(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	url := r.Serve(rig.Host+":0", http.FileServerFS(fstest.MapFS{
		"meta-data": {Data: []byte("instance-id: remote")},
		"user-data": {Data: []byte("#include\nhttp://files.fleet.test/config")},
	}))
	r.DNS.Set("files.fleet.test. A " + rig.Host)
	r.Serve(rig.Host+":80", http.FileServerFS(fstest.MapFS{"config": {Data: []byte(countRuns)}}))
	m := r.Boot(rig.Spec{
		MetaData: "seedfrom: " + url, Seed: map[string]string{"network-config": staticNetwork},
		Addressing: rig.Unaddressed, MACs: []string{mac1, mac2},
	})
	s := m.WaitSettled(status.Ready)
	wantInstance(t, s, "nocloud", "remote")
	wantWarnings(t, s)
	m.Want("cat /root/runs", "user")
}
