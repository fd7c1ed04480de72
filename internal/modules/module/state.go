package module

import (
	"os"
	"path/filepath"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
)

// StateDir holds the data that modules keep between attempts and boots. Its last
// element is the version of the formats in it. What has been done is in the journal.
const StateDir = host.StateDir + "/modules/v1"

// Save keeps data in a file of StateDir.
func (m *Machine) Save(name, text string) error {
	if text != "" && m.Saved(name) == text {
		return nil
	}
	if err := os.MkdirAll(m.Path(StateDir), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(m.Path(filepath.Join(StateDir, name)), []byte(text), 0o600)
}

// Saved returns what Save has kept, or nothing.
func (m *Machine) Saved(name string) string { return m.ReadFile(filepath.Join(StateDir, name)) }

// Discard removes what Save has kept.
func (m *Machine) Discard(name string) error { return m.Remove(filepath.Join(StateDir, name)) }

// deedPrefix keeps the modules' notes apart from others in the journal.
const deedPrefix = "cloud-config/"

// RecordDeed notes in the journal something that a job has done on this instance, or
// is about to. Empty text takes the note back.
func (m *Machine) RecordDeed(name, text string) error {
	if err := m.SetNote(deedPrefix+name, text); err != nil {
		return err
	}
	return m.Discard(name)
}

// Deed returns the text of RecordDeed, or nothing. lost says that the journal has been
// damaged, so that there may have been a note.
func (m *Machine) Deed(name string) (text string, lost bool) {
	// The first release kept each in a file.
	if text := m.Saved(name); text != "" {
		_ = m.RecordDeed(name, text) // or else the file stays, and is read again
		return text, false
	}
	text, err := m.Note(deedPrefix + name)
	return text, err != nil
}
