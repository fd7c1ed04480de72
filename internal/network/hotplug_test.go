package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func TestAHotplugWaitsForThePlatformToKnowOfIt(t *testing.T) {
	links := fourNICs()[:2]
	first, second, gone := NIC(links[0].mac), NIC(links[1].mac), NIC("52:54:00:00:00:99")
	added, removed := nicChange{added: []string{second.ID}}, nicChange{removed: []string{gone.ID}}
	of := func(nics ...Interface) *Config { return &Config{Interfaces: nics} }
	for name, test := range map[string]struct {
		change nicChange
		// late is the description from 20 s on. Until then the platform fails.
		late *Config
		want string
	}{
		"described late":         {added, of(first, second), "2 true <nil>"},
		"never described":        {added, of(first), "1 false the platform does not describe it"},
		"detached":               {removed, of(first), "1 true <nil>"},
		"moved into a container": {removed, of(first, gone), "2 false <nil>"},
		"no description":         {added, nil, "0 true <nil>"},
		"disabled":               {added, &Config{Disabled: true}, "0 false <nil>"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			config, act, err := test.change.awaitDescription(t.Context(), links, func(context.Context) (*Config, error) {
				if time.Since(start) < 20*time.Second {
					return nil, errors.New("busy")
				}
				return test.late, nil
			})
			count := 0
			if config != nil {
				count = len(config.Interfaces)
			}
			if got := fmt.Sprint(count, act, err); got != test.want || time.Since(start) > metadataLag+5*time.Second {
				t.Errorf("%s gave %s after %v, want %s", name, got, time.Since(start), test.want)
			}
		})
	}
}

func TestContainersLinksAndTwinsAreNoHotplug(t *testing.T) {
	if got := pluggable([]link{{mac: "b"}, {mac: "c", virtual: true}, {mac: "a"}, {mac: "b", enslaved: true}}); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("on a machine the NICs are %v", got)
	}
	if got := pluggable([]link{{mac: "c", virtual: true}}); len(got) != 1 {
		t.Errorf("in a container the NICs are %v", got)
	}
}

func TestAnAutoconfiguredAddressDoesNotCountAsAssigned(t *testing.T) {
	for _, test := range []struct {
		ip    string
		flags int
		want  bool
	}{
		{"2001:db8::5", unix.IFA_F_MANAGETEMPADDR, false}, {"2001:db8::5", unix.IFA_F_TEMPORARY, false}, {"fe80::5", unix.IFA_F_PERMANENT, false},
		{"2001:db8::5", unix.IFA_F_PERMANENT, true}, {"2001:db8::5", 0, true}, {"192.0.2.5", unix.IFA_F_SECONDARY, true},
	} {
		if got := isAssigned(netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(test.ip)}, Flags: test.flags}); got != test.want {
			t.Errorf("%+v gave %v", test, got)
		}
	}
}

func TestALeaseIsNoFixedAddress(t *testing.T) {
	for _, test := range []struct {
		ip    string
		flags int
		want  bool
	}{
		{"192.0.2.5", unix.IFA_F_PERMANENT, true}, {"2001:db8::5", unix.IFA_F_PERMANENT, true},
		{"192.0.2.5", 0, false}, {"2001:db8::5", 0, false}, {"fe80::5", unix.IFA_F_PERMANENT, false},
	} {
		if got := isFixed(netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(test.ip)}, Flags: test.flags}); got != test.want {
			t.Errorf("%+v gave %v", test, got)
		}
	}
}

func TestANewerRecordIsKeptAndNamed(t *testing.T) {
	const newer = `{"version": 99, "nics": "another form"}`
	m := &Manager{StateDir: image(t, map[string]string{"/network.json": newer})}
	if r := m.load(); r != nil || m.newer == nil || !strings.Contains(m.newer.Error(), "network.json has version 99") {
		t.Errorf("the record is %+v, and the error %v", r, m.newer)
	}
	err := (&record{}).save(m.StateDir)
	if got, _ := os.ReadFile(recordPath(m.StateDir)); string(got) != newer || err != nil {
		t.Errorf("the file holds %s: %v", got, err)
	}
}
