package modules

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata"
)

const defaultOutput = "/var/log/cloud-init-output.log"

// outputFile returns the file that the output key names for a module's
// commands. It is empty where their output is to be dropped.
func outputFile(output userdata.Output, of module) string {
	stage := output.Final
	switch {
	case of.stage < StageFinal:
		stage = output.Init
	case slices.Contains([]string{"snap", "ssh_import_id", "apt_configure", "locale", "ntp"}, of.name):
		stage = output.Config
	}
	redirect := cmp.Or(stage, output.All)
	target := strings.TrimSpace(cmp.Or(redirect.Stdout, redirect.Stderr))
	file := strings.TrimLeft(target, "> ")
	if command, ok := strings.CutPrefix(target, "|"); ok {
		file = teeTarget(command)
	}
	switch file = strings.Trim(file, `"'`); {
	case file == os.DevNull:
		return ""
	case filepath.IsAbs(file):
		return file
	}
	return defaultOutput
}

func teeTarget(command string) string {
	words := strings.Fields(command)
	if len(words) == 0 || filepath.Base(words[0]) != "tee" {
		return ""
	}
	for _, word := range words[1:] {
		if !strings.HasPrefix(word, "-") {
			return word
		}
	}
	return ""
}

// appendOutput adds text to the output file, and reports whether there is one
// that can be written. The step's own log has the output either way.
func (m *machine) appendOutput(text string) bool {
	if m.output == "" {
		return false
	}
	err := os.MkdirAll(filepath.Dir(m.path(m.output)), 0o755)
	if err == nil {
		err = writeInPlace(m.path(m.output), text, os.O_CREATE|os.O_APPEND, 0o640)
	}
	if err != nil {
		m.warnf("output_unwritable", "output is not copied to its file: %v", err)
		m.output = ""
	}
	return err == nil
}
