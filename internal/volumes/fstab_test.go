package volumes

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/mount"
)

func TestDiskEntry(t *testing.T) {
	options := []string{"defaults", "uid=1000", "nofail", "x-systemd.makefs", "_netdev"}
	home := Volume{Device: "LABEL=my home", Path: "/home/dev", Type: "auto", Options: options, Required: true}
	data := Volume{Device: "/dev/sdb", Path: "/data", Options: options}
	for _, c := range []struct {
		entry entry
		want  string
	}{
		{diskEntry(home, nil, false), `LABEL=my\040home /home/dev auto defaults,noauto`},
		{diskEntry(home, &mount.Mounted{Device: "/dev/sdb", Type: "ext4"}, false), `LABEL=my\040home /home/dev ext4 defaults,noauto`},
		{diskEntry(data, nil, true), "/dev/sdb /data auto defaults," + onlyByHand},
		{diskEntry(data, nil, false), "/dev/sdb /data auto defaults,noauto"},
		{diskEntry(data, &mount.Mounted{Device: "/dev/sdb1", Type: "vfat", UUID: "AB-CD"}, true), "UUID=AB-CD /data vfat defaults,uid=1000," + onlyByHand},
	} {
		if got, want := strings.ReplaceAll(c.entry.String(), "\t", " "), c.want+",nofail,comment=landfall 0 0"; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOnlyOurLinesAndCloudInitsAreReplaced(t *testing.T) {
	lines := []string{
		"# /dev/sdz /new ext4 comment=landfall 0 0",
		"LABEL=theirs /theirs/ ext4 defaults 0 2",
		"/dev/sdb /old ext4 defaults,comment=cloudconfig 0 2",
		"/swap.img none swap sw 0 0",
	}
	want := []string{lines[0], lines[1], "LABEL=b\t/old\tauto\tnofail,comment=landfall\t0\t0", lines[3], "LABEL=b\t/new\tauto\tnofail,comment=landfall\t0\t0"}
	for _, source := range []string{"LABEL=a", "LABEL=b"} {
		for _, target := range []string{"/theirs", "/old", "/new"} {
			lines = withEntry(lines, entry{source: source, target: target})
		}
	}
	if diff := cmp.Diff(want, lines); diff != "" {
		t.Error(diff)
	}
}
