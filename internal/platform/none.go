package platform

import (
	"context"
	"os"
	"strings"

	"github.com/landfall-agent/landfall/internal/host"
)

const (
	noneName = "none"
	noneID   = "iid-datasource-none"
)

// none is the data in the image's datasource.None, where Ubuntu's installer leaves its choices.
func none() source { return source{name: noneName, read: readNone} }

func readNone(_ context.Context, s *session) (*result, error) {
	settings := s.settings(noneName)
	meta := tree{}
	meta.fill(settings.tree("metadata"))
	r := &result{}
	r.UserData = []byte(settings.text("userdata_raw"))
	if len(r.UserData) == 0 && len(meta) == 0 {
		return nil, errAbsent
	}
	if s.lastOf(noneID) == nil && s.ranWithoutID() {
		s.warn("platform_unsupported", "datasource.None is not applied, because this machine was set up without it and would be provisioned again; "+
			"copy the keys that you want to /etc/landfall/config.yaml, or start afresh with cloud-init clean")
		return nil, errAbsent
	}
	r.Instance.ID, r.Instance.Hostname, r.Instance.SSHKeys = noneID, meta.text("local-hostname"), meta.lines("public-keys")
	r.setMeta(meta)
	return r, nil
}

// ranWithoutID reports whether the steps on record are those of a machine with no platform.
// One that had settings wrote an empty id where cloud-init keeps it, and one without wrote none.
func (s *session) ranWithoutID() bool {
	id, err := os.ReadFile(s.machine.root + "/var/lib/cloud/data/instance-id")
	if err != nil {
		return s.machine.has(host.JournalDir + "/*")
	}
	return strings.TrimSpace(string(id)) == ""
}
