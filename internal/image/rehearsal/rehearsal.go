// Package rehearsal owns `agent try`: booting user-data with this very program, in a
// container that is thrown away afterwards.
package rehearsal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/image/bake"
	"github.com/landfall-agent/landfall/internal/image/sandbox"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const (
	instanceID  = "rehearsal"
	scratchSize = 10 << 30
	// redialEvery is the pause before asking again of a container that is rebooting.
	redialEvery = 100 * time.Millisecond
	// mostUnanswered is far more than any number of reboots explains.
	mostUnanswered = 600
)

// Options describes a rehearsal.
type Options struct {
	UserData []byte
	// Root is a directory, or else Image a raw or qcow2 image, that holds the system to boot.
	Root, Image string
	// Network shares the host's network.
	Network bool
	// Progress is told what is being done.
	Progress io.Writer
}

// A Machine is a rehearsal under way.
type Machine struct {
	options   Options
	root      *sandbox.Root
	disks     []sandbox.Attachment
	console   tail
	container *sandbox.Container
}

// Start boots the container. The caller must call Close.
func Start(ctx context.Context, options Options) (_ *Machine, err error) {
	m := &Machine{options: options}
	if options.Image != "" {
		err = bake.WithRaw(ctx, options.Image, func(raw string) (err error) {
			m.root, err = sandbox.NewRootFromImage(ctx, raw)
			return err
		})
	} else {
		m.root, err = sandbox.NewRoot(options.Root)
	}
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, m.Close())
		}
	}()
	image, err := readImage(m.root)
	if err != nil {
		return nil, fmt.Errorf("cannot boot %s: %w", options.Root+options.Image, err)
	}
	// The daemon will report any findings, as it would on a real machine.
	config, _ := userdata.Load(ctx, userdata.Input{
		Image: image, UserData: options.UserData,
		Instance: userdata.Instance{Platform: "nocloud", ID: instanceID, Hostname: instanceID},
	})
	if err := install(m.root, options); err != nil {
		return nil, fmt.Errorf("cannot install the agent in the container: %w", err)
	}
	for _, note := range Simplify(config) {
		m.say("%s", note)
	}
	for _, disk := range planDisks(config) {
		if err := m.addDisk(ctx, disk); err != nil {
			return nil, fmt.Errorf("cannot make a scratch disk for %s: %w", disk.id, err)
		}
	}
	if err := copyUpMountPoints(m.root, config); err != nil {
		return nil, err
	}
	if !options.Network {
		m.say("the container has no network; give --network if the user-data downloads anything")
	}
	if config.Landfall.Controller.IsSet() {
		m.say("the controller is left alone, so that the token stays unused")
	}
	m.container, err = sandbox.Start(ctx, m.root, sandbox.Options{Console: &m.console, Disks: m.disks, HostNetwork: options.Network})
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, m.console.String())
	}
	return m, nil
}

func (m *Machine) say(format string, args ...any) {
	_, _ = fmt.Fprintln(m.options.Progress, status.Printable(fmt.Sprintf(format, args...)))
}

func (m *Machine) addDisk(ctx context.Context, plan *scratch) error {
	disk, err := sandbox.NewDisk(scratchSize)
	if err != nil {
		return err
	}
	m.disks = append(m.disks, sandbox.Attachment{Disk: disk, Links: plan.links(), Nodes: plan.nodes})
	if len(plan.table) > 0 {
		if err := disk.Partition(ctx, plan.script()); err != nil {
			return err
		}
	}
	var kinds []string
	for _, partition := range slices.Sorted(maps.Keys(plan.filesystems)) {
		f := plan.filesystems[partition]
		if err := disk.Format(ctx, partition, f.kind, f.arguments()...); err != nil {
			return err
		}
		kinds = append(kinds, f.kind)
	}
	if len(kinds) == 0 {
		m.say("scratch disk for %s: blank", plan.id)
	} else {
		m.say("scratch disk for %s: empty %s; the real disk must come with a filesystem too", plan.id, strings.Join(kinds, ", "))
	}
	return nil
}

// Wait runs `agent status --wait` in the container, through any reboots, and returns
// its exit code. A timeout of 0 is none.
func (m *Machine) Wait(ctx context.Context, timeout time.Duration, asJSON bool, out io.Writer) (int, error) {
	deadline := time.Now().Add(timeout)
	for unanswered := 0; ; {
		argv := []string{"/usr/bin/agent", "status", "--wait", fmt.Sprint("--json=", asJSON)}
		if timeout > 0 {
			argv = append(argv, "--timeout", max(time.Until(deadline), time.Second).Round(time.Second).String())
		}
		code, err := m.ask(ctx, argv, out)
		if err == nil {
			return code, nil
		}
		if unanswered++; unanswered > mostUnanswered {
			return 0, fmt.Errorf("cannot ask the agent in the container: %w", err)
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-m.container.Done():
			if err := m.container.Err(); err != nil {
				return 0, fmt.Errorf("%w\n%s", err, m.console.String())
			}
			m.say("the machine has powered itself off")
			return status.ExitOther, nil
		case <-time.After(redialEvery):
		}
	}
}

// ask returns an error if the machine went down before the command had an answer.
func (m *Machine) ask(ctx context.Context, argv []string, out io.Writer) (int, error) {
	var answer strings.Builder
	err := m.container.Exec(ctx, sandbox.Command{Argv: argv, Stdout: &answer, Stderr: m.options.Progress})
	code := 0
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		code = exit.ExitCode()
	} else if err != nil {
		return 0, err
	}
	// nsenter's own failures have exit code 1 too, but print no status.
	if code < 0 || code == status.ExitFailed && answer.Len() == 0 {
		return 0, err
	}
	_, _ = io.WriteString(out, answer.String())
	return code, nil
}

// Shell runs root's shell in the container, on this process's terminal, until it exits.
func (m *Machine) Shell(ctx context.Context) error {
	m.say("this is a shell in the container; leaving it throws everything away")
	err := m.container.Exec(ctx, sandbox.Command{
		Argv:  []string{"/bin/sh", "-c", `cd; exec "$(command -v bash || echo sh)" -l`},
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Interactive: true,
	})
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		return nil // how the user's last command went is no verdict on the user-data
	}
	return err
}

// Close throws the container, its changes and its disks away.
func (m *Machine) Close() error {
	var errs []error
	if m.container != nil {
		errs = append(errs, m.container.Close())
	}
	for _, attachment := range m.disks {
		errs = append(errs, attachment.Disk.Close())
	}
	m.root.Close()
	return errors.Join(errs...)
}

// A tail keeps the end of what is written to it. It may be read once the writer is done.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const most = 2048
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-most):]
	return len(p), nil
}

func (t *tail) String() string { return strings.TrimSpace(string(t.text)) }
