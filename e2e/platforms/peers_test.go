//go:build e2e

package platforms_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/cloud"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

func TestASpotInstanceOnAWSsOwnMock(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	program, settings := filepath.Join(t.TempDir(), "ec2-metadata-mock"), filepath.Join(t.TempDir(), "settings.json")
	build := exec.CommandContext(t.Context(), "go", "build", "-modfile=tools/ec2-metadata-mock.mod", "-o", program,
		"github.com/aws/amazon-ec2-metadata-mock/cmd/ec2-metadata-mock")
	build.Dir = r.Source(".")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	err := os.WriteFile(settings, fmt.Appendf(nil, `{
		"metadata": {"values": {"instance-life-cycle": "spot", "public-key": %q}}, "userdata": {"values": {"userdata": %q}}
	}`, r.SSHKey(), base64.StdEncoding.EncodeToString([]byte(countRuns))), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	r.AddAddress("169.254.169.254/32")
	r.Spawn(program, "--imdsv2", "--hostname=169.254.169.254", "--port=80", "--config-file="+settings)

	spec := on(cloud.EC2(guest(r)))
	spec.MACs = []string{"0e:49:61:0f:c3:11"} // the mock's
	m := r.Boot(spec)
	wantInstance(t, m.WaitSettled(status.Ready), "ec2", "i-1234567890abcdef0")
	if got := m.MustSSH("debian", "hostname -s; sudo cat /root/runs"); got != "ip-172-16-34-43\nuser" {
		t.Errorf("the host name and the runs are %q", got)
	}
	m.WaitStatus("the notice alone", func(s status.Status) bool {
		return len(s.Warnings) == 1 && strings.Contains(s.Warnings[0].Message, "the platform will terminate this machine at")
	})
}

func TestBesideGooglesGuestAgent(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	i := guest(r)
	i.GuestAttributes = true
	c := cloud.GCE(i)
	serve(r, c)
	r.DNS.Set("metadata.google.internal. A 169.254.169.254")
	spec := on(c)
	spec.Image.Packages = []string{"google-guest-agent"}
	spec.Prepare += "\nsystemctl enable google-guest-agent"
	m := r.Boot(spec)
	check := func() {
		t.Helper()
		wantWarnings(t, m.WaitSettled(status.Ready))
		m.WaitFor("systemctl is-active google-guest-agent; id someone") // whose key is the guest agent's to install
		m.WaitBooted()
		if got := m.MustSSH("debian", "hostname -s; sudo cat /root/runs"); got != "web-1\nuser" {
			t.Errorf("the host name and the runs are %q", got)
		}
		m.Want("systemctl --failed --no-legend; journalctl -b | grep -i 'ordering cycle' || true", "")
	}
	check()
	// The guest agent replaces the host keys on a first boot.
	key := m.Must("cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub")
	m.WaitStatus("the host key that sshd has", func(s status.Status) bool { return slices.Contains(s.HostKeys, key) })
	r.Eventually("that key to be the last published", func() error {
		published := slices.DeleteFunc(c.Reports(), func(report string) bool { return !strings.Contains(report, "/ssh-ed25519=") })
		if len(published) == 0 || published[len(published)-1] != "hostkeys/"+strings.Replace(key, " ", "=", 1) {
			return fmt.Errorf("the key is %s, and the guest attributes are %v", key, published)
		}
		return nil
	})
	keys := m.Must("cat /etc/ssh/*.pub")
	m.Reboot()
	check()
	m.Want("cat /etc/ssh/*.pub", keys)
}

// cloudInitReaders leave a host name and user-data in the variables name and data, by
// cloud-init's own code for each platform.
var cloudInitReaders = map[string]string{
	"akamai": `from cloudinit.sources.DataSourceAkamai import DataSourceAkamai
ds = DataSourceAkamai({}, None, helpers.Paths({}))
assert ds._fetch_metadata()
name, data = ds.metadata["label"], ds.userdata_raw`,
	"azure": `from cloudinit.sources.DataSourceAzure import imds
from cloudinit.sources.helpers import azure
compute = imds.fetch_metadata_with_api_fallback(retry_deadline=0)["compute"]
azure.get_metadata_from_fabric("` + cloud.Wireserver + `", distro=None)
name, data = compute["osProfile"]["computerName"], base64.b64decode(compute["userData"])`,
	"digitalocean": `from cloudinit.sources.helpers import digitalocean
meta = digitalocean.read_metadata("http://169.254.169.254/metadata/v1.json", retries=0)
assert digitalocean.convert_network_configuration(meta["interfaces"], meta["dns"]["nameservers"])["config"][0]["subnets"]
name, data = meta["hostname"], meta["user_data"]`,
	"oracle": `from cloudinit.sources import DataSourceOracle
read = DataSourceOracle.read_opc_metadata(fetch_vnics_data=True, metadata_patterns=[DataSourceOracle.IPV4_METADATA_PATTERN])
assert read.version == 2 and read.vnics_data[0]["macAddr"]
name, data = read.instance_data["hostname"], base64.b64decode(read.instance_data["metadata"]["user_data"])`,
	"scaleway": `from cloudinit.sources.DataSourceScaleway import DataSourceScaleway
ds = DataSourceScaleway({}, None, helpers.Paths({}))
ds._set_metadata_url(["http://169.254.42.42"])
ds._crawl_metadata()
assert ds.get_public_ssh_keys()
name, data = ds.metadata["hostname"], ds.userdata_raw`,
	"vultr": `from cloudinit.sources.helpers import vultr
meta = json.loads(vultr.read_metadata("http://169.254.169.254", 10, 0, 0, "Cloud-Init"))
vultr.refactor_metadata(meta)
assert vultr.generate_network_config(meta["interfaces"])["config"]
name, data = meta["local-hostname"], meta["user-data"]`,
}

// Whole boots of cloud-init on these clouds need DHCP of its own, a disc or udev.
func TestCloudInitsReadersAgreeWithTheOtherMocks(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	current := serveChanging(r, "169.254.169.254", "169.254.42.42", cloud.Wireserver)
	m := r.Boot(rig.Spec{
		Image: rig.Image{Provisioner: rig.CloudInit}, MACs: []string{mac1}, Files: map[string]string{"/etc/cloud/cloud-init.disabled": ""},
		Prepare: "systemctl enable systemd-networkd",
	})
	m.WaitFor("ip route | grep default")
	for name, reader := range cloudInitReaders {
		c := cloud.All()[name](guest(r))
		current.Store(c)
		m.WriteFile("/root/"+name+"_reader.py", "import base64, json\nfrom cloudinit import helpers, util\n"+reader+"\nprint(name, util.decode_binary(data))\n")
		m.Want("python3 /root/"+name+"_reader.py", "web-1 "+strings.TrimSpace(countRuns))
		if name == "azure" && !slices.Equal(c.Reports(), []string{"Ready"}) {
			t.Errorf("the reports are %v", c.Reports())
		}
	}
}
