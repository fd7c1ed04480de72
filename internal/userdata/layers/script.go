package layers

import (
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Script is a part of user-data or vendor-data that is a program.
type Script struct {
	// Name is a safe file name, unique among the user's or the vendor's scripts.
	Name    string
	Content string
	// Per is empty for an ordinary script, and "boot", "instance" or "once"
	// for a part of type text/x-shellscript-per-*.
	Per    string
	Vendor bool
}

const maxScriptName = 100

func (r *reader) addScript(p part, per string) {
	script := newScript(p, r.Scripts)
	script.Per = per
	if !strings.HasPrefix(script.Content, "#!") {
		r.Warnf(p.Start(), yamltree.CodeHeader, "the script has no #! line; start it with one, such as #!/bin/sh")
	}
	if first, _, _ := strings.Cut(script.Content, "\n"); strings.Contains(first, "\r") {
		r.Errorf(p.Start(), yamltree.CodeEncoding, "the script's first line has a stray carriage return; save the file with LF or CRLF line ends")
	}
	r.Scripts = append(r.Scripts, script)
}

func newScript(p part, others []Script) Script {
	return Script{Name: scriptName(p.filename, others), Content: strings.TrimLeft(p.Text, " \t\r\n"), Vendor: p.Origin == yamltree.FromVendor}
}

// scriptName makes a file name safe as cloud-init does, and unique as it does not.
func scriptName(filename string, others []Script) string {
	base := strings.Map(func(r rune) rune {
		switch {
		case r == '/':
			return '_'
		case yamltree.IsAlphanumeric(r), strings.ContainsRune("_-.()", r):
			return r
		}
		return -1
	}, filename)
	if base = base[:min(len(base), maxScriptName)]; strings.Trim(base, ".") == "" {
		base = "part"
	}
	taken := map[string]bool{"runcmd": true}
	for _, other := range others {
		taken[other.Name] = true
	}
	name := base
	for i := 2; taken[name]; i++ {
		name = fmt.Sprintf("%s-%d", base, i)
	}
	return name
}

// AppendScripts keeps the names of two vendors' scripts apart.
func AppendScripts(all, more []Script) []Script {
	for _, script := range more {
		if script.Vendor {
			script.Name = scriptName(script.Name, all)
		}
		all = append(all, script)
	}
	return all
}
