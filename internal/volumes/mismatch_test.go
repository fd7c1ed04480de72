package volumes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/moby/sys/user"

	"github.com/landfall-agent/landfall/internal/durable"
)

func TestWhoMakesWayForTheOwnerOfAHome(t *testing.T) {
	passwd := []user.User{{Name: "baked", Uid: 1000, Gid: 1000}, {Name: "ann", Uid: 1001, Gid: 1001}, {Name: "bob", Uid: 1002, Gid: 100}}
	groups := []user.Group{{Name: "users", Gid: 100}, {Name: "baked", Gid: 1000}, {Name: "ann", Gid: 1001}, {Name: "nogroup", Gid: 65534}}
	for _, c := range []struct {
		name string
		uid  int
		want string
	}{
		{"ann", 1234, "ann 1234:1234"},
		{"bob", 1234, "bob 1234:100"},
		{"bob", 1001, "ann 1003:1003, bob 1001:100"},
		{"ann", 1002, "bob 1003:100, ann 1002:1002"},
		{"ann", 1000, ""},
		{"ann", 33, ""},
		{"baked", 1234, ""},
	} {
		var got []string
		for _, change := range planRenumbering(c.name, durable.Owner{UID: c.uid, GID: c.uid}, passwd, groups, func(u user.User) bool { return u.Name != "baked" }) {
			got = append(got, fmt.Sprintf("%s %d:%d", change.User, change.To.UID, change.To.GID))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s with a home of %d: got %q, want %q", c.name, c.uid, got, c.want)
		}
	}
}

func TestWhichHomesAreSomeoneElses(t *testing.T) {
	passwd := []user.User{{Name: "dev", Uid: 1001, Home: "/home/dev"}, {Name: "other", Uid: 1000, Home: "/home/other"}, {Name: "twin", Uid: 1002, Home: "/home/dev"}}
	for uid, want := range map[int]bool{0: false, 1000: true, 1001: false, 1002: false, 1234: true, 65534: false} {
		if got := isForeign(home{user: "dev", path: "/home/dev"}, uid, passwd); got != want {
			t.Errorf("a home of uid %d: got %v", uid, got)
		}
	}
}
