package module

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// LongOptions makes --some-key=VALUE of each setting. A list repeats the option, and
// a mapping is JSON, as --extra-vars takes it.
func LongOptions(settings userdata.Settings) []string {
	var options []string
	for _, setting := range settings {
		name := "--" + strings.ReplaceAll(setting.Key, "_", "-")
		switch value := setting.Value.(type) {
		case bool:
			if value {
				options = append(options, name)
			}
		case string:
			options = append(options, name+"="+value)
		case []string:
			options = append(options, Mapped(value, func(item string) string { return name + "=" + item })...)
		case userdata.Settings:
			text, _ := json.Marshal(asMap(value)) // which holds nothing that JSON lacks
			options = append(options, name+"="+string(text))
		}
	}
	return options
}

func asMap(settings userdata.Settings) map[string]any {
	values := map[string]any{}
	for _, setting := range settings {
		values[setting.Key] = setting.Value
		if nested, ok := setting.Value.(userdata.Settings); ok {
			values[setting.Key] = asMap(nested)
		}
	}
	return values
}

// StopGrace is how long a tool that changes the machine may go on once the agent is
// told to stop. It leaves the daemon time to end within its unit's 15 seconds.
const StopGrace = 10 * time.Second

// Run runs a quick tool that changes the machine, as a child of the agent.
func (m *Machine) Run(ctx context.Context, argv ...string) error {
	return m.Feed(ctx, "", argv...)
}

// Feed is Run with standard input, which is where secrets go.
func (m *Machine) Feed(ctx context.Context, input string, argv ...string) error {
	output, err := m.Output(ctx, host.Tool{Argv: argv, Input: input, Log: m, Terse: true, Grace: StopGrace})
	fmt.Fprint(m, output)
	return err
}

// Capture runs a tool that only asks or waits, and returns its standard output.
func (m *Machine) Capture(ctx context.Context, input string, argv ...string) (string, error) {
	return m.Output(ctx, host.Tool{Argv: argv, Input: input, Log: m, Terse: true})
}

// Spawn runs a command in a unit of its own, where it outlives the agent.
func (m *Machine) Spawn(ctx context.Context, command bootstrap.Command) error {
	if err := m.Relabel(ctx); err != nil {
		return err
	}
	// Before the command's own unit opens it, for the sake of its mode.
	if m.AppendOutput("") {
		command.Tee = m.OutputFile
	}
	return m.Exec(ctx, command)
}

// Failed reports whether err says that a command or tool ran and failed, as
// opposed to the agent stopping or the machine going down under it.
func Failed(err error) bool {
	_, command := errors.AsType[*bootstrap.ExitError](err)
	_, tool := errors.AsType[*exec.ExitError](err)
	return command || tool
}

// ExitedWith reports whether a spawned command ended with a status.
func ExitedWith(err error, status int) bool {
	exit, ok := errors.AsType[*bootstrap.ExitError](err)
	return ok && exit.Code == status
}

// WithRetries calls try, with the try's number from 1, until it stops failing.
func (m *Machine) WithRetries(ctx context.Context, what string, try func(n int) error) error {
	const tries = 3
	backoff := retry.Backoff{First: 2 * time.Second, Max: 8 * time.Second, Growth: 4}
	for n := 1; ; n++ {
		m.Progress(what)
		err := try(n)
		if !Failed(err) {
			return err
		}
		if n == tries {
			return fmt.Errorf("%s failed %d times: %w", what, n, err)
		}
		m.Logf("%s: %v; trying again", what, err)
		if err := backoff.Sleep(ctx); err != nil {
			return err
		}
	}
}

// AsCommand runs a script as `sh -c` would, going on after an error.
func AsCommand(command userdata.Command) bootstrap.Command {
	if len(command.Argv) > 0 {
		return bootstrap.Command{Argv: command.Argv}
	}
	return bootstrap.Command{Script: "#!/bin/sh\n" + command.Script + "\n"}
}

// ArgvOf returns the words that run a program's file. Where the kernel would refuse,
// as under a noexec mount, they start the interpreter of its #! line as it would have.
func (m *Machine) ArgvOf(file string) []string {
	argv := []string{m.Path(file)}
	if unix.Access(m.Path(file), unix.X_OK) == nil {
		return argv
	}
	line, _, _ := strings.Cut(m.ReadFile(file), "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	if line = strings.Trim(line, " \t"); !isScript || line == "" {
		return argv
	}
	// All that follows the interpreter is one argument.
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		return append([]string{line[:end], strings.TrimLeft(line[end:], " \t")}, argv...)
	}
	return append([]string{line}, argv...)
}
