package packages

import (
	"context"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// DownloadStep is the step of Download.
const DownloadStep = "cloud-config/package_download"

// Download fetches what Packages will need, while the boot waits for other things.
// It never fails: Packages does whatever it has left undone.
var Download = module.Module{Name: Packages.Name, Plan: planDownload}

func planDownload(p *module.Planner) []module.Job {
	native, _ := splitSnaps(p.Packages)
	canDownload := p.Family() == module.Debian && p.Env.Has(aptHelper) || p.Family() == module.RedHat && p.Env.Has(dnfConf)
	if !canDownload || !p.PackageUpdate && !p.PackageUpgrade && len(native) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		manager, err := chooseManager(p, m)
		if err == nil {
			err = manager.downloadAhead(ctx, p.PackageUpgrade, native)
		}
		if err != nil && ctx.Err() == nil {
			m.Logf("left to the installation: %v", err)
		}
		return ctx.Err()
	}
	return []module.Job{{Name: DownloadStep, Summary: "download the packages ahead of their installation", Slow: true, Run: run}}
}

// awaitsVolume reports whether any of the directories is on a volume that is not
// mounted, or holds one.
func awaitsVolume(m *module.Machine, dirs ...string) bool {
	for _, dir := range dirs {
		paths := []string{filepath.Clean(dir)}
		if target, err := filepath.EvalSymlinks(m.Path(dir)); err == nil {
			paths = append(paths, filepath.Join("/", strings.TrimPrefix(target, m.Root)))
		}
		for _, volume := range m.Env.Volumes {
			overlaps := func(path string) bool { return module.IsUnder(path, volume.Path) || module.IsUnder(volume.Path, path) }
			if slices.ContainsFunc(paths, overlaps) && !m.Env.Mounted(volume.Name) {
				return true
			}
		}
	}
	return false
}

// SourcesAreOnlyFiles reports whether Apt, AptPipelining and YumRepos install nothing,
// and write to no volume.
func SourcesAreOnlyFiles(p *module.Planner) bool {
	for _, volume := range p.Env.Volumes {
		if slices.Contains([]string{"/usr", "/var"}, volume.Path) || module.IsUnder(volume.Path, "/etc") || module.IsUnder(volume.Path, "/var/cache") {
			return false
		}
	}
	if p.Apt == nil {
		return true
	}
	shortcut, err := regexp.Compile(p.Apt.AddAptRepoMatch)
	return err == nil &&
		!slices.ContainsFunc(slices.Concat(p.Apt.Primary, p.Apt.Security), func(mirror userdata.AptMirror) bool { return needsGPG(mirror.AptKey) }) &&
		!slices.ContainsFunc(p.Apt.Sources, func(source userdata.AptSource) bool {
			// A template may hide a shortcut.
			isEntry := strings.HasPrefix(source.Source, "deb") && !shortcut.MatchString(source.Source) || isDeb822(source.Source)
			return needsGPG(source.AptKey) || source.Source != "" && !isEntry || p.Env.VolumeOf(source.Filename).Name != ""
		})
}

func needsGPG(key userdata.AptKey) bool { return key.Key == "" && key.KeyID != "" }

// ServicesMayInstall reports whether the image's maker or the user has added something to
// the boot that may call the package manager, and count on being alone until multi-user.target.
// A distribution's own services cannot, since cloud-init refreshes the lists beside them.
func ServicesMayInstall(p *module.Planner) bool {
	if p.Env.Root == nil || p.Env.Has("/etc/rc.local") || len(p.BootCmd)+len(p.Boothooks) > 0 {
		return true
	}
	for _, dir := range []string{"etc/systemd/system", "usr/local/lib/systemd/system"} {
		entries, _ := fs.ReadDir(p.Env.Root, dir)
		if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
			return entry.Type().IsRegular() && strings.HasSuffix(entry.Name(), ".service")
		}) {
			return true
		}
	}
	return slices.ContainsFunc(p.WriteFiles, func(file userdata.WriteFile) bool {
		return !file.Defer && (strings.Contains(file.Path, "/systemd/system/") || strings.HasSuffix(file.Path, "/rc.local"))
	})
}
