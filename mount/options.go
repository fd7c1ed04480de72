package mount

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// kernelOptions is fstab's list of options, sorted for mount(2).
type kernelOptions struct {
	flags uintptr
	// data is for the filesystem's driver.
	data []string
	// dropped are ownership options, on a filesystem that keeps its own owners.
	dropped []string
}

func parseOptions(options []string, fsType string) kernelOptions {
	var parsed kernelOptions
	hasOwners := !slices.Contains([]string{"vfat", "exfat", "ntfs", "iso9660", "udf"}, fsType)
	for _, option := range options {
		name, _, _ := strings.Cut(option, "=")
		set, unset, isFlag := flagsOf(option)
		switch {
		case isFlag:
			parsed.flags = parsed.flags&^unset | set
		case isForUserSpace(name):
		case hasOwners && (name == "uid" || name == "gid"):
			parsed.dropped = append(parsed.dropped, option)
		default:
			parsed.data = append(parsed.data, option)
		}
	}
	return parsed
}

func flagsOf(option string) (set, unset uintptr, isFlag bool) {
	switch option {
	case "user", "users":
		return unix.MS_NOEXEC | unix.MS_NOSUID | unix.MS_NODEV, 0, true
	case "owner", "group":
		return unix.MS_NOSUID | unix.MS_NODEV, 0, true
	}
	for _, flag := range []struct {
		on, off string
		bit     uintptr
	}{
		{"ro", "rw", unix.MS_RDONLY},
		{"nosuid", "suid", unix.MS_NOSUID},
		{"nodev", "dev", unix.MS_NODEV},
		{"noexec", "exec", unix.MS_NOEXEC},
		{"sync", "async", unix.MS_SYNCHRONOUS},
		{"dirsync", "nodirsync", unix.MS_DIRSYNC},
		{"noatime", "atime", unix.MS_NOATIME},
		{"nodiratime", "diratime", unix.MS_NODIRATIME},
		{"relatime", "norelatime", unix.MS_RELATIME},
		{"strictatime", "nostrictatime", unix.MS_STRICTATIME},
		{"lazytime", "nolazytime", unix.MS_LAZYTIME},
		{"iversion", "noiversion", unix.MS_I_VERSION},
		{"nosymfollow", "symfollow", unix.MS_NOSYMFOLLOW},
		{"silent", "loud", unix.MS_SILENT},
	} {
		switch option {
		case flag.on:
			return flag.bit, 0, true
		case flag.off:
			return 0, flag.bit, true
		}
	}
	return 0, 0, false
}

// isForUserSpace reports whether an option is addressed to mount(8) or to init.
func isForUserSpace(name string) bool {
	return strings.HasPrefix(strings.ToLower(name), "x-") ||
		slices.Contains([]string{"", "defaults", "auto", "noauto", "nofail", "nobootwait", "_netdev", "nouser", "comment"}, name)
}
