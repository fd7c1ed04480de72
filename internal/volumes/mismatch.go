package volumes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/user"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

func (m *Manager) passwd() []user.User { return host.Users(os.DirFS(m.system.root)) }

// enforcesOwners reports whether the owner that a directory shows decides who can use
// it. On most shares it is the server, or a mount option.
func (v Volume) enforcesOwners() bool {
	return v.OnDisk || strings.HasPrefix(v.Type, "nfs") || slices.Contains(v.Options, "bind") || slices.Contains(v.Options, "rbind")
}

// isForeign reports whether a home that uid owns is not its user's. Root's is given
// to them, NFS shows nobody for an owner that it cannot name, and accounts may share a home.
func isForeign(h home, uid int, passwd []user.User) bool {
	const nobody = 65534
	return uid != 0 && uid != nobody && !slices.ContainsFunc(passwd, func(u user.User) bool {
		return u.Uid == uid && (u.Name == h.user || u.Home == h.path)
	})
}

// shieldHomes covers the homes that some other account could enter as their owner. It
// comes right after the mount, long before the configured accounts may exist.
func (w *worker) shieldHomes() {
	if !w.enforcesOwners() || len(w.homes) == 0 {
		return
	}
	passwd := w.passwd()
	for _, h := range w.homes {
		owner, err := w.homeOwner(h)
		taken := slices.ContainsFunc(passwd, func(u user.User) bool { return u.Uid == owner.UID })
		if err == nil && taken && isForeign(h, owner.UID, passwd) {
			w.warnIf(w.cover(h), "cover of "+h.path, codeHome)
		}
	}
}

// openHome opens a home, also under its cover.
func (w *worker) openHome(h home) (*os.Root, error) {
	if dir := w.beneath[h.path]; dir != nil {
		return dir.OpenRoot(".")
	}
	for covered := range w.beneath {
		if within(h.path, covered) {
			return nil, errCovered
		}
	}
	return w.openDir(h.path, false)
}

var errCovered = errors.New("it lies in a home that is closed")

func (w *worker) homeOwner(h home) (durable.Owner, error) {
	dir, err := w.openHome(h)
	if err != nil {
		return durable.Owner{}, err
	}
	defer dir.Close()
	return ownerOf(dir)
}

// cover keeps everybody out of a home, and changes nothing on the volume.
func (w *worker) cover(h home) error {
	if w.beneath[h.path] == nil {
		dir, err := w.openHome(h)
		if err != nil {
			return err
		}
		w.beneath[h.path] = dir
		w.noteCovers()
	}
	return w.system.cover(h.path) // again, if someone has taken it off
}

func (w *worker) uncover(h home) error {
	dir := w.beneath[h.path]
	if dir == nil {
		return nil
	}
	if err := w.system.uncover(h.path); err != nil {
		return err
	}
	dir.Close()
	delete(w.beneath, h.path)
	w.noteCovers()
	return nil
}

func (w *worker) noteCovers() {
	w.update(func() {
		w.covered = slices.Sorted(maps.Keys(w.beneath))
		w.mounted = w.mounted && len(w.covered) == 0
	})
}

// letGo closes what would keep the volume busy. The covers stay.
func (w *worker) letGo() {
	for _, dir := range w.beneath {
		dir.Close()
	}
	clear(w.beneath)
}

// matchOwners makes each home its user's, or else leaves it covered and says why.
func (w *worker) matchOwners(ctx context.Context) error {
	if !w.enforcesOwners() {
		return nil
	}
	passwd := w.passwd()
	var failures []error
	// All are covered before any account changes, since that may give it another's uid.
	for _, h := range w.homes {
		if owner, err := w.homeOwner(h); err == nil && isForeign(h, owner.UID, passwd) {
			if account, err := w.system.account(ctx, h.user); err == nil && account.UID != owner.UID {
				failures = append(failures, w.cover(h))
			}
		}
	}
	for _, h := range w.homes {
		if w.beneath[h.path] != nil {
			failures = append(failures, w.matchOwner(ctx, h))
		}
	}
	for _, err := range failures {
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) matchOwner(ctx context.Context, h home) error {
	dir := w.beneath[h.path]
	present, err := ownerOf(dir)
	if err != nil {
		return err
	}
	obstacle := w.newcomers.takeIDs(ctx, h.user, present)
	account, err := w.system.account(ctx, h.user)
	switch {
	case err != nil:
		return &mount.Error{Code: codeOwnerMissing, Message: fmt.Sprintf("%s is closed until its user exists: %v", h.path, err)}
	case obstacle != nil && (account.UID == present.UID || w.OnOwnerMismatch != userdata.Chown):
		return &mount.Error{Code: codeOwnerBusy, Message: fmt.Sprintf("%s is closed until %s has its uid, %d, which needs all their sessions to end: %v", h.path, h.user, present.UID, obstacle)}
	case account.UID == present.UID || !isForeign(h, present.UID, w.passwd()):
	case w.OnOwnerMismatch == userdata.Chown:
		if err := (transfer{present, durable.Owner{UID: account.UID, GID: account.GID}}).tree(ctx, w.system, dir); err != nil {
			return &mount.Error{Code: codeOwner, Message: fmt.Sprintf("%s is closed, because it cannot be given to %s: %v", h.path, h.user, err)}
		}
		w.warn(codeOwnerChanged, "the files of uid %d in %s were given to %s", present.UID, h.path, h.user)
	default:
		return w.mismatch(h, present.UID, account.UID)
	}
	return w.uncover(h)
}

func (w *worker) mismatch(h home, present, wanted int) error {
	owner, cure := fmt.Sprint("uid ", present), fmt.Sprintf("run `usermod --uid %d %s`, or ", present, h.user)
	for _, u := range w.passwd() {
		if u.Uid == present {
			owner, cure = fmt.Sprintf("uid %d, which is %s here", present, u.Name), ""
		}
	}
	switch {
	case !w.OnDisk:
		cure += "change the owner where the files are kept"
	case w.inFstab:
		cure += "move the entry from mounts to landfall.volumes, with on_owner_mismatch: chown"
	default:
		cure += "set on_owner_mismatch: chown"
	}
	return &mount.Error{Code: codeOwner, Message: fmt.Sprintf(
		"%s belongs to %s, but %s has uid %d; it is unchanged, and closed to everybody: %s", h.path, owner, h.user, wanted, cure)}
}

// unusable turns a failure to set a home up into an error if its user is left without it.
func (w *worker) unusable(ctx context.Context, h home, cause error) error {
	if !w.enforcesOwners() || !h.create || slices.Contains(w.Options, "ro") {
		return nil
	}
	account, accountErr := w.system.account(ctx, h.user)
	present, err := w.homeOwner(h)
	if accountErr == nil && (errors.Is(err, fs.ErrNotExist) || err == nil && present.UID == 0 && account.UID != 0) {
		return &mount.Error{Code: codeHome, Message: fmt.Sprintf("%s cannot be given to %s: %v", h.path, h.user, cause)}
	}
	return nil
}
