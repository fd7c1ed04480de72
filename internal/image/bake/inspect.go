package bake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// disposable is where a file that holds a secret can simply go.
var disposable = []string{"/var/log", "/var/cache", "/var/lib/apt/lists", "/var/lib/cloud", "/var/tmp", "/tmp", "/root/.cache", "/root/.npm/_logs"}

func isUnderAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return module.IsUnder(path, dir) })
}

// inspect goes through what the bake has changed. It removes what no clone may have or
// needs, and says what else its user must know.
func (o Options) inspect(ctx context.Context, config *userdata.Config, began time.Time) error {
	changes, err := changesSince(began)
	if err != nil {
		return err
	}
	for _, key := range packageKeys {
		if found, err := key.remove(changes); err != nil {
			return err
		} else if found {
			o.say("removed the %s identity that a package made; each machine makes its own", key.name)
		}
	}
	secrets := append(modules.Secrets(config, proxies()...), modules.Secret{Text: "-of-the-bake", What: "a value that a template takes from the instance"})
	var kept []change
	var leaks []error
	for _, c := range changes {
		// Sealing removes the agent's own files.
		if c.IsDir() || !exists(c.path) || module.IsUnder(c.path, host.StateDir) && !module.IsUnder(c.path, host.StateDir+"/image") {
			continue
		}
		secret, found, err := findSecret(c, began, secrets)
		switch {
		case err != nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case found && isUnderAny(c.path, disposable):
			err = shred(c.path)
		case found:
			leaks = append(leaks, fmt.Errorf("%s holds %s, which must not be in an image; have the step remove it, or leave the step to the boot", c.path, secret.What))
		case filepath.Dir(c.path) == "/var/cache/apt/archives" && filepath.Ext(c.path) == ".deb":
			err = os.Remove(c.path)
		default:
			kept = append(kept, c)
		}
		if err != nil {
			return err
		}
	}
	if len(leaks) > 0 {
		return errors.Join(leaks[:min(len(leaks), 10)]...)
	}
	for _, warning := range slices.Concat(hidden(kept, volumes.Plan(config), unmounted()), surprises(kept, began)) {
		o.say("warning: %s", warning)
	}
	return nil
}

// findSecret reads only what was written during the bake: a file that was unpacked from a
// package or an archive has an older time, and knew of no secret.
func findSecret(c change, began time.Time, secrets []modules.Secret) (modules.Secret, bool, error) {
	target, _ := os.Readlink(c.path) // most are no links
	find := func(text []byte) int {
		return slices.IndexFunc(secrets, func(secret modules.Secret) bool { return bytes.Contains(text, []byte(secret.Text)) })
	}
	if i := find([]byte(c.path + "\n" + target)); i >= 0 {
		return secrets[i], true, nil
	} else if !c.Mode().IsRegular() || c.ModTime().Before(began) {
		return modules.Secret{}, false, nil
	}
	file, err := os.Open(c.path)
	if errors.Is(err, os.ErrNotExist) { // a builder's services go on working
		return modules.Secret{}, false, nil
	} else if err != nil {
		return modules.Secret{}, false, err
	}
	defer file.Close()
	// The pieces overlap by more than any secret's length.
	const piece, overlap = 4 << 20, modules.LongestSecret
	buffer := make([]byte, min(c.Size(), piece+overlap))
	for offset := int64(0); offset < c.Size(); offset += piece {
		n, err := file.ReadAt(buffer, offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return modules.Secret{}, false, err
		}
		if i := find(buffer[:n]); i >= 0 {
			return secrets[i], true, nil
		}
	}
	return modules.Secret{}, false, nil
}

// hidden describes the files that a boot would mount something over.
func hidden(changes []change, all []volumes.Volume, mountPoints []string) (warnings []string) {
	describe := func(what, dir string) {
		under := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return !module.IsUnder(c.path, dir) })
		if len(under) == 0 {
			return
		}
		// A home's dot files come from useradd, and say least.
		example := under[max(0, slices.IndexFunc(under, func(c change) bool { return !exists("/etc/skel/" + c.Name()) }))]
		warnings = append(warnings, fmt.Sprintf("%s will hide %s that the bake wrote under %s, such as %s; write elsewhere, or leave that work to the boot",
			what, module.Counted(len(under), "file", "files"), dir, example.path))
	}
	for _, volume := range all {
		describe("volume "+volume.Name, volume.Path)
	}
	for _, dir := range mountPoints {
		describe("a filesystem in /etc/fstab", dir)
	}
	return warnings
}

// unmounted returns the mount points in the image's fstab that the bake does not have.
func unmounted() (dirs []string) {
	fstab, _ := os.ReadFile("/etc/fstab") // there may be none
	for line := range strings.Lines(string(fstab)) {
		if fields := strings.Fields(line); len(fields) > 2 && !strings.HasPrefix(line, "#") {
			if mounted, err := mountinfo.Mounted(fields[1]); err == nil && !mounted {
				dirs = append(dirs, fields[1])
			}
		}
	}
	return dirs
}

// surprises warns of private keys whose maker is unknown, and of a kernel or a unit that would not be started.
func surprises(changes []change, began time.Time) (warnings []string) {
	key := regexp.MustCompile(`(?m)^-----BEGIN [A-Z ]*PRIVATE KEY-----$`)
	_, contained := Contained()
	for _, c := range changes {
		if contained && strings.HasPrefix(c.path, "/boot/vmlinuz-") {
			warnings = append(warnings, c.path+" is new, and the boot loader's menu may lack it; install kernels on a running builder, or at the boot")
		}
		if enables, _ := filepath.Match("/etc/systemd/system/*.wants/*", c.path); enables {
			if _, err := os.Stat(c.path); err != nil {
				warnings = append(warnings, c.Name()+" is enabled, but its file is not in the image, so a first boot will not start it; start it in a step without per: image")
			}
		}
		if !c.Mode().IsRegular() || c.Size() > 64<<10 || c.ModTime().Before(began) {
			continue
		}
		if text, _ := os.ReadFile(c.path); key.Match(text) {
			warnings = append(warnings, c.path+" holds a private key, which every machine of the image will share")
		}
	}
	return warnings
}
