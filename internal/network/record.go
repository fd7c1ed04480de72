package network

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/status"
)

const recordVersion = 1

// record says what the rendered files were written for.
type record struct {
	Version int `json:"version"`
	// Instance is empty while the machine's identity is unknown.
	Instance string `json:"instance_id"`
	Service  string `json:"service"`
	Fallback bool   `json:"fallback"`
	NICs     []pin  `json:"nics"`
	// Present holds the MAC address of each NIC that the machine then had.
	Present []string `json:"present,omitempty"`
	// Faulty is the digest of a description of which an option was left out.
	Faulty string `json:"faulty,omitempty"`
	// Warnings are about the description, and hold for as long as the files do.
	Warnings []status.Warning `json:"warnings,omitempty"`
}

func recordPath(stateDir string) string { return filepath.Join(stateDir, "network.json") }

// load returns nil if there is no usable record. Unless m.newer is then set, the files are written again.
func (m *Manager) load() *record {
	r, err := durable.Load[record](recordPath(m.StateDir), recordVersion)
	if errors.Is(err, durable.ErrNewer) {
		m.newer = err
	}
	if err != nil {
		return nil
	}
	return &r
}

func (r *record) save(stateDir string) error {
	r.Version = recordVersion
	// Apply warns of a newer one.
	if err := durable.Save(recordPath(stateDir), recordVersion, r, 0o600); !errors.Is(err, durable.ErrNewer) {
		return err
	}
	return nil
}

// fits reports whether the files can give this machine a network.
func (r *record) fits(links []link) bool {
	return r != nil && (len(r.NICs) == 0 || slices.ContainsFunc(r.NICs, func(p pin) bool { return p.link(links) != nil }))
}

func (p pin) link(links []link) *link {
	if n := slices.IndexFunc(links, func(l link) bool { return l.mac == p.MAC }); n >= 0 {
		return &links[n]
	}
	return nil
}

// renames returns what gives each NIC the name that the files call it by.
func (r *record) renames(links []link) map[string]string {
	renames := map[string]string{}
	for _, p := range r.NICs {
		if l := p.link(links); l != nil && p.Name != "" && l.name != p.Name {
			renames[l.name] = p.Name
		}
	}
	return renames
}

// adopt returns a record for the files that cloud-init wrote, if they name one of
// this machine's NICs or were written for this instance. Someone may have edited them.
func adopt(root, instance string, links []link) *record {
	id, err := os.ReadFile(root + "/var/lib/cloud/data/instance-id")
	files := append(readFiles(root), cloudInitsIfcfgFiles(root)...)
	if err != nil || len(files) == 0 {
		return nil
	}
	r := &record{Instance: strings.TrimSpace(string(id))}
	for _, f := range files {
		if strings.HasPrefix(f.text, header) {
			return nil
		}
		for _, l := range links {
			if strings.Contains(strings.ToLower(f.text), l.mac) {
				r.NICs = appendNew(r.NICs, pin{MAC: l.mac})
			}
		}
	}
	if len(r.NICs) == 0 && r.Instance != instance {
		return nil
	}
	return r
}

// cloudInitsIfcfgFiles returns what its sysconfig renderer wrote, which NetworkManager reads on RHEL 8 and 9.
func cloudInitsIfcfgFiles(root string) []file {
	return slices.DeleteFunc(readMatching(root, "/etc/sysconfig/network-scripts/ifcfg-*"), func(f file) bool {
		return !strings.Contains(f.text, "# Created by cloud-init")
	})
}

// writeFiles makes files the only rendered ones under root.
func writeFiles(ctx context.Context, root string, files []file) error {
	return replaceAll(ctx, root, glob(root, RenderedFiles()...), files)
}

// replaceAll writes files, and removes those of the stale paths that are not among them.
func replaceAll(ctx context.Context, root string, stale []string, files []file) error {
	for _, f := range files {
		stale = slices.DeleteFunc(stale, func(path string) bool { return path == root+f.path })
		if f.current(root) {
			continue
		}
		if err := f.write(ctx, root); err != nil {
			return err
		}
	}
	var errs []error
	for _, path := range stale {
		errs = append(errs, os.Remove(path))
	}
	return errors.Join(errs...)
}

// readFiles returns the rendered files under root.
func readFiles(root string) []file { return readMatching(root, RenderedFiles()...) }

func readMatching(root string, patterns ...string) []file {
	var files []file
	for _, path := range glob(root, patterns...) {
		text, err := os.ReadFile(path)
		if info, statErr := os.Stat(path); err == nil && statErr == nil {
			files = append(files, file{path: strings.TrimPrefix(path, root), mode: info.Mode().Perm(), text: string(text)})
		}
	}
	return files
}

func (f file) write(ctx context.Context, root string) error {
	if err := durable.WriteFile(root+f.path, []byte(f.text), f.mode); err != nil {
		return err
	}
	return host.RestoreLabels(ctx, filepath.Dir(root+f.path), root+f.path)
}

func (f file) current(root string) bool {
	text, err := os.ReadFile(root + f.path)
	return err == nil && string(text) == f.text
}

// filesCurrent reports whether writeFiles would change nothing.
func filesCurrent(root string, files []file) bool {
	return len(glob(root, RenderedFiles()...)) == len(files) && !slices.ContainsFunc(files, func(f file) bool { return !f.current(root) })
}
