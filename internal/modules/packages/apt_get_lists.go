package packages

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
)

// What apt has done in this boot. Losing any of it only has the work done again.
const (
	aptRunDir      = host.RunDir + "/apt"
	updatedFile    = aptRunDir + "/updated"
	downloadedFile = aptRunDir + "/downloaded"
)

const (
	aptListsDir = "/var/lib/apt/lists"
	// listsFreshFor bounds the age of lists that were read while a volume was late.
	listsFreshFor = 10 * time.Minute
)

// updateOnce calls update, unless that has just succeeded with the same sources and settings.
func (a apt) updateOnce(update func() error) error {
	info, err := os.Stat(a.Path(updatedFile))
	if err == nil && time.Since(info.ModTime()).Abs() < listsFreshFor && a.ReadFile(updatedFile) == a.listsState() {
		return nil
	}
	sources := a.sourcesState()
	if err := update(); err != nil {
		return err
	}
	if a.Exists(aptListsDir) && a.sourcesState() == sources {
		a.remember(updatedFile, a.listsState())
	}
	return nil
}

func (a apt) remember(file, text string) {
	if os.MkdirAll(a.Path(aptRunDir), 0o700) == nil {
		_ = os.WriteFile(a.Path(file), []byte(text), 0o600)
	}
}

// forget has the next step, or a retry of this one, ask the mirrors again.
func (a apt) forget() { _ = os.RemoveAll(a.Path(aptRunDir)) }

func (a apt) sourcesState() string {
	return a.treeState("/etc/apt") + a.ReadFile("/var/lib/dpkg/arch")
}

func (a apt) listsState() string { return a.sourcesState() + a.treeState(aptListsDir) }

// treeState changes whenever a file under dir does.
func (a apt) treeState(dir string) string {
	var files []string
	root := os.DirFS(a.Path(dir))
	// A file that cannot be read counts as missing.
	_ = fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, _ error) error {
		if info, err := fs.Stat(root, path); err == nil && filepath.Base(path) != "lock" && !info.IsDir() {
			files = append(files, fmt.Sprint(path, info.Size(), info.ModTime().UnixNano()))
		}
		return nil
	})
	return module.Fingerprint(files)
}
