package volumes

import (
	"errors"

	"github.com/landfall-agent/landfall/mount"
)

// Codes of volumes and of warnings, beside those of package mount.
const (
	codeParent       = "parent_volume_missing"
	codeOwnerMissing = "owner_missing"
	codeOwnerBusy    = "owner_busy"
	codeKeyMissing   = "key_missing"
	codeUnresponsive = "volume_unresponsive"

	codeOptional     = "volume_not_mounted"
	codeKept         = "content_kept"
	codeDropped      = "option_dropped"
	codeHidden       = "files_hidden"
	codeReplaced     = "volume_replaced"
	codeOwner        = "owner_mismatch"
	codeOwnerChanged = "owner_changed"
	codeFull         = "volume_nearly_full"
	codeHome         = "home_setup_failed"
	codeUnguarded    = "mount_point_unguarded"
	codeGuardKept    = "guard_kept"
	codeRemoved      = "volume_removed"
	codeGrow         = "grow_failed"
	codeState        = "volume_state_damaged"
	codeStateNewer   = "volume_state_newer"
	codeSkipped      = "disk_setup_skipped"
	codeNotWritten   = "volume_file_not_written"
)

func codeOf(err error) mount.Code {
	if failure, ok := errors.AsType[*mount.Error](err); ok {
		return failure.Code
	}
	if err != nil {
		return mount.MountFailed
	}
	return ""
}
