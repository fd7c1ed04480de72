package volumes

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const stateVersion = 1

// stored is the content of state.json.
type stored struct {
	Version int      `json:"version"`
	Volumes []record `json:"volumes"`
	// Instance, or with Lost alone any instance, may have used its disks, and the journal
	// does not say so yet: it could not be written, or the first release kept that here.
	Instance string `json:"instance,omitempty"`
	Lost     bool   `json:"lost,omitempty"`
	// Overwrote is the digest of the last instance on which `overwrite: true` had its chance.
	// It outlasts a seal, since the builder itself may boot again.
	Overwrote string `json:"overwrote,omitempty"`
}

// record is what outlasts a boot of a volume that the configuration has named.
type record struct {
	Name    string `json:"name"`
	Path    string `json:"path"`
	Guarded bool   `json:"guarded"`
	// The rest is from the last mount.
	Device  string   `json:"device,omitempty"`
	Type    string   `json:"type,omitempty"`
	Options []string `json:"options,omitempty"`
	UUID    string   `json:"uuid,omitempty"`
	Hidden  []string `json:"hidden,omitempty"`
	Devices []string `json:"devices,omitempty"`
	// LUKS is the UUID of the header. A key_command is not kept: it may hold the key.
	LUKS    string `json:"luks,omitempty"`
	KeyFile string `json:"key_file,omitempty"`
	// KeySecret names a key that comes from the controller.
	KeySecret string `json:"key_secret,omitempty"`
}

// volume returns the volume as it was last mounted, without its format.
func (r record) volume() Volume {
	v := Volume{Name: r.Name, Path: r.Path, Required: r.Guarded, Device: r.Device, Devices: r.Devices, OnDisk: true, Options: r.Options}
	if r.LUKS != "" {
		v.Encrypt = &userdata.Encryption{KeyFile: r.KeyFile, Secret: r.KeySecret}
	}
	return v
}

type state struct {
	path string
	// unusable is why the file could not be read, if it could not.
	unusable error

	mutex   sync.Mutex
	stored  stored
	written []byte
}

func loadState(dir string) *state {
	s := &state{path: filepath.Join(dir, "state.json")}
	var err error
	if s.stored, err = durable.Load[stored](s.path, stateVersion); err != nil {
		s.stored = stored{Version: stateVersion}
		if !errors.Is(err, fs.ErrNotExist) {
			s.unusable, s.stored.Lost = err, true
		}
	}
	s.written, _ = json.Marshal(s.stored)
	return s
}

// isNewer reports whether the file is a later release's. It is then kept for that
// release, and changes last only as long as this process.
func (s *state) isNewer() bool { return errors.Is(s.unusable, durable.ErrNewer) }

// edit makes a change, and puts it on disk if the disk does not have it yet.
func (s *state) edit(change func(*stored)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change(&s.stored)
	data, err := json.Marshal(s.stored)
	if err != nil || bytes.Equal(data, s.written) || s.isNewer() {
		return err
	}
	if err := durable.Save(s.path, stateVersion, s.stored, 0o600); err != nil {
		return err
	}
	s.written = data
	return nil
}

// record returns the record of a path, new if need be.
func (s *stored) record(path string) *record {
	i := slices.IndexFunc(s.Volumes, func(r record) bool { return r.Path == path })
	if i < 0 {
		i, s.Volumes = len(s.Volumes), append(s.Volumes, record{Path: path})
	}
	return &s.Volumes[i]
}

func (s *stored) dropUse() { s.Instance, s.Lost = "", false }

func (s *state) saysUsed(instance string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.stored.Instance == instance || s.stored.Instance == "" && s.stored.Lost
}

func digestOf(instance string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(instance))) }

func (s *state) overwrote() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.stored.Overwrote
}

func (s *state) volume(path string) record {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, r := range s.stored.Volumes {
		if r.Path == path {
			return r
		}
	}
	return record{}
}

// except returns the records of volumes other than these.
func (s *state) except(volumes []*volume) []record {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(s.stored.Volumes), func(r record) bool {
		return slices.ContainsFunc(volumes, func(v *volume) bool { return v.Path == r.Path })
	})
}

// lastMounted returns the disks that earlier boots mounted.
func (s *state) lastMounted() []Volume {
	var volumes []Volume
	for _, r := range s.except(nil) {
		if r.UUID != "" {
			volumes = append(volumes, r.volume())
		}
	}
	return volumes
}
