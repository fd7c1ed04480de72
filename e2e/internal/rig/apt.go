package rig

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// A Package is a Debian package made up for a test.
type Package struct {
	Name string
	// Version is 1.0 unless given.
	Version string
	// Files maps absolute paths to contents, as Spec.Files does. Maintainer scripts
	// go under /DEBIAN.
	Files map[string]string
}

type aptRepository struct {
	dir, url, index string
}

// Publish adds packages to the rig's apt repository, and returns its URL. It is
// the only source of machines that are made afterwards; earlier ones have none.
func (r *Rig) Publish(packages ...Package) string {
	r.t.Helper()
	if r.apt == nil {
		dir := r.t.TempDir()
		r.apt = &aptRepository{dir: dir, url: r.Serve(Host+":0", http.FileServer(http.Dir(dir)))}
	}
	for _, p := range packages {
		version := cmp.Or(p.Version, "1.0")
		control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: tests <tests@%s>\nDescription: made for a test\n",
			p.Name, version, Domain)
		tree := r.t.TempDir()
		r.writeTree(tree, p.Files)
		r.writeTree(tree, map[string]string{"/DEBIAN/control": control})
		name := fmt.Sprintf("%s_%s_all.deb", p.Name, version)
		r.Must("dpkg-deb", "--build", "-Znone", tree, filepath.Join(r.apt.dir, name))
		deb, err := os.ReadFile(filepath.Join(r.apt.dir, name))
		r.check(err)
		r.apt.index += fmt.Sprintf("%sFilename: %s\nSize: %d\nSHA256: %x\n\n", control, name, len(deb), sha256.Sum256(deb))
	}
	r.writeTree(r.apt.dir, map[string]string{"Packages": r.apt.index})
	return r.apt.url
}

func (r *Rig) aptSources() string {
	if r.apt == nil {
		return ""
	}
	return "deb [trusted=yes] " + r.apt.url + " ./\n"
}

// writeTree writes files under a directory of the host's.
func (r *Rig) writeTree(dir string, files map[string]string) {
	r.t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		r.check(os.MkdirAll(filepath.Dir(path), 0o755))
		r.check(os.WriteFile(path, []byte(content), modeFor(content)))
	}
}

func modeFor(content string) fs.FileMode {
	if strings.HasPrefix(content, "#!") {
		return 0o755
	}
	return 0o644
}
