package uplink

import (
	"log/slog"
	"testing"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

func TestAMemberGivesUpItsKeyOnlyOnAnotherInstance(t *testing.T) {
	type boot struct {
		instance, group string
		newKey          bool
	}
	for name, boots := range map[string][]boot{
		"a copied disk":              {{"i-1", "web", true}, {"i-1", "web", false}, {"i-2", "web", true}},
		"a boot with no id":          {{"i-1", "web", true}, {"", "web", false}, {"i-1", "web", false}},
		"a copy after such a boot":   {{"i-1", "web", true}, {"", "web", false}, {"i-2", "web", true}},
		"joined with no id":          {{"", "web", true}, {"i-1", "web", false}, {"i-1", "web", false}, {"i-2", "web", true}},
		"a moved disk joins a group": {{"i-1", "", true}, {"i-2", "web", false}, {"i-2", "web", false}},
	} {
		dir, key := t.TempDir(), ""
		for i, b := range boots {
			id, err := establishIdentity(dir, b.instance, slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(err)
			}
			if changed := string(id.Key) != key; changed != b.newKey {
				t.Errorf("%s, boot %d: new key = %t", name, i+1, changed)
			}
			if key = string(id.Key); id.Group != b.group {
				if err := id.accept(dir, tunnel.Token{}, b.group, id.Certificate); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
}
