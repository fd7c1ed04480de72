package module

import (
	"io/fs"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/systemd"
)

// Env is what the steps know of the machine. Only Instance, Volumes and Root are
// used in planning.
type Env struct {
	Instance userdata.Instance
	Volumes  []volumes.Volume
	// Root is the root directory, for scripts and what earlier boots left. It may be nil.
	Root    fs.FS
	Systemd *systemd.Manager
	Mounted func(volume string) bool
	// HomeOwner returns who owns a home that is already on a mounted volume.
	HomeOwner func(home string) (uid, gid int, ok bool)
	// RebootScheduled is told that the machine is about to go down.
	RebootScheduled func(reason string)
}

func (e Env) Has(path string) bool {
	if e.Root == nil {
		return false
	}
	_, err := fs.Stat(e.Root, path[1:])
	return err == nil
}

// VolumeOf returns the innermost volume that holds path, or a zero Volume.
func (e Env) VolumeOf(path string) volumes.Volume {
	var found volumes.Volume
	for _, volume := range e.Volumes {
		if IsUnder(path, volume.Path) && len(volume.Path) > len(found.Path) {
			found = volume
		}
	}
	return found
}

// IsUnder reports whether path is dir or lies below it. Nothing is under the
// root directory, which is neither a volume nor anyone's own.
func IsUnder(path, dir string) bool {
	return strings.HasPrefix(dir, "/") && dir != "/" && strings.HasPrefix(path+"/", dir+"/")
}

// ReadFile returns a file's text, or nothing where it cannot be read.
func (e Env) ReadFile(path string) string {
	if e.Root == nil {
		return ""
	}
	data, _ := fs.ReadFile(e.Root, path[1:])
	return string(data)
}
