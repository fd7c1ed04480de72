package module

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
)

// InstanceDir is cloud-init's directory for this instance.
const InstanceDir = "/var/lib/cloud/instance"

// Task is the step that is running: a *bootstrap.Task.
type Task interface {
	io.Writer
	Exec(context.Context, bootstrap.Command) error
	Warn(code, message string)
	Resumed() bool
	Progress(reason string)
	Note(name string) (string, error)
	SetNote(name, text string) error
}

// Machine is a running job's way to change things. Its methods take absolute
// paths, which they look up under Root.
type Machine struct {
	Task
	System
	Root       string
	Env        Env
	OutputFile string // the file that also gets the output of commands, if any
	// Authorities are the certificates of ca_certs. Go reads the system's only
	// once, which may have been before those were added.
	Authorities []string
	// Created is what needs its SELinux label at the end of the step.
	Created []string
}

// LiveMachine returns the machine that the agent runs on, as yet without a Task.
func LiveMachine(env Env) *Machine {
	return &Machine{System: liveSystem{env.Systemd}, Root: "/", Env: env}
}

// Do runs a job, and labels what it has created.
func (m *Machine) Do(ctx context.Context, run func(context.Context, *Machine) error) error {
	err := run(ctx, m)
	return errors.Join(err, m.Relabel(ctx))
}

// Relabel gives what has been created so far its SELinux label.
func (m *Machine) Relabel(ctx context.Context) error {
	if len(m.Created) == 0 {
		return nil
	}
	paths := m.Created
	m.Created = nil
	return host.RestoreLabels(ctx, paths...)
}

// Path returns where a file really is.
func (m *Machine) Path(path string) string { return filepath.Join(m.Root, path) }

// Exists reports whether there is a file at path.
func (m *Machine) Exists(path string) bool {
	_, err := os.Stat(m.Path(path))
	return err == nil
}

// ReadFile returns a file's text, or nothing where it cannot be read. Use Edit for a
// file that is to be written back.
func (m *Machine) ReadFile(path string) string {
	data, _ := os.ReadFile(m.Path(path))
	return string(data)
}

// Remove removes a file, if there is one.
func (m *Machine) Remove(path string) error {
	if err := os.Remove(m.Path(path)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Logf adds a line to the step's log.
func (m *Machine) Logf(format string, args ...any) {
	fmt.Fprintf(m, format+"\n", args...)
}

// Warnf adds a warning to the status.
func (m *Machine) Warnf(code, format string, args ...any) {
	m.Warn(code, fmt.Sprintf(format, args...))
}

// Console prints where the platform's serial log shows it. A machine may have no
// console, or one that nobody drains.
func (m *Machine) Console(text string) error {
	console, err := os.OpenFile(m.Path("/dev/console"), os.O_WRONLY|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer console.Close()
	_ = console.SetWriteDeadline(time.Now().Add(2 * time.Second)) // refused only by a file that never blocks
	_, err = console.WriteString(text)
	return err
}

// AppendOutput adds text to the output file, and reports whether there is one
// that can be written. The step's own log has the output either way.
func (m *Machine) AppendOutput(text string) bool {
	if m.OutputFile == "" {
		return false
	}
	file, err := durable.OpenAppend(m.Path(m.OutputFile), 0o640)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		m.Warnf("output_unwritable", "output is not copied to its file: %v", err)
		m.OutputFile = ""
	}
	return err == nil
}
