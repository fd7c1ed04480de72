package mount

import (
	"errors"
	"fmt"
)

// Code says what went wrong, for programs. The values are stable.
type Code string

// The codes. More may be added.
const (
	NotFound       Code = "device_missing"
	Ambiguous      Code = "device_ambiguous"
	Busy           Code = "device_busy"
	NoFilesystem   Code = "no_filesystem"
	UnknownContent Code = "content_unknown"
	Protected      Code = "overwrite_refused"
	FormatFailed   Code = "format_failed"
	CheckFailed    Code = "fsck_failed"
	MountFailed    Code = "mount_failed"
	Vanished       Code = "volume_vanished"
	NotMounted     Code = "volume_unmounted"
	ReadOnly       Code = "volume_read_only"
	KeyRejected    Code = "key_rejected"
	NotEncrypted   Code = "not_encrypted"
	BadSet         Code = "devices_mismatch"
	OpenFailed     Code = "open_failed"
)

// Error is a failure that a caller may want to tell from others. Its message
// names the cause and the cure.
type Error struct {
	Code    Code
	Message string
	// Program or Driver is set if the cause is that it is not installed.
	Program, Driver string
	// Random is set on UnknownContent that may be a new encrypted cloud disk.
	Random bool
}

func (e *Error) Error() string { return e.Message }

// notInstalled is the name of a program that is missing.
type notInstalled string

func (name notInstalled) Error() string {
	return string(name) + " is not installed; add it to the image, or to packages"
}

func failure(code Code, format string, args ...any) *Error {
	e := &Error{Code: code, Message: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		if name, missing := arg.(notInstalled); missing {
			e.Program = string(name)
		}
	}
	return e
}

func hasCode(err error, code Code) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Code == code
}
