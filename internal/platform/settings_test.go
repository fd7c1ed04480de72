package platform

import (
	"net/http"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/testing/cloud"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const installersSettings = `datasource_list: [None]
datasource:
  None:
    metadata: {instance-id: 0a1b, local-hostname: server}
    userdata_raw: "#cloud-config\ngrowpart: {mode: 'off'}\n"
`

func TestTheInstallersChoicesAreAPlatform(t *testing.T) {
	w := newWorld(t)
	w.settings = installersSettings
	data := w.boot()
	if i := data.Instance; i.Platform != "none" || i.ID != noneID || i.Hostname != "server" || string(data.UserData) != "#cloud-config\ngrowpart: {mode: 'off'}\n" {
		t.Errorf("got %+v", data)
	}
	w.write(host.JournalDir+"/steps", "")
	w.boot()

	w.attach(drive{path: "/dev/sr0", label: "CIDATA"})
	w.boot("platform_excluded")

	w.attach()
	w.settings = ""
	if got := w.boot("platform_gone").Instance.ID; got != noneID {
		t.Errorf("without the settings the id is %q", got)
	}
}

func TestAMachineThatRanWithoutAnIDGetsNone(t *testing.T) {
	for id, provisioned := range map[string]bool{"\n": false, "": false, noneID + "\n": true} {
		w := newWorld(t)
		w.settings = installersSettings
		w.write(host.JournalDir+"/steps", "")
		if id != "" {
			w.write("/var/lib/cloud/data/instance-id", id)
		}
		if provisioned { // by cloud-init, whose marks then keep the steps from running
			w.boot()
		} else {
			w.bootUnidentified("platform_unsupported")
		}
	}
}

func TestSettingsThatKeepAPlatformFromBeingFoundAreNamed(t *testing.T) {
	for settings, want := range map[string]string{
		"datasource_list: [None]":                             "platform_excluded",
		"datasource_list: [OpenNebula, None]":                 "platform_excluded",
		"datasource_list: [None]\nlandfall: {platform: none}": "",
		"datasource_list: [NoCloud, None]":                    "",
		"disable_vmware_customization: false":                 "platform_unsupported",
		"disable_vmware_customization: true":                  "",
		"datasource: {Ec2: {strict_id: false}}":               "platform_unsupported",
	} {
		w := newWorld(t)
		w.firmware(map[string]string{"product_name": "VMware7,1"})
		w.settings = settings
		w.bootUnidentified(strings.Fields(want)...)
	}
}

func TestTheImageNarrowsThePlatformsNetwork(t *testing.T) {
	for _, c := range []struct{ cloud, settings, want string }{
		{"azure", "{Azure: {apply_network_config: false}}", "eth0=0a dhcp4"},
		{"azure", "{Azure: {apply_network_config_for_secondary_ips: False}}", "eth0=0a dhcp4 metric 100; eth1=01 dhcp4 metric 200"},
		{"azure", "{Azure: {apply_network_config_set_name: no}}", "=0a dhcp4 metric 100 [192.0.2.102/24]; =01 dhcp4 metric 200"},
		{"ec2", "{Ec2: {apply_full_imds_network_config: false}}\ndatasource_list: [Ec2Kubernetes]", "=0a dhcp4"},
		{"openstack", "{OpenStack: {apply_network_config: false}}", ""},
	} {
		inBubble(t, func(w *world) {
			w.join(cloud.All()[c.cloud](guest()))
			w.settings = "datasource: " + c.settings
			w.boot()
			got := ""
			if config := w.requests[len(w.requests)-1].Config; config != nil {
				got = summary(config)
			}
			if got != c.want {
				w.Errorf("%s: got %q, want %q", c.settings, got, c.want)
			}
		})
	}
}

// The keys are all that cloud-init 26.2 reads for these platforms.
func TestEachSettingOfAPlatformIsAppliedOrNamed(t *testing.T) {
	for name, keys := range map[string]struct{ quiet, named string }{
		"nocloud":      {"seedfrom fs_label meta-data user-data vendor-data network-config", ""},
		"configdrive":  {"", "dsmode"},
		"azure":        {"apply_network_config apply_network_config_for_secondary_ips apply_network_config_set_name disk_aliases", "data_dir experimental_fail_on_missing_customdata experimental_skip_ready_report"},
		"ec2":          {"metadata_urls max_wait timeout strict_id apply_full_imds_network_config", ""},
		"openstack":    {"metadata_urls max_wait timeout retries apply_network_config", ""},
		"gce":          {"retries sec_between_retries", "metadata_url"},
		"vmware":       {"", "allow_raw_data vmware_cust_file_max_wait"},
		"vultr":        {"timeout retries wait", "url user-agent"},
		"scaleway":     {"retries timeout max_wait", "metadata_urls"},
		"hetzner":      {"retries timeout wait_retry max_wait sleep_time", "metadata_path metadata_private_networks_path userdata_path"},
		"oracle":       {"configure_secondary_nics max_wait timeout", ""},
		"akamai":       {"", "allow_dhcp allow_init_stage allow_ipv4 allow_ipv6 allow_local_stage base_urls paths preferred_mac_prefixes"},
		"digitalocean": {"retries timeout wait_retry", "metadata_url use_ip4LL"},
		"none":         {"metadata userdata_raw", ""},
	} {
		w := newWorld(t)
		w.settings = "datasource:\n  CloudStack: {other: x}\n  " + name + ": {" + strings.Join(strings.Fields(keys.quiet+" "+keys.named), ": x, ") + ": x}"
		w.session().warnOfUnusedSettings(&Data{Instance: userdata.Instance{Platform: name}})
		got := ""
		for _, warning := range w.warnings {
			_, list, _ := strings.Cut(warning.Message, ": ")
			got += strings.ReplaceAll(list, ",", "")
		}
		if got != keys.named {
			t.Errorf("%s: got %v, want a warning of %q", name, w.warnings, keys.named)
		}
	}
}

func TestOpenStackGivesTemplatesItsEC2Metadata(t *testing.T) {
	address := func(data *Data) string { return tree(data.Instance.Meta).text("ec2_metadata", "local-ipv4") }
	inBubble(t, func(w *world) {
		c := cloud.OpenStack(guest())
		w.join(c)
		if got := address(w.boot()); got != "192.0.2.101" {
			w.Errorf("got %q", got)
		}
		answer := func(status int) {
			w.serve("169.254.169.254:80", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.URL.Path, "/latest/") {
					rw.WriteHeader(status)
					return
				}
				c.ServeHTTP(rw, r)
			}))
		}
		answer(http.StatusServiceUnavailable)
		if got := address(w.boot("platform_unreadable")); got != "192.0.2.101" {
			w.Errorf("in an outage got %q", got)
		}
		w.remove("/state")
		w.boot("platform_unreadable")
		answer(http.StatusNotFound)
		w.boot()
	})

	w := newWorld(t)
	w.write("/config-drive/openstack/latest/meta_data.json", `{"uuid": "a"}`)
	w.write("/config-drive/ec2/latest/meta-data.json", `{"local-ipv4": "192.0.2.7"}`)
	if got := address(w.boot()); got != "192.0.2.7" {
		t.Errorf("a config drive gave %q", got)
	}
}

func TestASeedNamesItsCloud(t *testing.T) {
	for name, want := range map[string]string{"Multipass": "multipass multipass", "../a": "unknown nocloud", "[a]": "unknown nocloud"} {
		w := newWorld(t)
		w.write("/var/lib/cloud/seed/nocloud/meta-data", "cloud-name: "+name)
		w.write("/var/lib/cloud/seed/nocloud/user-data", "")
		v1 := asTree(userdata.InstanceData(w.boot().Instance, userdata.Distro{})["v1"])
		if got := v1.text("cloud_name") + " " + v1.text("cloud_id"); got != want {
			t.Errorf("%s gave %s", name, got)
		}
	}
}
