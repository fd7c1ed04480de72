package volumes

import "testing"

func TestAVolumeThatIsNearlyFullIsWarnedOfMeanwhile(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["home"] = ext4("h")
		f.boot(f.options(homeVolume))
		for _, c := range []struct {
			usage
			scarce string
		}{
			{usage{100, 6, 100, 50}, ""},
			{usage{100, 4, 100, 50}, "space"},
			{usage{100, 6, 100, 50}, "space"},
			{usage{100, 50, 100, 1}, "inodes"},
			{usage{100, 50, 0, 0}, ""}, // btrfs counts no inodes
			{usage{10 << 40, 100 << 30, 100, 50}, ""},
		} {
			if f.after(func() { f.usage = c.usage }); c.scarce == "" {
				f.wantWarnings()
			} else {
				wantText(t, f.wantWarnings(codeFull), "volume home", "out of "+c.scarce)
			}
		}
	})
}
