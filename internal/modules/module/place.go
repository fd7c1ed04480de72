package module

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/landfall-agent/landfall/internal/durable"
)

// MaxFileSize bounds what is read of a file that is to be changed.
const MaxFileSize = 64 << 20

// Place is where a file is, or is to be.
type Place struct {
	m *Machine
	// Root is the directory that no symlink leads out of, and Name is under it.
	Root *os.Root
	Name string
	// Fenced is set where Root is a volume, or a directory that a user controls.
	Fenced bool
}

// Locate finds a path's place, which the caller closes. It follows root's own
// symlinks as any program would, up to the first volume or user's directory.
func (m *Machine) Locate(path string) (*Place, error) {
	const maxLinks = 40
	dir, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(dir, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(m.Path(next))
		switch {
		case err != nil:
			// It is yet to be made, or the operation will say what is wrong.
		case info.IsDir() && len(rest) > 0 && (!IsOurs(info) || m.Env.VolumeOf(next).Path == next):
			return m.locateFenced(next, rest, IsOurs(info))
		case info.Mode()&fs.ModeSymlink != 0:
			if links++; links > maxLinks || !IsOurs(info) {
				return nil, fmt.Errorf("cannot reach %s: the symlink %s loops or is not root's", path, next)
			}
			target, err := os.Readlink(m.Path(next))
			if err != nil {
				return nil, err
			}
			if filepath.IsAbs(target) {
				dir = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
			continue
		}
		dir = next
	}
	root, err := os.OpenRoot(m.Root)
	if err != nil {
		return nil, err
	}
	return &Place{m: m, Root: root, Name: filepath.Join(".", dir)}, nil
}

// locateFenced opens fence. In a volume of root's, such as /home, it goes on to
// the first user's directory, so that one user's symlink cannot lead to another.
func (m *Machine) locateFenced(fence string, rest []string, narrow bool) (*Place, error) {
	root, err := os.OpenRoot(m.Path(fence))
	if err != nil {
		return nil, err
	}
	for i := 1; narrow && i < len(rest); i++ {
		dir := filepath.Join(rest[:i]...)
		if info, err := root.Stat(dir); err == nil && info.IsDir() && !IsOurs(info) {
			defer root.Close()
			inner, err := root.OpenRoot(dir)
			if err != nil {
				return nil, err
			}
			return &Place{m: m, Root: inner, Name: filepath.Join(rest[i:]...), Fenced: true}, nil
		}
	}
	return &Place{m: m, Root: root, Name: filepath.Join(rest...), Fenced: true}, nil
}

// OwnerOf returns who owns a file.
func OwnerOf(info fs.FileInfo) durable.Owner {
	stat := info.Sys().(*syscall.Stat_t)
	return durable.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}
}

// IsOurs reports whether a file belongs to the agent's own user.
func IsOurs(info fs.FileInfo) bool { return OwnerOf(info).UID == os.Geteuid() }

// Close releases the place.
func (p *Place) Close() { _ = p.Root.Close() }

// Path returns where a file really is.
func (p *Place) Path(name string) string { return filepath.Join(p.Root.Name(), name) }

// IsKernels reports whether the place is a device or a setting of the kernel,
// which is written to and never replaced.
func (p *Place) IsKernels() bool {
	if p.Fenced {
		return false
	}
	info, err := p.Root.Lstat(p.Name)
	return strings.HasPrefix(p.Name, "proc/") || strings.HasPrefix(p.Name, "sys/") ||
		err == nil && info.Mode()&fs.ModeDevice != 0
}

// IsLink reports whether the place holds a symlink.
func (p *Place) IsLink() bool {
	info, err := p.Root.Lstat(p.Name)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// Read returns the file's text and its description, which is nil without a file.
func (p *Place) Read() (string, fs.FileInfo, error) {
	info, err := p.Root.Stat(p.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, nil
	}
	if err != nil {
		return "", nil, fmt.Errorf("cannot read %s: %w", p.Path(p.Name), err)
	}
	data, err := durable.ReadIn(p.Root, p.Name, MaxFileSize)
	return string(data), info, err
}

// MakeDirs makes the directories above the file that are missing. A nil owner
// leaves them to root.
func (p *Place) MakeDirs(mode fs.FileMode, owner *durable.Owner) error {
	dir := "."
	for part := range strings.SplitSeq(filepath.Dir(p.Name), "/") {
		dir = filepath.Join(dir, part)
		if _, err := p.Root.Lstat(dir); err == nil {
			continue
		}
		if err := p.makeDir(dir, mode, owner); err != nil {
			return fmt.Errorf("cannot make %s: %w", p.Path(dir), err)
		}
		p.m.Created = append(p.m.Created, p.Path(dir))
	}
	return nil
}

// makeDir gives a directory its name only once it has its owner, since the
// attempt after a crash leaves an existing one alone.
func (p *Place) makeDir(dir string, mode fs.FileMode, owner *durable.Owner) error {
	if owner == nil {
		return p.Root.MkdirAll(dir, mode)
	}
	draft := filepath.Join(filepath.Dir(dir), ".landfall-new")
	_ = p.Root.Remove(draft) // left by a crash; Mkdir reports one that stays
	if err := p.Root.Mkdir(draft, mode); err != nil {
		return err
	}
	if err := p.Root.Lchown(draft, owner.UID, owner.GID); err != nil {
		return err
	}
	return p.Root.Rename(draft, dir)
}

// Write replaces the file in one go. Directories made for it get its owner.
func (p *Place) Write(text string, mode fs.FileMode, owner *durable.Owner) error {
	if p.IsKernels() {
		return writeInPlace(p.Path(p.Name), text, 0)
	}
	if err := p.MakeDirs(0o755, owner); err != nil {
		return err
	}
	err := durable.WriteIn(p.Root, p.Name, []byte(text), mode, owner)
	if errors.Is(err, syscall.EBUSY) && !p.Fenced {
		// A bind mount, as /etc/hosts is in many containers.
		return writeInPlace(p.Path(p.Name), text, os.O_TRUNC)
	}
	if err == nil {
		p.m.Created = append(p.m.Created, p.Path(p.Name))
	}
	return err
}

func writeInPlace(path, text string, flags int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOCTTY|flags, 0)
	if err != nil {
		return err
	}
	if text != "" {
		_, err = file.WriteString(text)
	}
	return errors.Join(err, file.Close())
}

// WriteFile replaces a file of root's.
func (m *Machine) WriteFile(path, text string, mode fs.FileMode) error {
	return m.WriteFileAs(path, text, mode, nil)
}

// WriteFileAs is WriteFile with an owner.
func (m *Machine) WriteFileAs(path, text string, mode fs.FileMode, owner *durable.Owner) error {
	place, err := m.Locate(path)
	if err != nil {
		return err
	}
	defer place.Close()
	return place.Write(text, mode, owner)
}

// Edit passes a file's text through change, and reports whether that changed it.
// The file keeps its owner and mode; a new one gets mode.
func (m *Machine) Edit(path string, mode fs.FileMode, change func(string) string) (bool, error) {
	place, err := m.Locate(path)
	if err != nil {
		return false, err
	}
	defer place.Close()
	old, info, err := place.Read()
	if err != nil {
		return false, err
	}
	text := change(old)
	if text == old {
		return false, nil
	}
	if info == nil {
		return true, place.Write(text, mode, nil)
	}
	return true, place.Write(text, info.Mode().Perm(), new(OwnerOf(info)))
}

// Update is Edit for callers to whom it is all one whether the file changed.
func (m *Machine) Update(path string, mode fs.FileMode, change func(string) string) error {
	_, err := m.Edit(path, mode, change)
	return err
}

// Ensure is WriteFile that leaves the file alone if it is right already.
func (m *Machine) Ensure(path, text string, mode fs.FileMode) error {
	if info, err := os.Stat(m.Path(path)); err == nil && info.Mode() == mode && info.Size() == int64(len(text)) && m.ReadFile(path) == text {
		return nil
	}
	return m.WriteFile(path, text, mode)
}

// MakeDir makes a directory, and any above it with mode 0755, unless it is there.
func (m *Machine) MakeDir(path string, mode fs.FileMode, owner *durable.Owner) error {
	place, err := m.Locate(filepath.Join(path, "file"))
	if err != nil {
		return err
	}
	defer place.Close()
	dir := filepath.Dir(place.Name)
	if _, err := place.Root.Lstat(dir); err == nil {
		return nil
	}
	if err := place.Root.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	return place.MakeDirs(mode, owner)
}
