package network

import "testing"

func TestNameIsFinalOnlyOnceUdevIsDoneWithIt(t *testing.T) {
	const record, index, how = "/run/udev/data/n2", "/sys/class/net/eth0/ifindex", "/sys/class/net/eth0/name_assign_type"
	for name, test := range map[string]struct {
		files map[string]string
		want  bool
	}{
		"not yet seen":             {map[string]string{index: "2\n", how: "1\n"}, false},
		"left as it is":            {map[string]string{index: "2\n", how: "1\n", record: "I:5\nE:ID_NET_DRIVER=virtio_net\nV:1\n"}, true},
		"named by a user":          {map[string]string{index: "2\n", how: "3\n"}, true},
		"just given this name":     {map[string]string{index: "2\n", how: "4\n", record: "E:ID_RENAMING=1\n"}, true},
		"about to be renamed":      {map[string]string{index: "2\n", how: "1\n", record: "I:5\nE:ID_RENAMING=1\nV:1\n"}, false},
		"in the midst of rules":    {map[string]string{index: "2\n", how: "1\n", record: "E:ID_PROCESSING=1\n"}, false},
		"renamed since the list":   {map[string]string{"/sys/class/net/ens6/ifindex": "2\n", record: "V:1\n"}, false},
		"name has gone to another": {map[string]string{index: "3\n", how: "4\n", record: "V:1\n"}, false},
	} {
		if got := hasFinalName(image(t, test.files), "eth0", 2); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
