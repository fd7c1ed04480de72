package module

import (
	"os"
	"path/filepath"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
)

// StateDir holds the notes that modules keep between attempts and boots. Its last
// element is the version of the formats in it.
const StateDir = host.StateDir + "/modules/v1"

func (m *Machine) SaveNote(name, text string) error {
	if text != "" && m.Note(name) == text {
		return nil
	}
	if err := os.MkdirAll(m.Path(StateDir), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(m.Path(filepath.Join(StateDir, name)), []byte(text), 0o600)
}

func (m *Machine) Note(name string) string { return m.ReadFile(filepath.Join(StateDir, name)) }

func (m *Machine) RemoveNote(name string) error { return m.Remove(filepath.Join(StateDir, name)) }
