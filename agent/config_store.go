package agent

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const storedConfigVersion = 1

// storedConfig is text that has been given to one instance.
type storedConfig struct {
	Version    int    `json:"version"`
	InstanceID string `json:"instance_id"`
	Text       []byte `json:"text"`
	// Name is that of the file that it came from, if it did.
	Name string `json:"name,omitempty"`
}

// loadStored returns nothing for a copy of another machine's disk.
func loadStored(path, instanceID string) (storedConfig, error) {
	stored, err := durable.Load[storedConfig](path, storedConfigVersion)
	if errors.Is(err, fs.ErrNotExist) || err == nil && stored.InstanceID != instanceID {
		return storedConfig{}, nil
	}
	return stored, err
}

// configStore is the file that keeps the steps, checks and teardown that a controller
// gives the node, for boots without a controller too.
type configStore string

// addTo returns base with what is stored for an instance, and the digest of that. After
// an error it is without.
func (c configStore) addTo(base *userdata.Config, instanceID string) (config *userdata.Config, digest string, err error) {
	if !slices.Contains(base.Landfall.Controller.Allow, "config") {
		return base, "", nil
	}
	stored, err := loadStored(string(c), instanceID)
	if err != nil {
		return base, "", err
	}
	if config, digest, err = withControllerConfig(base, stored.Text); err != nil {
		err = fmt.Errorf("%w: %w", errClash, err)
	}
	return config, digest, err
}

var errClash = errors.New("the user-data does not go with the controller's configuration")

func (c configStore) save(instanceID string, text []byte) error {
	return durable.Save(string(c), storedConfigVersion, storedConfig{Version: storedConfigVersion, InstanceID: instanceID, Text: text}, 0o600)
}

func withControllerConfig(base *userdata.Config, text []byte) (config *userdata.Config, digest string, err error) {
	if len(text) == 0 {
		return base, "", nil
	}
	added := *base
	if finding := find(added.AddControllerConfig(text), func(f *userdata.Finding) bool { return f.Severity == userdata.Error }); finding != nil {
		return base, "", errors.New(finding.Text())
	}
	return &added, fmt.Sprintf("%x", sha256.Sum256(text)), nil
}
