package cloudinit

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
)

// markTarget is the file that Landfall's marks are links to. That they are links tells
// them from cloud-init's own, even after a power cut.
const markTarget = "landfall"

const perOnceModule = "scripts_per_once"

// ModuleOf returns the module of cloud-init that does a step's work, or "" for one of
// landfall.steps.
func ModuleOf(step string) string {
	kind, name, found := strings.Cut(step, "/")
	folder, _, nested := strings.Cut(name, "/")
	if end := strings.IndexAny(name, ":@"); end >= 0 {
		name = name[:end]
	}
	switch {
	case !found:
		return ""
	case kind == "boothook":
		return "boothooks"
	case kind == "script" && nested:
		return "scripts_" + strings.ReplaceAll(folder, "-", "_")
	case kind == "script", name == "runcmd":
		return "scripts_user"
	case name == "swap":
		return "mounts"
	}
	return name
}

// Marks is the files in an instance's sem folder, which people remove to have a module
// run again. The journal, not they, says what has been done.
type Marks struct {
	root
	instanceID string
}

// MarksOf returns an instance's marks.
func MarksOf(instanceID string) Marks { return Marks{thisMachine, instanceID} }

func (m Marks) file(module string) string {
	if module == perOnceModule {
		return onceMark(module)
	}
	return instanceDir(m.instanceID) + "/sem/config_" + module
}

func onceMark(module string) string { return cloudDir + "/sem/config_" + module + ".once" }

// Has reports whether a module's mark is there. One that cannot be looked at was not removed.
func (m Marks) Has(module string) bool { return m.hasMark(m.file(module)) }

// Set makes a module's mark. It is sure to be on disk only after Flush.
func (m Marks) Set(module string) error { return m.setMark(m.file(module)) }

// Flush puts the marks on disk.
func (m Marks) Flush() error {
	top, err := os.OpenRoot(m.path(cloudDir))
	if err != nil {
		return err
	}
	defer top.Close()
	instance := strings.TrimPrefix(instanceDir(m.instanceID), cloudDir+"/")
	for _, dir := range []string{instance + "/sem", instance, "instances", "sem", "."} {
		if err := durable.SyncDir(top, dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (r root) hasMark(file string) bool {
	_, err := os.Lstat(r.path(file))
	return !errors.Is(err, fs.ErrNotExist)
}

// hasCloudInitsMark takes no link, which is Landfall's.
func (r root) hasCloudInitsMark(file string) bool {
	info, err := os.Lstat(r.path(file))
	return err == nil && info.Mode().IsRegular()
}

func (r root) setMark(file string) error {
	if target := path.Join(path.Dir(file), markTarget); !r.exists(target) {
		if err := os.MkdirAll(r.path(path.Dir(file)), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(r.path(target), nil, 0o644); err != nil {
			return err
		}
	}
	if err := os.Symlink(markTarget, r.path(file)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
