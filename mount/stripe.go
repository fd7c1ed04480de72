package mount

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/mount/internal/blockdev"
	"github.com/landfall-agent/landfall/mount/internal/probe"
)

// stripe assembles or makes the array, and returns its node.
func (s Stack) stripe(ctx context.Context) (string, error) {
	locks, err := lockAll(ctx, s.Devices)
	defer func() {
		for _, l := range locks {
			l.unlock()
		}
	}()
	if err != nil {
		return "", err
	}
	members := make([]member, len(locks))
	for i, l := range locks {
		s.Scratch = s.Scratch && l.Local
		members[i] = member{path: l.Path, intent: hasIntent(l.Device)}
		if members[i].found, err = examine(l.Device); err != nil {
			return "", err
		}
	}
	plan, err := decideStripe(members, s)
	if err != nil {
		return "", err
	}
	// That includes an array that udev has begun to assemble, and not started.
	if err := s.dropBroken(); err != nil {
		return "", err
	}
	used, isNew := make([]*locked, len(plan.members)), true
	for i, at := range plan.members {
		used[i], isNew = locks[at], isNew && (plan.create || members[at].intent)
	}
	if _, started := arrayOn(used[0].Device); !started || plan.create {
		if err := s.startArray(ctx, used, members, plan.create); err != nil {
			return "", err
		}
	}
	array, _ := arrayOn(used[0].Device)
	if array.Size == 0 || len(array.Beneath()) != len(used) {
		return "", failure(OpenFailed, "the array on %s has not started with all its disks; see /proc/mdstat", used[0].Path)
	}
	if claimed(array) {
		return array.Path, nil
	}
	// What these disks held before shows through the new array.
	if isNew && s.Format != "" && (s.Scratch || s.Consent.Random) {
		if err := eraseLeftovers(array); err != nil {
			return "", failure(FormatFailed, "cannot set up %s: %v", array.Path, err)
		}
	}
	for _, l := range used {
		if err := l.dropIntentWith(l.Device, os.O_RDWR); err != nil { // the array has the exclusive claim
			return "", err
		}
	}
	return array.Path, nil
}

// lockAll locks each device's disk, in the one order that any caller would.
func lockAll(ctx context.Context, ids []string) (locks []*locked, err error) {
	present, err := blockdev.List()
	if err != nil {
		return nil, err
	}
	devices := map[string]blockdev.Device{}
	for _, id := range ids {
		d, err := findIn(present, id)
		if err != nil {
			return nil, err
		}
		for otherID, other := range devices {
			if other.Whole().Number == d.Whole().Number {
				return nil, failure(Ambiguous, "%s and %s are both on %s; list each disk once", otherID, id, d.Whole().Path)
			}
		}
		devices[id] = d
	}
	for _, id := range slices.SortedFunc(slices.Values(ids), func(a, b string) int { return cmp.Compare(devices[a].Number, devices[b].Number) }) {
		l, err := lock(ctx, devices[id], id)
		if err != nil {
			return locks, err
		}
		locks = append(locks, l)
	}
	return locks, nil
}

// startArray runs mdadm. To create, used must be all the members.
func (s Stack) startArray(ctx context.Context, used []*locked, members []member, create bool) error {
	code, argv := OpenFailed, []string{"mdadm", "--assemble", "/dev/md/" + s.Name, "--config=none"}
	uuid := newUUID()
	if create {
		// A fixed offset puts the start of the array within what is proved blank on a member.
		code, argv = FormatFailed, []string{
			"mdadm", "--create", "/dev/md/" + s.Name, "--run", "--level=0", "--metadata=1.2", "--data-offset=2M",
			"--homehost=any", "--name=" + s.Name, "--uuid=" + uuid, "--raid-devices=" + strconv.Itoa(len(used)),
		}
	}
	if err := needTool("mdadm"); err != nil {
		return failure(code, "cannot stripe %d disks: %v", len(used), err)
	}
	var files []*os.File
	for i, l := range used {
		if create {
			if err := l.prepare(ctx, l.Device, members[i].found, uuid, nil); err != nil {
				return err
			}
		}
		argv, files = append(argv, l.Path), append(files, l.file)
	}
	if _, err := runTool("", files, argv...); err != nil {
		return failure(code, "cannot stripe %d disks: %v", len(used), err)
	}
	return nil
}

// eraseLeftovers makes a new array blank, unless someone has put something sound on it.
func eraseLeftovers(array blockdev.Device) error {
	found, err := examineUncached(array, probe.Probe)
	if err != nil || found.Doubt == 0 && found.Content != probe.Blank || found.Doubt == probe.Unreadable {
		return err
	}
	file, done, err := openToWrite(array, os.O_RDWR|unix.O_EXCL)
	if err != nil {
		return err
	}
	defer done()
	extents := []blockdev.Extent{{Size: array.Size}}
	if array.Size >= luksMinimum {
		extents = append(extents, insideLUKS(array))
	}
	return erase(file, extents, array.Size)
}

func arrayOn(d blockdev.Device) (blockdev.Device, bool) {
	for _, holder := range d.Holders() {
		if holder.IsArray() {
			return holder, true
		}
	}
	return blockdev.Device{}, false
}
