package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

// setup is an entry of disk_setup or fs_setup, or a swap entry of mounts.
type setup struct {
	// key names the entry in the state and in warnings.
	key, id, label string
	overwrite      bool
	// apply returns a note if it kept something other than what was asked for.
	apply func(ctx context.Context, consent mount.Consent) (note string, err error)

	// The rest is under setups.mutex.
	applied, done bool
	note          string
	err           error
	retryAt       time.Time
}

// setups carries the entries out in order, each once its disk is there.
type setups struct {
	manager *Manager
	mutex   sync.Mutex
	all     []*setup
}

func newSetups(m *Manager) *setups {
	cfg, s := m.options.Config, &setups{manager: m}
	for _, disk := range cfg.DiskSetup {
		if len(disk.Layout.Partitions) > 0 || disk.Layout.Remove {
			s.all = append(s.all, partitioning(cfg, disk))
		}
	}
	for _, filesystem := range cfg.FSSetup {
		s.all = append(s.all, formatting(cfg, filesystem))
	}
	for _, swap := range cfg.Mounts {
		if swap.Type == "swap" {
			s.all = append(s.all, m.swapping(swap))
		}
	}
	// Two entries for one disk, as with partition: auto, each have their own turn.
	seen := map[string]int{}
	for _, job := range s.all {
		if seen[job.key]++; seen[job.key] > 1 {
			job.key += fmt.Sprintf(" (%d)", seen[job.key])
		}
	}
	return s
}

func partitioning(cfg *userdata.Config, disk userdata.DiskSetup) *setup {
	id := deviceID(cfg, disk.Device)
	options := mount.PartitionOptions{Type: "dos"}
	if disk.TableType == "gpt" {
		options.Type = "gpt"
	}
	for _, p := range disk.Layout.Partitions {
		options.Shares = append(options.Shares, mount.Share{Percent: p.Percent, Type: p.Type})
	}
	apply := func(ctx context.Context, consent mount.Consent) (string, error) {
		options.Consent = consent
		content, made, err := mount.Partition(ctx, id, options)
		if err != nil || made || content.Kind == mount.Blank || content.Type == options.Type && !disk.Layout.Remove {
			return "", err
		}
		return fmt.Sprintf("%s holds %s, which was kept", id, content.Type), nil
	}
	return &setup{key: "disk_setup of " + id, id: id, overwrite: disk.Overwrite, apply: apply}
}

func formatting(cfg *userdata.Config, fs userdata.FSSetup) *setup {
	id := deviceID(cfg, fs.Device)
	_, _, dotted := cutNumber(fs.Device)
	if !dotted && isNumber(fs.Partition) {
		id = partitionID(id, fs.Partition)
	}
	options := mount.FormatOptions{
		Type: fs.Filesystem, Label: fs.Label, Args: fs.ExtraOpts,
		AnyPartition: !dotted && fs.Partition != "none" && !isNumber(fs.Partition),
	}
	if fs.Partition != "auto" { // with which cloud-init ignores it
		options.Replace = fs.ReplaceFS
	}
	if !fs.Cmd.IsZero() {
		options.Command = func(device string) []string { return customMkfs(fs, device) }
	}
	apply := func(ctx context.Context, consent mount.Consent) (string, error) {
		options.Consent = consent
		content, made, err := mount.Format(ctx, id, options)
		if err != nil || made {
			return "", err
		}
		if consent.Overwrite {
			return fmt.Sprintf("%s holds %s, and was kept: as in cloud-init, overwrite: true needs partition: none or a number", id, content.Type), nil
		}
		if content.Type == cmp.Or(fs.Filesystem, content.Type) && content.Label == cmp.Or(fs.Label, content.Label) {
			return "", nil
		}
		return fmt.Sprintf("%s holds %s with the label %q, not %s with %q, and was kept", id, content.Type, content.Label, fs.Filesystem, fs.Label), nil
	}
	return &setup{key: "fs_setup of " + id, id: id, label: fs.Label, overwrite: fs.Overwrite, apply: apply}
}

func customMkfs(fs userdata.FSSetup, device string) []string {
	argv := slices.Clone(fs.Cmd.Argv)
	if len(argv) == 0 {
		argv = []string{"sh", "-c", fs.Cmd.Script}
	}
	fill := strings.NewReplacer("%(device)s", device, "%(label)s", fs.Label, "%(filesystem)s", fs.Filesystem, "%%", "%")
	for i := range argv {
		argv[i] = fill.Replace(argv[i])
	}
	return argv
}

func (m *Manager) swapping(swap userdata.Mount) *setup {
	id := deviceID(m.options.Config, swap.Device)
	apply := func(ctx context.Context, _ mount.Consent) (string, error) {
		path, source := id, id
		if onDisk(swap) {
			device, err := mount.Find(id)
			if err != nil {
				return "", err
			}
			content, _ := mount.Identify(device.Path)
			path, source = device.Path, fstabSource(id, device.Path, content.UUID)
		}
		m.list(entry{source: source, target: "none", kind: "swap", options: swap.Options})
		if active, _ := os.ReadFile("/proc/swaps"); slices.Contains(swap.Options, "noauto") || strings.Contains(string(active), "\n"+path+" ") {
			return "", nil
		}
		if output, err := exec.CommandContext(ctx, "swapon", source).CombinedOutput(); err != nil {
			return fmt.Sprintf("%v: %s", err, strings.TrimSpace(string(output))), nil
		}
		return "", nil
	}
	return &setup{key: "swap on " + id, id: id, apply: apply}
}

// tend carries the entries out as their disks arrive, whether or not a volume needs them.
func (s *setups) tend(ctx context.Context) {
	m := s.manager
	var pace pacer
	defer pace.close()
	settled := false
	for ctx.Err() == nil {
		coldplugged := m.coldplug.over.Load()
		waiting := s.run(ctx)
		if !settled && (len(waiting) == 0 || coldplugged) {
			for _, job := range waiting {
				m.warn(string(codeOf(job.err)), "%s was not done at boot: %v", job.key, job.err)
			}
			settled = true
			m.update(func() { m.unsettled-- })
		}
		if len(waiting) == 0 {
			return
		}
		m.coldplug.miss()
		pace.pause(ctx, codeOf(waiting[0].err), !settled)
	}
}

// run tries each entry that is not done, and returns those that still are not.
func (s *setups) run(ctx context.Context) (waiting []setup) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for i, job := range s.all {
		if !job.done && time.Now().After(job.retryAt) {
			s.try(ctx, job, s.all[:i])
		}
		if !job.done {
			waiting = append(waiting, *job)
		}
	}
	return waiting
}

func (s *setups) try(ctx context.Context, job *setup, earlier []*setup) {
	m := s.manager
	if slices.ContainsFunc(earlier, func(other *setup) bool { return !other.done }) {
		// A disk that has just arrived must not be formatted whole before it is partitioned.
		device, err := mount.Find(job.id)
		if job.err = cmp.Or(err, blocker(earlier, device)); job.err != nil {
			return
		}
	}
	consent := m.consent()
	consent.Overwrite = job.overwrite && !m.options.Provisioned && m.state.firstTurn(m.options.InstanceID, job.key)
	if !job.applied {
		job.note, job.err = job.apply(ctx, consent)
		switch codeOf(job.err) {
		case "":
		case mount.Protected:
			m.warn(string(mount.Protected), "%s: %v", job.key, job.err)
		case mount.FormatFailed:
			job.retryAt = time.Now().Add(15 * time.Second)
			return
		default:
			return
		}
		if job.applied = true; job.note != "" {
			m.warn(codeKept, "%s: %s", job.key, job.note)
		}
	}
	// Until this is on disk nothing may be put on the device: the next boot would overwrite it again.
	if err := m.state.recordTurn(m.options.InstanceID, job.key); err != nil && job.overwrite {
		job.err = err
		return
	}
	job.done, job.err = true, nil
}

func (m *Manager) consent() mount.Consent {
	return mount.Consent{
		Random:   m.options.Config.Landfall.RandomIsBlank,
		Cautious: slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.Home }),
	}
}

// blocker returns why a device cannot be used yet, if an entry for its disk is not done.
func blocker(jobs []*setup, device mount.Device) error {
	for _, job := range jobs {
		if job.done {
			continue
		}
		other, err := mount.Find(job.id)
		if err != nil || other.Path != device.Path && other.Path != device.Disk && other.Disk != device.Path {
			continue
		}
		if job.err == nil || codeOf(job.err) == mount.NotFound {
			return &mount.Error{Code: mount.Busy, Message: "waiting for " + job.key}
		}
		return job.err
	}
	return nil
}

// before does the entries that are due, and says why a volume must still wait for one.
func (s *setups) before(ctx context.Context, id string) error {
	if len(s.run(ctx)) == 0 {
		return nil
	}
	device, err := mount.Find(id)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return blocker(s.all, device)
}

// explain adds to a missing device what is known of the entry that should have made it.
func (s *setups) explain(id string, missing error) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	i := slices.IndexFunc(s.all, func(job *setup) bool {
		return job.label != "" && (id == "LABEL="+job.label || id == "/dev/disk/by-label/"+job.label)
	})
	if i >= 0 {
		id = s.all[i].id
	}
	for _, job := range s.all {
		if job.id != id && !strings.HasPrefix(id, job.id+"-part") {
			continue
		}
		if job.err != nil && !errors.Is(job.err, context.Canceled) {
			return job.err
		}
		if job.note != "" {
			return fmt.Errorf("%w; %s", missing, job.note)
		}
	}
	return missing
}
