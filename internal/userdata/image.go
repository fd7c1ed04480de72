package userdata

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Image is what the machine's image says before any user-data. Later files win.
type Image struct {
	Cloud    []File // cloud-init's, in /etc/cloud
	Landfall []File // Landfall's, in /etc/landfall
	// CommandLine is the kernel's, where the image is the running machine.
	CommandLine string
	Distro      Distro
	// Users are the accounts that the image has, where a preview knows them.
	Users []string
	// Unreadable says which settings could not be read, if any.
	Unreadable string
}

// Distro is the distribution, from os-release.
type Distro struct {
	ID       string
	Like     []string
	Version  string
	Codename string
	// Kernel is the running kernel's release, where the image is the running machine.
	Kernel string
}

// Is reports whether the distribution is, or is like, one of ids.
func (d Distro) Is(ids ...string) bool {
	return slices.ContainsFunc(ids, func(id string) bool { return id == d.ID || slices.Contains(d.Like, id) })
}

// ReadImage reads the settings of the image whose root directory is root. With
// an error, it still returns all that could be read.
func ReadImage(root fs.FS) (Image, error) {
	r := imageReader{root: root}
	image := Image{CommandLine: ReadCommandLine(root), Distro: readDistro(root)}
	image.Cloud = r.file("etc/cloud/cloud.cfg")
	image.Cloud = append(image.Cloud, r.directory(dropInDirectory(image.Cloud), ".cfg")...)
	image.Landfall = append(r.file("etc/landfall/config.yaml"), r.directory("etc/landfall/config.d", ".yaml")...)
	err := errors.Join(r.errs...)
	if err != nil {
		image.Unreadable = err.Error()
	}
	return image, err
}

// dropInDirectory follows conf_d in cloud.cfg, which names another directory or none.
func dropInDirectory(main []File) string {
	if len(main) > 0 && bytes.Contains(main[0].Data, []byte("conf_d")) {
		if dir := yamltree.ParseYAML(yamltree.Document{Text: yamltree.CleanText(string(main[0].Data))}, new(yamltree.Report)).Get("conf_d"); dir.Is(yamltree.Scalar) {
			if dir.IsNull() || dir.IsFalse() {
				return ""
			}
			return path.Join("/", strings.TrimSpace(dir.Text))[1:]
		}
	}
	return "etc/cloud/cloud.cfg.d"
}

type imageReader struct {
	root fs.FS
	errs []error
}

func (r *imageReader) directory(name, suffix string) []File {
	if name == "" {
		return nil
	}
	// fs.Glob would hide a directory that cannot be read.
	entries, err := fs.ReadDir(r.root, name)
	r.note(name, err)
	var files []File
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			files = append(files, r.file(name+"/"+entry.Name())...)
		}
	}
	return files
}

// file returns the file, if there is one. As in cloud-init, a device in its
// place is none, and nor is a directory among cloud-init's own files.
func (r *imageReader) file(name string) []File {
	var data []byte
	info, err := fs.Stat(r.root, name)
	switch {
	case err != nil:
	case info.IsDir() && !strings.HasSuffix(name, ".cfg"):
		err = fmt.Errorf("/%s is a directory", name)
	case !info.Mode().IsRegular():
		return nil
	case info.Size() > MaxSize:
		err = fmt.Errorf("/%s is over %d MiB", name, MaxSize>>20)
	default:
		data, err = fs.ReadFile(r.root, name)
	}
	if r.note(name, err); err != nil {
		return nil
	}
	return []File{{Name: "/" + name, Data: data}}
}

// note keeps err unless there is nothing at name. A link that leads nowhere
// counts as something, since its target may not be mounted yet.
func (r *imageReader) note(name string, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := fs.Lstat(r.root, name); errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("cannot read the image's settings: %w", err))
	}
}

func readDistro(root fs.FS) Distro {
	data, err := fs.ReadFile(root, "etc/os-release")
	if err != nil {
		// Without either file the distribution is unknown, which is no error.
		data, _ = fs.ReadFile(root, "usr/lib/os-release")
	}
	kernel, _ := fs.ReadFile(root, "proc/sys/kernel/osrelease")
	distro := Distro{Kernel: strings.TrimSpace(string(kernel))}
	for line := range strings.Lines(string(data)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		value = strings.Trim(value, `"'`)
		switch name {
		case "ID":
			distro.ID = value
		case "ID_LIKE":
			distro.Like = strings.Fields(value)
		case "VERSION_ID":
			distro.Version = value
		case "VERSION_CODENAME":
			distro.Codename = value
		}
	}
	return distro
}

// InContainer reports whether root is that of a running container.
func InContainer(root fs.FS) bool {
	_, err := fs.Stat(root, "run/systemd/container")
	return err == nil
}

// ReadCommandLine returns the kernel's command line, or in a container that of its
// first process. A root that is not running has none.
func ReadCommandLine(root fs.FS) string {
	name := "proc/cmdline"
	if InContainer(root) {
		name = "proc/1/cmdline"
	}
	data, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(strings.ReplaceAll(string(data), "\x00", " "))
}
