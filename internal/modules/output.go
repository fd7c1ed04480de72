package modules

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const defaultOutput = "/var/log/cloud-init-output.log"

// outputFile returns the file that the output key names for a module's
// commands. It is empty where their output is to be dropped.
func outputFile(output userdata.Output, s stretch, of module.Module) string {
	stage := output.Final
	switch {
	case s.Milestone == Guard || s.Milestone == Volumes:
		stage = output.Init
	case of.List == module.ConfigList:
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
