package volumes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/landfall-agent/landfall/mount"
)

// usedNote is in the journal from the moment that anything may use a disk on this instance.
const usedNote = "volumes/disks-in-use"

// overwrites decides whether `overwrite: true` may act. Nothing tells afterwards whether
// a script or a person has used a disk, so it may only in the first Run of an instance,
// and there only at the first sight of each disk.
type overwrites struct {
	manager *Manager

	mutex             sync.Mutex
	decided, recorded bool
	// open is set while this is that first Run.
	open bool
	// seen holds the names of the disks that have been within reach of scripts and people.
	seen map[string]bool
}

// decide must come before this Manager's first note, and is called under o.mutex.
func (o *overwrites) decide() {
	if o.decided {
		return
	}
	m := o.manager
	note, err := m.note(usedNote)
	o.decided, o.recorded = true, note != ""
	o.open = err == nil && note == "" && m.complete && !m.options.Provisioned &&
		!m.state.saysUsed(m.options.InstanceID) && m.state.overwrote() != digestOf(m.options.InstanceID)
}

// allows reports whether an entry may overwrite its disk, which is present. late says
// that the boot has gone on without it.
func (o *overwrites) allows(id string, late bool) bool {
	disk := o.namesOf(id)
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.decide()
	// A label or an array that turns up late may be a script's work.
	return o.open && (!late || !isMade(id) && !slices.ContainsFunc(disk, func(name string) bool { return o.seen[name] }))
}

// namesOf returns what the disk of a device is known by, also if it is attached again.
func (o *overwrites) namesOf(id string) []string {
	path, _ := o.manager.diskOf(id)
	disk, _ := o.manager.system.find(path)
	return namesOf(disk)
}

func namesOf(disk mount.Device) []string {
	if len(disk.IDs) > 0 {
		return disk.IDs
	}
	return []string{disk.Path}
}

func (o *overwrites) see(names []string) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for _, name := range names {
		o.seen[name] = true
	}
}

// seeAll is for when the boot goes on without an entry's disk.
func (o *overwrites) seeAll() {
	devices, _ := o.manager.system.devices()
	for _, d := range devices {
		o.see(namesOf(d))
	}
}

// ForbidOverwrites is for an instance that is known to be in use. It comes before Run.
func (m *Manager) ForbidOverwrites() { m.overwrites.close() }

// close ends the chances of the disks that have not come yet.
func (o *overwrites) close() {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.decide()
	o.open = false
}

// record keeps every later Run of this instance from overwriting. It first lets the
// disks that are present have their chance, so that a crash does not cost it.
func (o *overwrites) record(ctx context.Context) error {
	m := o.manager
	jobs := m.setups.overwriting()
	if err := m.await(ctx, func() bool { return tried(jobs) }); err != nil {
		return err
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.decide()
	if len(jobs) > 0 {
		m.save(func(s *stored) { s.Overwrote = digestOf(m.options.InstanceID) })
	}
	if o.recorded && !m.state.saysUsed(m.options.InstanceID) {
		return nil
	}
	if err := m.setNote(usedNote, "yes"); err == nil {
		o.recorded = true
		_ = m.state.edit((*stored).dropUse) // left there, it only says the same
	} else if stateErr := m.state.edit(func(s *stored) { s.Instance, s.Lost = m.options.InstanceID, true }); stateErr != nil && len(jobs) > 0 {
		return fmt.Errorf("it is not used until that can be recorded, or the next boot would overwrite it: %w", errors.Join(err, stateErr))
	}
	return nil
}

var errNoInstance = errors.New("the instance is not known")

// note and setNote are the journal's. A note without an instance would displace the real one.
func (m *Manager) note(name string) (string, error) {
	if m.options.InstanceID == "" || m.options.Journal == nil {
		return "", errNoInstance
	}
	return m.options.Journal.Note(name)
}

func (m *Manager) setNote(name, text string) error {
	if m.options.InstanceID == "" || m.options.Journal == nil {
		return errNoInstance
	}
	return m.options.Journal.SetNote(name, text)
}
