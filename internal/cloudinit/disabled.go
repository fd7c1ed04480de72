package cloudinit

import (
	"errors"
	"io/fs"
	"os"
	"strings"
)

const (
	disablingFile = "/etc/cloud/cloud-init.disabled"
	disablingWord = "cloud-init=disabled"
)

// Switch is what has turned cloud-config off, by cloud-init's boot_status_code. It is
// empty where nothing has.
type Switch string

const (
	byFile        Switch = "disabled-by-marker-file"
	byCommandLine Switch = "disabled-by-kernel-command-line"
	byEnvironment Switch = "disabled-by-environment-variable"
)

// Describe names the switch for people.
func (s Switch) Describe() string {
	switch s {
	case byFile:
		return disablingFile
	case byCommandLine:
		return "kernel parameter " + disablingWord
	default:
		return "environment variable KERNEL_CMDLINE=" + disablingWord
	}
}

// CodeDisabled is the code of a Warning.
const CodeDisabled = "cloud_config_disabled"

// Warning says what the switch does.
func (s Switch) Warning() string {
	return "cloud-config is disabled by " + s.Describe() + "; volumes are still mounted, and all under the key landfall goes on"
}

// DisabledIn returns the switch that an image has set.
func DisabledIn(image fs.FS) Switch {
	if _, err := fs.Stat(image, disablingFile[1:]); err != nil {
		return ""
	}
	return byFile
}

// DisabledBy returns the switch that is set now. Unless afresh, the first answer of a boot
// holds for all of it: user-data that makes the file as its own last word must still be
// finished after a restart of the daemon.
func DisabledBy(commandLine string, afresh bool) Switch {
	return thisMachine.disabledBy(commandLine, os.Getenv("KERNEL_CMDLINE"), afresh)
}

// Disable marks a boot in which cloud-config does not run. Without a switch, that is
// because there is nothing to provision.
func Disable(by Switch) error { return thisMachine.disable(by) }

// HasBeenAnInstance reports whether this disk has been set up before, and not cleaned since.
func HasBeenAnInstance() bool { return thisMachine.exists(instanceLink) }

func (r root) disabledBy(commandLine, environment string, afresh bool) Switch {
	switch {
	case !afresh && r.exists(enabledFile):
		return ""
	case r.exists(disablingFile):
		return byFile
	case strings.Contains(commandLine, disablingWord):
		return byCommandLine
	case strings.Contains(environment, disablingWord):
		return byEnvironment
	case !afresh:
		return Switch(r.readID(disabledFile))
	}
	return ""
}

func (r root) disable(by Switch) error {
	return errors.Join(r.write(disabledFile, []byte(by), 0o644), r.remove(enabledFile))
}

func (r root) setSwitch(off Switch) error {
	if off != "" {
		return r.disable(off)
	}
	return errors.Join(r.write(enabledFile, nil, 0o644), r.remove(disabledFile))
}
