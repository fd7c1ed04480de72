package network

import (
	"fmt"
	"io/fs"
	"strings"
)

const header = `# Landfall wrote this file from the platform's description of the network, and
# writes it again for a new instance. To stop that, put network: {config: disabled}
# in /etc/landfall/config.yaml.
`

// file is a file for a network service.
type file struct {
	path string
	mode fs.FileMode
	text string
}

// RenderedFiles returns patterns, for filepath.Glob, that match every file that this
// package writes for a network service. The names are cloud-init's, because users'
// scripts edit these files.
func RenderedFiles() []string {
	return []string{netplanFile, networkdPrefix + "*", keyfilePrefix + "*.nmconnection", ifupdownFile, ifupdownFile + ".cfg"}
}

// ini builds a file of sections and keys.
type ini struct {
	strings.Builder
	pending string
}

// section starts a section, which is left out if it gets no key.
func (w *ini) section(name string) { w.pending = name }

// set writes a key, unless its value is "", 0 or false.
func (w *ini) set(key string, value any) {
	if value == "" || value == 0 || value == false {
		return
	}
	if w.pending != "" {
		fmt.Fprintf(w, "\n[%s]\n", w.pending)
		w.pending = ""
	}
	fmt.Fprintf(w, "%s=%v\n", key, value)
}

func (w *ini) file(path string, mode fs.FileMode) file {
	return file{path: path, mode: mode, text: header + w.String()}
}

// optional prints an address or prefix, and the zero value as "".
func optional[T interface {
	IsValid() bool
	String() string
}](value T) string {
	if !value.IsValid() {
		return ""
	}
	return value.String()
}

// linkFiles has udev give each NIC its name, also when it is plugged in later.
func linkFiles(c *Config) []file {
	var files []file
	for _, i := range c.Interfaces {
		if i.Match.MAC == "" {
			continue
		}
		var w ini
		w.section("Match")
		w.set("MACAddress", i.Match.MAC)
		w.set("Driver", i.driver) // a VLAN or bond shares the address
		w.section("Link")
		w.set("Name", i.Name)
		if i.WakeOnLAN {
			w.set("WakeOnLan", "magic")
		}
		files = append(files, w.file(networkdPrefix+i.Name+".link", 0o644))
	}
	return files
}
