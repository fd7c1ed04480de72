package modules

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/moby/sys/mountinfo"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/systemd"
)

// Single returns the steps of one of cloud-init's modules, to be run in this process: in an
// image build there is no daemon, and one that runs the calling script waits for it. As in
// cloud-init, the module lists have no say. known is false for a name that no module has.
func Single(cfg *userdata.Config, instance userdata.Instance, name string, output io.Writer) (steps []cloudinit.Work, known bool) {
	env := Env{Instance: instance, Volumes: volumes.Plan(cfg), Root: os.DirFS("/"), Systemd: systemd.NewManager(), HomeOwner: ownerOfHome}
	env.Mounted = func(name string) bool {
		return slices.ContainsFunc(env.Volumes, func(volume volumes.Volume) bool {
			mounted, _ := mountinfo.Mounted(volume.Path)
			return volume.Name == name && mounted
		})
	}
	p, task := &module.Planner{Config: cfg, Env: env}, &directTask{Writer: output, instanceID: instance.ID, notes: map[string]string{}}
	for _, s := range table {
		for _, row := range s.modules {
			if row.Name != name && (row.Name != "swap" || name != "mounts") {
				continue
			}
			known = true
			for _, job := range jobsOf(row, p) {
				step := newStep(p, s, row, job)
				steps = append(steps, cloudinit.Work{Step: step.Name, EveryBoot: step.Per == bootstrap.PerBoot, Run: func(ctx context.Context) error {
					if job.Volume != "" && !env.Mounted(job.Volume) {
						return fmt.Errorf("volume %s is not mounted", job.Volume)
					}
					m := module.LiveMachine(env)
					if m.Task = task; cfg.CACerts != nil {
						m.Authorities = cfg.CACerts.Trusted
					}
					return m.Do(ctx, job.Run)
				}})
			}
		}
	}
	return steps, known
}

func ownerOfHome(home string) (uid, gid int, ok bool) {
	const firstPerson = 1000
	var stat syscall.Stat_t
	if syscall.Lstat(home, &stat) != nil || stat.Uid < firstPerson || stat.Gid < firstPerson {
		return 0, 0, false
	}
	return int(stat.Uid), int(stat.Gid), true
}

// directTask runs commands as children, and leaves the journal as it is: that has one writer.
type directTask struct {
	io.Writer
	instanceID string
	notes      map[string]string
}

func (t *directTask) Warn(_, message string) { fmt.Fprintln(t, "warning:", message) }
func (t *directTask) Progress(reason string) { fmt.Fprintln(t, reason) }
func (t *directTask) Resumed() bool          { return false }

func (t *directTask) SetNote(name, text string) error {
	t.notes[name] = text
	return nil
}

func (t *directTask) Note(name string) (string, error) {
	text, set := t.notes[name]
	if _, err := os.Stat(host.JournalDir); set || errors.Is(err, os.ErrNotExist) {
		return text, nil
	}
	journal, err := bootstrap.Open(bootstrap.Config{StateDir: host.StateDir, RunDir: host.StepsDir, InstanceID: t.instanceID})
	if err != nil {
		return "", err
	}
	return journal.Note(name)
}

func (t *directTask) Exec(ctx context.Context, c bootstrap.Command) error {
	argv := c.Argv
	if len(argv) == 0 {
		argv = []string{"/bin/sh", "-ec", c.Script}
	}
	if c.User != "" {
		argv = slices.Concat([]string{"runuser", "-u", c.User, "--"}, argv)
	}
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Env, command.Dir, command.Stdout, command.Stderr = append(os.Environ(), c.Env...), c.Dir, t.Writer, t.Writer
	err := command.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return &bootstrap.ExitError{Code: exit.ExitCode()}
	}
	return err
}
