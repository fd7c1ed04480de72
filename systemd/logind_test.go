package systemd

import (
	"testing"
	"time"
)

func TestScheduleOfLogind(t *testing.T) {
	for mode, want := range map[string][2]bool{"reboot": {true, true}, "kexec": {true, true}, "poweroff": {true, false}, "dry-reboot": {}} {
		got, found := parseSchedule("USEC=1700000000000000\nWARN_WALL=1\nMODE=" + mode + "\n")
		if [2]bool{found, got.Reboot} != want || found && !got.At.Equal(time.Unix(1700000000, 0)) {
			t.Errorf("%s: got %+v, %t", mode, got, found)
		}
	}
	if _, found := parseSchedule(""); found {
		t.Error("found a shutdown where none is scheduled")
	}
}
