package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/mount"
)

// formatRetry is the least time between two runs of an mkfs or sfdisk that fails.
const formatRetry = 15 * time.Second

// setups carries the entries out in order, each once its disk is there. Work on one
// disk never waits for another disk that hangs.
type setups struct {
	*Manager
	all []*setup
	// locks has a semaphore for each disk, and is under Manager.mutex.
	locks map[string]chan struct{}
}

func newSetups(m *Manager) *setups {
	cfg, s := m.options.Config, &setups{Manager: m, locks: map[string]chan struct{}{}}
	for _, disk := range cfg.DiskSetup {
		if len(disk.Layout.Partitions) > 0 || disk.Layout.Remove {
			s.all = append(s.all, m.partitioning(disk))
		}
	}
	for _, filesystem := range cfg.FSSetup {
		s.all = append(s.all, m.formatting(filesystem))
	}
	for _, swap := range cfg.Mounts {
		if swap.Type == "swap" {
			s.all = append(s.all, m.swapping(swap))
		}
	}
	// Two entries for one disk, as with partition: auto, each have their own warnings.
	seen := map[string]int{}
	for _, job := range s.all {
		if seen[job.key]++; seen[job.key] > 1 {
			job.key += fmt.Sprintf(" (%d)", seen[job.key])
		}
		// What was not read may have turned it off.
		job.skipped = job.destructive && !m.complete
		job.done = job.skipped
	}
	return s
}

// settled and tried are called under Manager.mutex.
func (s *setups) settled() bool {
	return !slices.ContainsFunc(s.all, func(job *setup) bool { return !job.settled })
}

func tried(jobs []*setup) bool {
	return !slices.ContainsFunc(jobs, func(job *setup) bool { return !job.tried })
}

// overwriting returns the entries that have overwrite: true.
func (s *setups) overwriting() []*setup {
	return slices.DeleteFunc(slices.Clone(s.all), func(job *setup) bool { return !job.overwrite })
}

// snapshot returns an entry as it stands.
func (s *setups) snapshot(job *setup) setup {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return *job
}

// carryOut tries one entry until it is done, whether or not a volume needs it.
func (s *setups) carryOut(ctx context.Context, i int) {
	job := s.all[i]
	if job.skipped {
		s.warn(codeSkipped, "%s was skipped, because %s", job.key, s.incomplete())
	}
	if s.await(ctx, func() bool { return tried(s.all[:i]) }) != nil {
		return
	}
	giveUp := func(err error) {
		if !s.snapshot(job).settled {
			if job.overwrite {
				s.overwrites.seeAll()
			}
			s.warnAbout(job.key, string(codeOf(err)), "%s was not done at boot: %v", job.key, err)
		}
		s.update(func() { job.tried, job.settled = true, true })
	}
	pace := s.newPacer(false)
	defer pace.close()
	for ctx.Err() == nil {
		coldplugged := s.coldplug.over.Load()
		stalls := s.newStallDetector(func() []string { return s.disksFor(job.id) })
		err := stalls.during(ctx, giveUp, func() error { return s.attempt(ctx, job) })
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			s.resolve(job.key)
			s.update(func() { job.tried, job.settled = true, true })
			return
		case coldplugged:
			giveUp(err)
		default:
			s.update(func() { job.tried = true })
			s.coldplug.miss()
		}
		pace.pause(ctx, codeOf(err), !s.snapshot(job).settled)
	}
}

// attempt does what is due on an entry's disk, and says why the entry is not done.
func (s *setups) attempt(ctx context.Context, job *setup) error {
	if s.snapshot(job).done {
		return nil
	}
	disk, err := s.diskOfJob(job)
	if err != nil {
		s.update(func() { job.err = err })
		return err
	}
	s.runDisk(ctx, disk)
	if now := s.snapshot(job); !now.done {
		return cmp.Or(now.err, waitingFor(job))
	}
	return nil
}

func waitingFor(job *setup) error {
	return &mount.Error{Code: mount.Busy, Message: "waiting for " + job.key}
}

func (s *setups) diskOfJob(job *setup) (string, error) {
	if job.file {
		return job.id, nil
	}
	return s.diskOf(job.id)
}

// diskOf returns the whole disk of a device, which may be a partition yet to be made.
func (m *Manager) diskOf(id string) (string, error) {
	device, err := m.system.find(id)
	if cut := strings.LastIndex(id, "-part"); err != nil && cut > 0 {
		if whole, wholeErr := m.system.find(id[:cut]); wholeErr == nil {
			return whole.Disk, nil
		}
	}
	return device.Disk, err
}

// disksFor returns the disk that an id is on, and the one that an entry would put it on.
func (s *setups) disksFor(id string) []string {
	var disks []string
	for _, name := range slices.Compact([]string{s.maker(id), id}) {
		if disk, err := s.diskOf(name); err == nil && !slices.Contains(disks, disk) {
			disks = append(disks, disk)
		}
	}
	return disks
}

// maker returns the device of the entry that makes a label, or else id itself.
func (s *setups) maker(id string) string {
	for _, job := range s.all {
		if job.label != "" && (id == "LABEL="+job.label || id == "/dev/disk/by-label/"+job.label) {
			return job.id
		}
	}
	return id
}

// runDisk tries, in order, each entry for a disk that is not done.
func (s *setups) runDisk(ctx context.Context, disk string) {
	s.mutex.Lock()
	if s.locks[disk] == nil {
		s.locks[disk] = make(chan struct{}, 1)
	}
	lock := s.locks[disk]
	s.mutex.Unlock()
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
	case <-ctx.Done():
		return
	}
	for i, job := range s.all {
		if now := s.snapshot(job); now.done || time.Now().Before(now.retryAt) {
			continue
		}
		if its, err := s.diskOfJob(job); err == nil && its == disk {
			err := s.try(ctx, job, s.all[:i])
			s.update(func() { job.done, job.err, job.met = err == nil, err, true })
		}
	}
}

func (s *setups) try(ctx context.Context, job *setup, earlier []*setup) error {
	// A disk must not be formatted whole because it could not be partitioned.
	if !job.file {
		if err := s.blocker(earlier, job.id); err != nil {
			return err
		}
	}
	consent, now := s.consent(), s.snapshot(job)
	// Until the entry is settled the boot waits, so nothing has used the disk between two tries.
	consent.Overwrite = job.overwrite && (!now.settled || !now.met) && s.overwrites.allows(job.id, now.settled)
	began := time.Now()
	note, err := job.apply(ctx, consent)
	pause := restAfter(time.Since(began))
	switch failure, _ := errors.AsType[*mount.Error](err); codeOf(err) {
	case "":
	case mount.Protected:
		s.warn(string(mount.Protected), "%s: %v", job.key, err)
	case mount.FormatFailed, mount.UnknownContent:
		if failure.Code == mount.FormatFailed {
			pause = formatRetry
		}
		if failure.Program == "" {
			s.update(func() { job.retryAt = time.Now().Add(pause) })
		}
		return err
	default:
		return err
	}
	if note != "" && job.overwrite && !consent.Overwrite {
		note += "; overwrite: true acts only when a new instance first sees a disk"
	}
	if s.update(func() { job.note = note }); note != "" {
		s.warn(codeKept, "%s: %s", job.key, note)
	}
	return nil
}

func (m *Manager) consent() mount.Consent {
	return mount.Consent{
		Random:   m.options.Config.Landfall.RandomIsBlank,
		Factory:  !keepsNTFS(m.options.Config),
		Cautious: slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.Home }),
	}
}

func (s *setups) pending(jobs []*setup) []*setup {
	return slices.DeleteFunc(slices.Clone(jobs), func(job *setup) bool { return s.snapshot(job).done })
}

// blocker returns why a device cannot be used yet, if an entry for it, its disk or
// one of its partitions is not done.
func (s *setups) blocker(jobs []*setup, id string) error {
	if jobs = s.pending(jobs); len(jobs) == 0 {
		return nil
	}
	device, err := s.system.find(id)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		other, err := s.system.find(job.id)
		if err != nil || other.Path != device.Path && other.Path != device.Disk && other.Disk != device.Path {
			continue
		}
		if err := s.snapshot(job).err; err != nil && codeOf(err) != mount.NotFound {
			return err
		}
		return waitingFor(job)
	}
	return nil
}

// before does the entries that a volume's disk is due, and says why it must still wait for one.
func (s *setups) before(ctx context.Context, id string) error {
	if len(s.pending(s.all)) == 0 {
		return nil
	}
	disks := s.disksFor(id)
	for _, disk := range disks {
		s.runDisk(ctx, disk)
	}
	if len(disks) == 0 { // any entry may be what makes it
		if err := s.await(ctx, func() bool { return tried(s.all) }); err != nil {
			return err
		}
	}
	return s.blocker(s.all, id)
}

// explain adds to a missing device what is known of the entry that should have made it.
func (s *setups) explain(id string, missing error) error {
	id = s.maker(id)
	for _, job := range s.all {
		if job.id != id && !strings.HasPrefix(id, job.id+"-part") {
			continue
		}
		switch now := s.snapshot(job); {
		case now.skipped:
			return fmt.Errorf("%s was skipped, because %s: %w", job.key, s.incomplete(), missing)
		case now.err != nil && !errors.Is(now.err, context.Canceled):
			return now.err
		case now.note != "":
			return fmt.Errorf("%w; %s", missing, now.note)
		}
	}
	return missing
}
