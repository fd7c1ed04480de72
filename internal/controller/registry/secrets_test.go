package registry

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/controller/store"
)

func TestTheCureForAMissingSecretWorksForTheMemberThatAsks(t *testing.T) {
	for vouched, want := range map[bool]string{true: "`landfall-controller secret set npm --group ci`", false: "`landfall-controller secret set npm --group ci --any-member`"} {
		if err := entitled(&store.Node{Name: "ci-a", Group: "ci"}, vouched, "npm", nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("vouched is %t, and the refusal is %v", vouched, err)
		}
	}
}

func TestTheCureForAnUnreadableKeyFitsTheCause(t *testing.T) {
	for cause, want := range map[error]string{fs.ErrPermission: "chown", fs.ErrNotExist: "your copy"} {
		if err := unreadableKey("1a2b", &fs.PathError{Op: "open", Path: "/secrets.key", Err: cause}); !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
}
