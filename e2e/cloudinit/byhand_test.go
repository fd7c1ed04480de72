//go:build e2e

package cloudinit

import (
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func hasWarning(s status.Status, code string) bool {
	return slices.ContainsFunc(s.Warnings, func(w status.Warning) bool { return w.Code == code })
}

func TestTheDisablingFileStopsCloudConfigAlone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{Disks: []*rig.Disk{r.Disk("data", 32*rig.MiB).Format("ext4")}, UserData: `#cloud-config
manage_etc_hosts: true
bootcmd: [echo bootcmd >>/root/log]
write_files: [{path: /etc/cloud/cloud-init.disabled}]
runcmd: [systemctl restart landfall]
mounts: [[/dev/disk/by-id/scsi-0DO_Volume_data, /data]]
landfall:
  controller: {addresses: ["` + r.FreeAddress() + `"], token_file: /etc/token}
  steps: [{name: own, per: boot, run: echo own >>/root/log}]
`})
	if hasWarning(m.WaitSettled(status.Ready), "cloud_config_disabled") {
		t.Error("the boot that made the file was cut short by it")
	}
	m.Must("echo '10.9.9.9 by-hand' >>/etc/hosts; echo kept >/data/file")
	m.Reboot()
	if got := m.WaitSettled(status.Ready); !hasWarning(got, "cloud_config_disabled") || len(got.Warnings) != 1 || got.Controller.State == status.None {
		t.Errorf("want that warning alone, and a tunnel: %+v", got)
	}
	wantStatus(t, m, "disabled", 0)
	m.Want("cat /root/log /data/file; grep by-hand /etc/hosts", "bootcmd\nown\nown\nkept\n10.9.9.9 by-hand")

	m.Must("rm /etc/cloud/cloud-init.disabled; agent apply")
	wantStatus(t, m, "done", 0)
	m.Want("tail -n1 /root/log; grep -c by-hand /etc/hosts || true", "bootcmd\n0")
}

func TestTheOtherSwitchesAreReportedAsByCloudInit(t *testing.T) {
	for name, spec := range map[string]rig.Spec{
		"kernel":      {KernelArguments: []string{"cloud-init=disabled"}},
		"environment": {Files: map[string]string{"/etc/systemd/system.conf.d/off.conf": "[Manager]\nDefaultEnvironment=KERNEL_CMDLINE=cloud-init=disabled\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			spec.UserData = "#cloud-config\nbootcmd: [touch /root/ran]\n"
			ours := r.Boot(spec)
			spec.Image.Provisioner = rig.CloudInit
			theirs := r.Boot(spec)
			theirs.WaitBooted()
			ours.WaitSettled(status.Ready)
			wantSame(t, ours, theirs, "cloud-init status --wait --long | grep -E '^(status|extended_status|boot_status_code|detail):'; cloud-id; echo $?; ls /root/ran")
		})
	}
}

func wantSame(t *testing.T, ours, theirs *rig.Machine, script string) {
	t.Helper()
	if got, want := ours.Exec("set +e\n"+script), theirs.Exec("set +e\n"+script); got.Stdout != want.Stdout || want.Stdout == "" {
		t.Errorf("%s\n got %s\nwant %s", script, got, want)
	}
}

func TestCommandsByHandDoAsCloudInits(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec := rig.Spec{MetaData: "instance-id: iid-7\nlocal-hostname: box", UserData: `#cloud-config
bootcmd: [echo bootcmd >>/root/log]
write_files: [{path: /root/file, content: "written\n"}]
runcmd: [echo runcmd >>/root/log]
`, Files: map[string]string{
		"/root/good.yaml":  "#cloud-config\nruncmd: [ls]\nlxd: {init: {storage_backend: dir}}\n",
		"/root/typo.yaml":  "#cloud-config\nruncmnd: [ls]\n",
		"/root/type.yaml":  "#cloud-config\nruncmd: 5\n",
		"/root/bare.yaml":  "runcmd: [ls]\n",
		"/root/net.yaml":   "network:\n  version: 1\n  config: [{type: physical, name: eth0, subnets: [{type: dhcp}]}]\n",
		"/root/more.yaml":  "#cloud-config\nwrite_files: [{path: /root/more, content: \"more\\n\"}]\n",
		"/root/jinja.yaml": "## template: jinja\n#cloud-config\nhostname: {{ v1.instance_id }}\n",
	}}
	ours := r.Boot(spec)
	spec.Image.Provisioner = rig.CloudInit
	theirs := r.Boot(spec)
	theirs.WaitBooted()
	wantStatus(t, theirs, "done", 0)
	wantStatus(t, ours, "done", 0)

	const quiet, log = " >/dev/null 2>&1; echo $?; ", "cat /root/log; : >/root/log"
	for _, script := range []string{
		"cloud-init features; cloud-init nonsense; echo $?; cloud-init single; echo $?",
		"cd /root; for f in good typo type bare absent; do cloud-init schema -c $f.yaml; echo $?; done; cloud-init schema; echo $?",
		"cd /root; cloud-init schema -t network-config -c net.yaml; cloud-init schema -c typo.yaml --annotate | grep -c '# E1'",
		"cloud-init schema --system | grep -o 'Valid schema user-data'",
		"cloud-init devel render /root/jinja.yaml; echo $?; cloud-init devel render /root/good.yaml; echo $?",
		"cloud-init devel make-mime -l; cloud-init devel make-mime -a /root/good.yaml:cloud-config | grep -E '^(Content-Type: text|Content-Disp|I2Nsb3Vk)'",
		"cloud-init analyze blame | grep -E '^(--|[0-9])'; for v in show dump; do cloud-init analyze $v" + quiet + "done",
		"cd /root; cloud-init collect-logs" + quiet + "tar -tf cloud-init.tar.gz | grep -cE '/(version|cloud-init-output.log|result.json)$' | grep -c '[3-9]'",
		"grep -c 'Cloud-init v. .* finished at' /var/log/cloud-init.log; ls /run/cloud-init/enabled /var/lib/cloud/instance/sem/config_scripts_user",

		"for m in cc_growpart resizefs cc_no_such; do cloud-init single --name $m" + quiet + "done; " + log,
		"rm /root/file; cloud-init single -n write_files" + quiet + "cat /root/file; cloud-init single -n cc_write_files --frequency always" + quiet + "cat /root/file",
		"cloud-init single -n write-files --frequency always --file /root/more.yaml" + quiet + "cat /root/more",
		"cloud-init single -n bootcmd" + quiet + "cloud-init single -n scripts_user --frequency always" + quiet + log,
		"cloud-init init" + quiet + "cloud-init modules --mode final" + quiet + log,
		"rm /var/lib/cloud/instance/sem/config_scripts_user; cloud-init modules -m final" + quiet + log,
		"cloud-init clean; for s in 'init --local' init 'modules -m config' 'modules -m final'; do cloud-init $s" + quiet + "done; cloud-init status; " + log,
		"touch /etc/cloud/cloud-init.disabled; cloud-init status -l | grep -E '^(status|boot_status_code|detail):' | cut -d' ' -f1,2; rm /etc/cloud/cloud-init.disabled",
	} {
		wantSame(t, ours, theirs, script)
	}
}

func TestNoWayToRunAgainOverwritesADisk(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{Disks: []*rig.Disk{r.Disk("data", 32*rig.MiB).Format("ext4")}, UserData: `#cloud-config
fs_setup: [{device: /dev/disk/by-id/scsi-0DO_Volume_data, partition: none, filesystem: ext4, overwrite: true}]
mounts: [[/dev/disk/by-id/scsi-0DO_Volume_data, /data]]
bootcmd: [cloud-init single --name cc_growpart]
runcmd: [echo run >>/root/runs, cloud-init single --name cc_timezone --frequency always, cloud-init init]
`})
	m.WaitSettled(status.Ready)
	m.Must("echo precious >/data/file")
	runs := 1
	for _, way := range []struct {
		script       string
		reboot, runs bool
	}{
		{script: "cloud-init single --name disk_setup --frequency always"},
		{script: "rm /var/lib/cloud/instance/sem/*; systemctl restart landfall"},
		{reboot: true, runs: true},
		{script: "rm -r /var/lib/cloud/instance /var/lib/cloud/instances; systemctl restart cloud-final", runs: true},
		{script: "cloud-init clean; umount /data; systemctl restart cloud-init-local cloud-init cloud-config cloud-final", runs: true},
		{script: "cloud-init clean; rm -r /var/lib/landfall; umount /data; cloud-init init", runs: true},
		{script: "cloud-init clean; cloud-init clean --logs", reboot: true, runs: true},
		{script: "rm -r /var/lib/cloud/data; cloud-init clean", reboot: true, runs: true},
	} {
		t.Log(way.script)
		if m.Must(way.script); way.reboot {
			m.Reboot()
		}
		if way.runs {
			runs++
		}
		m.WaitSettled(status.Ready)
		m.Want("cat /data/file /root/runs", "precious"+strings.Repeat("\nrun", runs))
	}
}

func TestSingleWorksInAnImageBuild(t *testing.T) {
	m := boot(t, rig.Spec{
		Files: map[string]string{"/root/build.yaml": "write_files: [{path: /root/baked, content: baked}]\n"},
		Prepare: `set -e
cloud-init single --name cc_growpart
cloud-init single --name cc_resizefs
cloud-init single --name cc_disk_setup
cloud-init single --name cc_write_files --file /root/build.yaml
test ! -e /var/lib/landfall/journal`,
		UserData: "#cloud-config\nwrite_files: [{path: /root/booted, content: booted}]\n",
	})
	m.WaitSettled(status.Ready)
	m.Want("cat /root/baked /root/booted", "bakedbooted")
}

// Cluster API on AWS sends a hook that fetches the real user-data, and an include of its file.
func TestAHookMayMakeTheFileThatIsIncluded(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	userData := func(hook string) string {
		return `MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="b"

--b
Content-Type: text/cloud-boothook

#!/bin/bash
set -eu
echo hook >>/root/log
[ ! -f /etc/secret-userdata.txt ] || exit 0
` + hook + `
systemctl restart cloud-init
--b
Content-Type: text/x-include-url

file:///etc/secret-userdata.txt
--b--
`
	}
	m := r.Boot(rig.Spec{
		MetaData: "instance-id: i-1\nlocal-hostname: node-1",
		UserData: userData("until [ -e /run/go ]; do sleep 0.05; done; cp /root/secret /etc/secret-userdata.txt"),
		Files:    map[string]string{"/root/secret": "## template: jinja\n#cloud-config\nruncmd: ['echo join {{ v1.local_hostname }} >>/root/log']\n"},
	})
	broken := r.Boot(rig.Spec{UserData: userData("exit 4")})

	if got := m.WaitStatus("the hook", func(s status.Status) bool { return strings.Contains(s.Reason, "boothook/part-001") }); got.State != status.Starting {
		t.Errorf("while the hook runs, the node is %s", got.State)
	}
	m.Must("touch /run/go")
	if got := m.WaitSettled(status.Ready); len(got.Warnings) > 0 {
		t.Errorf("warnings: %v", got.Warnings)
	}
	wantStatus(t, m, "done", 0)
	m.Reboot()
	m.WaitSettled(status.Ready)
	m.Want("cat /root/log", "hook\njoin node-1\nhook")

	if got := broken.WaitSettled(status.Failed); !strings.Contains(got.Reason, "/etc/secret-userdata.txt") || !hasWarning(got, "boothook_failed") {
		t.Errorf("the status names neither the file nor the hook: %+v", got)
	}
}
