package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

// freshMark is on a directory from when it is found empty until it has its owner, so
// that a crash in between, or a file put there meanwhile, does not make it look used.
const freshMark = "trusted.landfall.new"

// HomeOwner returns who owns a home that is on a mounted volume, if that is an
// ordinary user. A user controls the volume, so a system account's id is not offered.
func (m *Manager) HomeOwner(home string) (uid, gid int, ok bool) {
	home = filepath.Clean(home)
	for _, v := range slices.Backward(m.volumes) {
		if !within(home, v.Path) {
			continue
		}
		if !m.holds(func() bool { return v.mounted || len(v.covered) > 0 }) {
			break
		}
		dir, err := v.openDir(home, false)
		if err != nil {
			break
		}
		owner, err := ownerOf(dir)
		dir.Close()
		if !isPerson(owner.GID) {
			owner.GID = owner.UID
		}
		return owner.UID, owner.GID, err == nil && isPerson(owner.UID)
	}
	return 0, 0, false
}

// openDir opens a directory on the volume, through no symlink that leaves it.
func (v *volume) openDir(path string, create bool) (*os.Root, error) {
	root, err := os.OpenRoot(v.Path)
	if err != nil || path == v.Path {
		return root, err
	}
	defer root.Close()
	name := strings.TrimPrefix(path, v.Path+"/")
	if create {
		if err := root.MkdirAll(name, 0o755); err != nil {
			return nil, err
		}
	}
	// Even inside the volume, a link could lead to another user's home.
	if info, err := root.Lstat(name); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory", path)
	}
	return root.OpenRoot(name)
}

func ownerOf(dir *os.Root) (durable.Owner, error) {
	info, err := dir.Stat(".")
	if err != nil {
		return durable.Owner{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return durable.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}, nil
}

// ownsRoot reports whether the volume's top directory has an owner to get, other than as a home.
func (w *worker) ownsRoot() bool {
	isHome := slices.ContainsFunc(w.homes, func(h home) bool { return h.path == w.Path })
	return !isHome && (w.Owner != "" || !w.Home && w.disk != nil && len(w.disk.Dropped) > 0)
}

// findFresh notes which directories are new, before anything can be put in them.
func (w *worker) findFresh() {
	w.fresh = map[string]bool{}
	note := func(path string, create bool) {
		if dir, err := w.openDir(path, create); err == nil {
			w.fresh[path] = markIfFresh(dir)
			dir.Close()
		}
	}
	if slices.Contains(w.Options, "ro") {
		return
	}
	if w.ownsRoot() {
		note(w.Path, false)
	}
	for _, h := range w.homes {
		note(h.path, h.create)
	}
}

func markIfFresh(dir *os.Root) bool {
	file, err := dir.Open(".")
	if err != nil {
		return false
	}
	defer file.Close()
	if _, err := unix.Fgetxattr(int(file.Fd()), freshMark, nil); err == nil {
		return true
	}
	names, _ := file.Readdirnames(2)
	owner, err := ownerOf(dir)
	if err != nil || owner.UID != os.Geteuid() || slices.ContainsFunc(names, func(name string) bool { return name != "lost+found" }) {
		return false
	}
	_ = unix.Fsetxattr(int(file.Fd()), freshMark, []byte("1"), 0) // where it cannot be kept, this run still knows
	return true
}

// claim gives new directories their owners. It fails for a missing owner, and for a home
// that its user cannot use.
func (w *worker) claim(ctx context.Context) error {
	label := make([]byte, 256)
	if n, _ := unix.Getxattr(w.Path, "security.selinux", label); strings.Contains(string(label[:max(n, 0)]), "unlabeled_t") {
		w.label(ctx, w.Path, w.Path+"/lost+found")
	}
	failure := w.matchOwners(ctx)
	for _, h := range w.homes {
		if w.beneath[h.path] != nil {
			continue
		}
		err := w.claimHome(ctx, h)
		if err == nil || ctx.Err() != nil || errors.Is(err, errCovered) || !h.create && errors.Is(err, fs.ErrNotExist) {
			w.resolve("home " + h.path)
		} else if unusable := w.unusable(ctx, h, err); unusable != nil {
			failure = cmp.Or(failure, unusable)
		} else {
			w.warnAbout("home "+h.path, codeHome, "the home of %s on volume %s: %v", h.user, w.Name, err)
		}
	}
	if failure != nil || !w.ownsRoot() {
		return failure
	}
	owner, err := w.rootOwner(ctx)
	if err != nil {
		return &mount.Error{Code: codeOwnerMissing, Message: "its owner cannot be found: " + err.Error()}
	}
	if err := w.claimRoot(ctx, owner); err != nil && w.OnOwnerMismatch != "" {
		return &mount.Error{Code: codeOwner, Message: err.Error()}
	} else if err != nil {
		w.warn(codeOwner, "volume %s: %v", w.Name, err)
	}
	return nil
}

// rootOwner returns the ids in `owner`, or else in uid= and gid=. One that is not given is -1.
func (w *worker) rootOwner(ctx context.Context) (durable.Owner, error) {
	if w.Owner != "" {
		return w.parseOwner(ctx, w.Owner)
	}
	owner := durable.Owner{UID: -1, GID: -1}
	for _, option := range w.disk.Dropped {
		name, value, _ := strings.Cut(option, "=")
		ids, err := w.parseOwner(ctx, value)
		if err != nil {
			return owner, err
		}
		if name == "uid" {
			owner.UID = ids.UID
		} else if id, err := strconv.Atoi(value); err == nil {
			owner.GID = id
		} else {
			owner.GID = ids.GID
		}
	}
	return owner, nil
}

// parseOwner reads a user's name, or "UID" or "UID:GID", which need no account.
func (w *worker) parseOwner(ctx context.Context, text string) (durable.Owner, error) {
	var owner durable.Owner
	fields, _ := fmt.Sscanf(text, "%d:%d", &owner.UID, &owner.GID)
	if fields == 2 {
		return owner, nil
	}
	account, err := w.system.account(ctx, text)
	if err != nil && strconv.Itoa(owner.UID) == text {
		return durable.Owner{UID: owner.UID, GID: owner.UID}, nil
	}
	return durable.Owner{UID: account.UID, GID: account.GID}, err
}

func (w *worker) claimRoot(ctx context.Context, owner durable.Owner) error {
	dir, err := w.openDir(w.Path, false)
	if err != nil {
		return err
	}
	defer dir.Close()
	if w.fresh[w.Path] {
		return w.handOver(dir, w.Path, owner)
	}
	present, err := ownerOf(dir)
	switch {
	case err != nil || owner.UID < 0 || present.UID == owner.UID:
		return err
	case w.OnOwnerMismatch != userdata.Chown:
		return fmt.Errorf("%s belongs to uid %d, not %d, and holds data, so it was left as it is; on_owner_mismatch: chown moves the files over", w.Path, present.UID, owner.UID)
	case present.UID == 0: // root's files are rarely a former owner's
		return dir.Chown(".", owner.UID, owner.GID)
	default:
		return transfer{present, owner}.tree(ctx, w.system, dir)
	}
}

func (w *worker) claimHome(ctx context.Context, h home) error {
	account, err := w.system.account(ctx, h.user)
	if err != nil {
		return err
	}
	owner := durable.Owner{UID: account.UID, GID: account.GID}
	dir, err := w.openHome(h)
	if errors.Is(err, fs.ErrNotExist) && h.create { // there was no room for it at the mount
		if dir, err = w.openDir(h.path, true); err == nil {
			w.fresh[h.path] = markIfFresh(dir)
		}
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	if w.fresh[h.path] {
		copied, err := copySkeleton(dir, w.system.path("/etc/skel"), owner)
		if err != nil {
			return errors.Join(err, dir.Chown(".", owner.UID, owner.GID))
		}
		w.label(ctx, append(copied, h.path)...)
		defaults, _ := os.ReadFile(w.system.path("/etc/login.defs"))
		if err := dir.Chmod(".", homeMode(string(defaults))); err != nil {
			return err
		}
		return w.handOver(dir, h.path, owner)
	}
	present, err := ownerOf(dir)
	switch {
	case err != nil || present.UID == owner.UID:
		return err
	case present.UID == 0 && !slices.Contains(w.Options, "ro"):
		w.warn(codeOwner, "%s belonged to root and was given to %s; the files in it keep their owners", h.path, h.user)
		return dir.Chown(".", owner.UID, owner.GID)
	default:
		w.warn(codeOwner, "%s belongs to uid %d, but %s has uid %d; nothing was changed: give the user uid: %[2]d, or run `chown -R %[3]s: %[1]s`",
			h.path, present.UID, h.user, owner.UID)
		return nil
	}
}

// label gives paths their SELinux labels, which a new filesystem lacks.
func (w *worker) label(ctx context.Context, paths ...string) {
	if w.OnDisk && !slices.Contains(w.Options, "ro") {
		if err := host.RestoreLabels(ctx, paths...); err != nil && ctx.Err() == nil {
			w.warn(codeHome, "volume %s: %v", w.Name, err)
		}
	}
}

// handOver ends a directory's time as a new one.
func (w *worker) handOver(dir *os.Root, path string, owner durable.Owner) error {
	file, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer file.Close()
	w.newcomers.gave(path)
	if err := file.Chown(owner.UID, owner.GID); err != nil {
		return err
	}
	// One flush for the whole skeleton, which must be on disk before the mark is not.
	if err := unix.Syncfs(int(file.Fd())); err != nil {
		return err
	}
	_ = unix.Fremovexattr(int(file.Fd()), freshMark) // it may never have been kept
	w.fresh[path] = false
	return file.Sync()
}
