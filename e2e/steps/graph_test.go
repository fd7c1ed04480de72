//go:build e2e

package steps

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// Each of a, b and runcmd ends only once the other two have begun.
const besideEachOther = withHome + `  steps:
    - {name: a, after: [], lock: one, run: "touch /run/a; until test -e /run/b -a -e /run/c -a -e /run/go; do sleep 0.05; done"}
    - {name: b, after: [], run: "touch /run/b; until test -e /run/a -a -e /run/c -a -e /run/go; do sleep 0.05; done"}
    - {name: locked, after: [], lock: one, run: "test -e /run/go; cat /proc/self/cgroup >/root/units"}
    - {name: late, after: [b], timeout: 100ms, run: sleep 777}
    - {name: held, after: [late], run: "echo held; cat /proc/self/cgroup >>/root/units"}
runcmd: ["touch /run/c; until test -e /run/a -a -e /run/b -a -e /run/go; do sleep 0.05; done"]
`

func TestStepsRunBesideEachOther(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{UserData: besideEachOther, Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB)}})
	m.WaitFor("test -e /run/a -a -e /run/b -a -e /run/c")
	wantText(t, m.Status().Reason, "running steps cloud-config/runcmd, a, b", "step locked waits for the lock one, which a has")
	wantExit(t, m.Exec("agent analyze"), 1, "has not been ready")

	m.Must("systemctl kill --signal KILL landfall.service; agent status --wait --timeout 1s || true")
	m.WaitStatus("a new daemon", func(s status.Status) bool { return rig.StepOf(s, "locked").Reason != "" })
	m.Must("touch /run/go")
	waitStep(m, "locked", status.Done)
	s := waitStep(m, "late", status.Failed)
	wantText(t, s.Reason, "step late: timed out")
	wantText(t, wantStep(t, s, "held", status.Pending, 0).Reason, "waits for late")
	m.Must("! pgrep -fx 'sleep 777' && agent skip late")
	s = m.WaitSettled(status.Ready)
	wantStep(t, s, "a", status.Done, 1)
	m.Want("grep -o 'landfall-step-[a-z]*' /root/units | uniq | xargs", "landfall-step-locked landfall-step-held")
	m.Must(`agent logs -t held | grep -Ex '20[-0-9]+T[:.0-9]+Z held'`)

	var analysis status.Status
	if err := json.Unmarshal([]byte(m.Must("agent analyze --json")), &analysis); err != nil {
		t.Fatal(err)
	}
	var sum int64
	for _, link := range analysis.Chain {
		sum += link.DurationMS
	}
	if !slices.ContainsFunc(analysis.Chain, func(l status.Link) bool { return l.Name == "held" }) || analysis.ReadyAfterMS != s.ReadyAfterMS || max(sum-s.ReadyAfterMS, s.ReadyAfterMS-sum) > 1 {
		t.Errorf("the status has %d ms, and the analysis %+v", s.ReadyAfterMS, analysis)
	}
	wantText(t, m.Must("agent status; agent analyze"), "after power-on", "%")
}

func TestApply(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spare := r.Disk("spare", 64*rig.MiB).Format("ext4", "-L", "precious")
	const broken = withHome + `  steps:
    - {name: done, run: echo done >>/root/ran}
    - {name: forever, after: [], background: true, run: sleep 777}
    - {name: tools, run: exit 3}
`
	m := r.Boot(rig.Spec{UserData: broken, Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB), spare}})
	m.WaitSettled(status.Failed)
	const daemon = "systemctl show -P InvocationID landfall.service"
	first := m.Must(daemon)

	m.WriteFile("/root/bad.yaml", withHome+"  steps: [{name: a, run: a, after: [nobody]}]\n")
	wantExit(t, m.Exec("agent apply /root/bad.yaml"), 1, "nothing was changed", "bad.yaml:5:", "no step is named nobody")
	m.WriteFile("/root/bad.yaml", withHome+"timezone: [1]\n")
	wantExit(t, m.Exec("agent apply /root/bad.yaml"), 1, "nothing was changed", "bad.yaml:5:", "timezone")
	wantExit(t, m.Exec("su dev -c 'agent apply'"), 1, "only root")
	m.Must("pgrep -fx 'sleep 777'")

	m.WriteFile(rig.SeedDir+"/user-data", withHome+`  steps:
    - {name: done, run: echo edited >>/root/ran}
    - {name: tools, run: echo tools >>/root/ran}
`)
	wantExit(t, m.Exec("agent apply"), 0, "step done will not run", "step tools will run: it has changed", "step forever will not run: it has been removed")
	m.WaitFor("! pgrep -fx 'sleep 777'")

	// The home is left out, and another disk is to be overwritten.
	m.WriteFile("/root/new.yaml", `#cloud-config
users: [{name: dev, shell: /bin/sh}]
fs_setup: [{device: `+spare.ID()+`, filesystem: ext4, label: wiped, partition: none, overwrite: true}]
landfall: {steps: [{name: new, run: echo new >>/root/ran}]}
`)
	wantExit(t, m.Exec("cd /root; agent apply new.yaml"), 0, "step new will run: it is new", "a copy of /root/new.yaml stands in")
	m.Want("mountpoint -q /home/dev; "+daemon, first)
	m.Reboot()
	if s := m.WaitSettled(status.Ready); s.UserDataFile != "/root/new.yaml" {
		t.Errorf("the stand-in is %q", s.UserDataFile)
	}
	m.Want("blkid -p -s LABEL -o value "+spare.Device(), "precious")

	second := m.Must(daemon)
	m.Must("agent apply --reset; mountpoint -q /home/dev")
	m.Must("echo '    - {name: reloaded, run: echo reloaded >>/root/ran}' >>" + rig.SeedDir + "/user-data; systemctl reload landfall")
	m.Want("xargs </root/ran; "+daemon, "done tools new reloaded\n"+second)
	if s := m.Status(); s.UserDataFile != "" || warnings(s, "user_data_replaced") != "" {
		t.Errorf("a file still stands in: %+v", s)
	}
	m.Must("agent drain")
	wantExit(t, m.Exec("agent apply"), 1, "agent resume")
}

func TestApplyBesideAFailedStepWaitsForTheNewOne(t *testing.T) {
	t.Parallel()
	const steps = "#cloud-config\nlandfall:\n  steps:\n    - {name: hopeless, after: [], run: exit 3}\n"
	m := rig.New(t).Boot(rig.Spec{UserData: steps})
	m.WaitSettled(status.Failed)
	m.WriteFile(rig.SeedDir+"/user-data", steps+"    - {name: fresh, after: [], run: 'until test -e /go; do sleep 0.1; done; sleep 0.5; echo fresh >/ran'}\n")
	wantExit(t, m.Exec("agent apply --timeout 2s"), 1, "step fresh will run: it is new", "gave up waiting after 2s")
	wantExit(t, m.Exec("touch /go; agent apply || { cat /ran; exit 1; }"), 1, "step hopeless", "\nfresh\n")
}

func TestRetriedStepGetsTheLockOfALaterOneThatOutlivedTheAgent(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
landfall:
  steps:
    - {name: early, after: [], lock: shared, run: echo early >>/ran}
    - {name: late, after: [early], lock: shared, run: 'touch /began; until test -e /go; do sleep 0.1; done; echo late >>/ran'}
`})
	m.WaitFor("test -e /began")
	m.Must("agent retry early; systemctl kill --signal=KILL landfall.service; touch /go")
	m.WaitSettled(status.Ready)
	m.Want("sort /ran | xargs", "early early late")
}

func TestStepThatIsRemovedWhileTheAgentIsDownIsStopped(t *testing.T) {
	t.Parallel()
	const steps = "#cloud-config\nlandfall:\n  steps:\n    - {name: kept, after: [], run: sleep 888}\n"
	m := rig.New(t).Boot(rig.Spec{UserData: steps + "    - {name: gone, after: [], run: sleep 777}\n"})
	m.WaitFor("pgrep -fx 'sleep 777'; pgrep -fx 'sleep 888'")
	m.WriteFile(rig.SeedDir+"/user-data", steps)
	m.Must("systemctl restart landfall.service")
	m.WaitFor("! pgrep -fx 'sleep 777'")
	m.Must("pgrep -fx 'sleep 888'; agent drain; ! pgrep -fx 'sleep 888'")
}

func TestHomeGetsThePackageAndTheScriptThatItNeeds(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Publish(rig.Package{Name: "share-common", Files: map[string]string{"/usr/sbin/mount.share": "#!/bin/sh\nsleep 1; exec mount -t tmpfs \"$1\" \"$2\"\n"}})
	m := r.Boot(rig.Spec{Disks: []*rig.Disk{r.Disk("home", 32*rig.MiB)}, UserData: `#cloud-config
users: [{name: dev}, {name: far, homedir: /far}]
mounts: [[/dev/disk/by-id/scsi-0DO_Volume_home, /home], ["files:/x", /far, share, _netdev]]
packages: [share-common]
runcmd:
  - set -e; echo shared >/far/file
  - mkfs.ext4 -q /dev/disk/by-id/scsi-0DO_Volume_home; mount -a; echo own >/home/file
write_files: [{path: /home/dev/given, content: "given\n", owner: dev}]
landfall: {steps: [{name: sees, after: [], run: cat /home/file /far/file /home/dev/given >/root/seen}]}
`})
	m.WaitSettled(status.Ready)
	m.Want("xargs </root/seen; stat -c %U /home/dev /far | xargs", "own shared given\ndev far")
}

func TestServicesOfTheImageFollowBootcmdFilesAndUsers(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{
		Files:   map[string]string{"/etc/systemd/system/app.service": "[Service]\nType=oneshot\nUser=app\nExecStart=/bin/cp /etc/app.conf /run/early /tmp/\n[Install]\nWantedBy=multi-user.target\n"},
		Prepare: "systemctl enable app.service",
		UserData: `#cloud-config
bootcmd: [sleep 1, touch /run/early]
write_files: [{path: /etc/app.conf, content: settings}]
users: [app]
`})
	m.WaitSettled(status.Ready)
	m.Want("stat -c %U /tmp/early; cat /tmp/app.conf", "app\nsettings")
}

func TestFstabThatBindsFromAVolumeHoldsNoBoot(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{UserData: withHome, Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB)}})
	m.WaitSettled(status.Ready)
	m.Must("mkdir /home/dev/www /srv/www; echo page >/home/dev/www/index; echo '/home/dev/www /srv/www none bind 0 0' >>/etc/fstab")
	m.Reboot()
	m.WaitSettled(status.Ready)
	m.Want("cat /srv/www/index", "page")
}
