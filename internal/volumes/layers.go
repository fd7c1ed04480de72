package volumes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

// stack returns what lies under a volume's filesystem, with no leave to make any of it.
// The local disks are those that are there now.
func (m *Manager) stack(v Volume) (mount.Stack, error) {
	s := mount.Stack{Name: layerName(v.Name), Path: v.Path, Devices: v.Devices, Consent: m.consent()}
	if v.Encrypt != nil {
		s.Key = func(ctx context.Context) (string, error) { return readKey(ctx, m.keySource(v.Encrypt)) }
		s.AnyLineEnd = v.Encrypt.Secret != ""
	}
	switch {
	case v.isEphemeral():
		if s.Scratch, s.Devices = true, m.localDisks(); len(s.Devices) == 0 {
			return s, &mount.Error{Code: mount.NotFound, Message: "this machine has no local disks; choose a machine type that has, or list the disks by id"}
		}
	case len(v.Devices) == 0:
		s.Devices = []string{v.Device}
	}
	return s, nil
}

func (v Volume) isEphemeral() bool { return len(v.Devices) == 1 && v.Devices[0] == userdata.Ephemeral }

// isLayered reports whether a volume may have layers open although it was never mounted.
func (v Volume) isLayered() bool { return v.Encrypt != nil || len(v.Devices) > 0 }

// layerName returns a volume's name as device-mapper and md take it.
func layerName(name string) string {
	const prefix, longest = "landfall-", 18
	safe := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
	if safe == name && len(name) <= longest {
		return prefix + name
	}
	return fmt.Sprintf("%s%.9s.%.4x", prefix, safe, sha256.Sum256([]byte(name)))
}
