package userdata

import (
	"fmt"
	"strings"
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
	script := newScript(p, r.scripts)
	script.Per = per
	if !strings.HasPrefix(script.Content, "#!") {
		r.warnf(p.start(), codeHeader, "the script has no #! line; start it with one, such as #!/bin/sh")
	}
	if first, _, _ := strings.Cut(script.Content, "\n"); strings.Contains(first, "\r") {
		r.errorf(p.start(), codeEncoding, "the script's first line has a stray carriage return; save the file with LF or CRLF line ends")
	}
	r.scripts = append(r.scripts, script)
}

func newScript(p part, others []Script) Script {
	return Script{Name: scriptName(p.filename, others), Content: strings.TrimLeft(p.text, " \t\r\n"), Vendor: p.origin == fromVendor}
}

// scriptName makes a file name safe as cloud-init does, and unique as it does not.
func scriptName(filename string, others []Script) string {
	base := strings.Map(func(r rune) rune {
		switch {
		case r == '/':
			return '_'
		case isAlphanumeric(r), strings.ContainsRune("_-.()", r):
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

// appendScripts keeps the names of two vendors' scripts apart.
func appendScripts(all, more []Script) []Script {
	for _, script := range more {
		if script.Vendor {
			script.Name = scriptName(script.Name, all)
		}
		all = append(all, script)
	}
	return all
}
