package bootstrap

import (
	"errors"
	"fmt"
)

// ErrNotesLost means that the journal was damaged on this instance, so that a note
// which is missing may have been there.
var ErrNotesLost = errors.New("the journal has been damaged")

// Note returns the text that SetNote stored under a name on this instance, or "".
func (r *Runner) Note(name string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if note, found := r.disk.records[key{kindNote, name}]; found && note.Instance == r.now.instance {
		return note.Text, nil
	}
	if lost, found := r.disk.records[key{Kind: kindNotesLost}]; found && lost.Instance == r.now.instance {
		return "", fmt.Errorf("%w: %s", ErrNotesLost, r.disk.path())
	}
	return "", nil
}

// SetNote records something that has been done on this instance, and that is smaller
// than a step. It is on disk when SetNote returns. Empty text removes the note.
func (r *Runner) SetNote(name, text string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	note := record{key: key{kindNote, name}, Instance: r.now.instance, Text: text}
	if text == "" {
		return r.disk.remove(note.key)
	} else if old := r.disk.records[note.key]; old.Instance == note.Instance && old.Text == text {
		return nil
	}
	return r.disk.put(note)
}

// Note is Runner.Note.
func (t *Task) Note(name string) (string, error) { return t.runner.Note(name) }

// SetNote is Runner.SetNote.
func (t *Task) SetNote(name, text string) error { return t.runner.SetNote(name, text) }
