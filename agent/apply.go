package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata/layers"
)

const (
	// standInFile keeps what "agent apply FILE" has put in place of the user-data.
	standInFile = host.StateDir + "/user-data.json"
	// applyWithin bounds the reading of a platform that does not answer.
	applyWithin = 2 * time.Minute
)

// Apply says what Client.Apply is to read. The zero value reads again what the node has.
type Apply struct {
	// UserData stands in for the platform's on this instance, if File names it.
	File     string `json:"file,omitempty"`
	UserData []byte `json:"user_data,omitempty"`
	// Reset goes back to the platform's user-data.
	Reset bool `json:"reset,omitempty"`
}

// holdsNothing reports whether the file is what a failed download or a wrong name gives.
// In place of the user-data, it would take away every volume and step.
func (a Apply) holdsNothing() bool { return a.File != "" && !layers.IsUserData(string(a.UserData)) }

// standInSource returns what stands in for an instance's user-data. Without a name, nothing does.
type standInSource func(instanceID string) (storedConfig, error)

func storedStandIn(instanceID string) (storedConfig, error) {
	return loadStored(standInFile, instanceID)
}

func standInWarning(name string) status.Warning {
	var again string
	if filepath.IsAbs(name) { // and so not standard input
		again = fmt.Sprintf(`"agent apply %s" reads the file again, and `, name)
	}
	return status.Warning{Code: "user_data_replaced", Message: fmt.Sprintf(
		`a copy of %s stands in for the platform's user-data; %s"agent apply --reset" goes back`, name, again)}
}

// apply reads the configuration again, and takes it up unless anything is wrong with it.
func (l *loader) apply(ctx context.Context, asked Apply) ([]Change, error) {
	d := l.daemon
	known := d.tracker.read()
	switch {
	case known.drained():
		return nil, errDrained
	case known.shuttingDown:
		return nil, errors.New(shuttingDown.Reason)
	case known.setup == nil:
		return nil, fmt.Errorf("the agent is still reading the configuration: %s", known.loading.Reason)
	}
	reading, cancel := context.WithTimeoutCause(ctx, applyWithin, fmt.Errorf("the platform or an #include has not answered in %s", applyWithin))
	defer cancel()
	select {
	case <-l.turn:
		defer func() { l.turn <- struct{}{} }()
	case <-reading.Done():
		return nil, unchanged(context.Cause(reading).Error())
	}

	standIn, given := standInSource(storedStandIn), storedConfig{Version: storedConfigVersion, Name: asked.File, Text: asked.UserData}
	if asked.File != "" || asked.Reset {
		standIn = func(instanceID string) (storedConfig, error) {
			given.InstanceID = instanceID
			return given, nil
		}
	}
	c := l.read(reading, new(warningList), standIn, nil)
	switch _, _, err := d.configurator.store.addTo(c.config, c.env.Instance.ID); {
	case reading.Err() != nil:
		return nil, unchanged(context.Cause(reading).Error())
	case c.problem.isSet():
		return nil, unchanged(c.problem.Reason)
	// A boot applies the rest of such a file, since its owner may be unable to mend it.
	case asked.File != "" && len(c.config.Mistakes) > 0:
		return nil, unchanged(c.config.Mistakes[0].Text)
	case asked.holdsNothing():
		return nil, unchanged(asked.File + ` is empty, or is not user-data; to apply none, give a file with only the line #cloud-config`)
	case c.config.Partial && !known.setup.partial():
		return nil, unchanged("the configuration was not wholly read: " + c.config.PartialCause)
	case errors.Is(err, errClash):
		return nil, unchanged(err.Error())
	}

	if asked.File != "" {
		if err := durable.Save(standInFile, storedConfigVersion, given, 0o600); err != nil {
			return nil, unchanged(err.Error())
		}
	} else if asked.Reset {
		if err := os.Remove(standInFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, unchanged(err.Error())
		}
	}
	return d.configurator.adopt(d.lifecycle.life, l.setUp(c, true), true), nil
}

func unchanged(why string) error { return fmt.Errorf("nothing was changed: %s", why) }
