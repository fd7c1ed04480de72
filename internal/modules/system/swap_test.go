package system

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestSwapSize(t *testing.T) {
	const gib = 1 << 30
	for _, test := range []struct {
		swap               userdata.Swap
		memory, free, want int64
	}{
		{userdata.Swap{Size: 3<<20 + 5}, gib, gib, 3 << 20},
		{userdata.Swap{Size: userdata.SizeAuto}, 2 * gib, 100 * gib, 2 * gib},
		{userdata.Swap{Size: userdata.SizeAuto}, 8 * gib, 100 * gib, 4 * gib},
		{userdata.Swap{Size: userdata.SizeAuto}, 64 * gib, 100 * gib, 8 * gib},
		{userdata.Swap{Size: userdata.SizeAuto}, 64 * gib, 4 * gib, gib},
		{userdata.Swap{Size: userdata.SizeAuto, MaxSize: 2 * gib}, 64 * gib, 4 * gib, 2 * gib},
	} {
		if got := swapSize(test.swap, test.memory, test.free); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestSwapNeverOverwritesAFile(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/data", "precious")
	_, err := makeSwapFile(t.Context(), s.Machine(module.Env{}), "/data", userdata.Swap{Size: 1 << 20})
	moduletest.WantError(t, err, "/data exists and is not root's swap file")
	s.Want("/data", "precious")
}

func TestSwapNeverOverwritesAnotherFile(t *testing.T) {
	s := moduletest.New(t)
	s.Run(planSwap, "swap: {filename: /var/my swap, size: 1M}")
	if len(s.Calls) != 2 || !strings.HasPrefix(s.Calls[0], "mkswap /proc/") || s.Calls[1] != "swapon -- /var/my swap" ||
		len(s.ReadFile("/var/my swap")) != 1<<20 || strings.Join(s.Fstab, "") != "/var/my\\040swap\tnone\tswap\tsw\t0\t0" {
		t.Errorf("got calls %q and fstab %q", s.Calls, s.Fstab)
	}
	s.WantMode("/var/my swap", 0o600)
	s.WriteFile("/data", "precious")
	moduletest.WantError(t, s.Try(planSwap, "swap: {filename: /data, size: 1M}"), "/data exists and is not root's swap file")
	s.Want("/data", "precious")
}
