package module

import (
	"context"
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
	// RSASearch, if set, may have found an RSA host key ahead of the steps.
	RSASearch KeySearch
}

// Has reports whether the machine has a file.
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

// KeySearch looks for a host key while the boot does other things.
type KeySearch interface {
	// Take waits for the search, and gives its key to one caller.
	Take(context.Context) (key KeyPair, found bool)
	Cancel()
}

// KeyPair holds the texts of a key's two files.
type KeyPair struct{ Public, Private string }
