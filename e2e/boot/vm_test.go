//go:build vm

package boot_test

import "testing"

func TestMainJobInAVM(t *testing.T) {
	f := newFleet(t, "ext4")
	mainJob(f, f.BootVM)
}
