package network

import (
	"slices"
	"testing"
)

func TestALeasesNameIsDeclinedOnlyWhereItWouldChangeNothing(t *testing.T) {
	for _, test := range []struct {
		static, current string
		declined        bool
	}{
		{"own\n", "own", true},
		{"", "from-the-kernel", false},
		{"localhost\n", "localhost", false},
		{"localhost.localdomain\n", "localhost.localdomain", false},
		{"not a name\n", "debian", false},
	} {
		root := image(t, map[string]string{
			"/etc/hostname": test.static, networkdPrefix + "eth0.network": "",
			"/run/systemd/network/10-netplan-eth1.network": "", "/etc/systemd/network/20-the-images.network": "",
		})
		declineLeasedNames(t.Context(), root, test.current)
		var want []string
		if test.declined {
			const dir = "/run/systemd/network/"
			want = []string{root + dir + "10-cloud-init-eth0.network.d/" + declineName, root + dir + "10-netplan-eth1.network.d/" + declineName}
		}
		if got := glob(root, "/*/systemd/network/*.d/*"); !slices.Equal(got, want) {
			t.Errorf("%+v: got %q, want %q", test, got, want)
		}
	}
}
