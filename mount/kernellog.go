package mount

import (
	"strings"

	"golang.org/x/sys/unix"
)

// rejectedOption offers a driver the options one by one, and returns its words on the
// first that it refuses. Unlike the kernel's log, this works in a container.
func rejectedOption(driver string, options []string) string {
	fd, err := unix.Fsopen(driver, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	for _, option := range options {
		if name, value, hasValue := strings.Cut(option, "="); hasValue {
			err = unix.FsconfigSetString(fd, name, strings.Trim(value, `"`))
		} else {
			err = unix.FsconfigSetFlag(fd, name)
		}
		message := make([]byte, 512)
		if n, _ := unix.Read(fd, message); err != nil && n > 0 {
			return strings.TrimSpace(strings.TrimPrefix(string(message[:n]), "e "))
		}
	}
	return ""
}

// kernelLog returns the end of the kernel's log, or nothing where that may not be read.
func kernelLog() string {
	buffer := make([]byte, 32<<10)
	n, err := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, buffer)
	if err != nil {
		return ""
	}
	return string(buffer[:n])
}

// kernelReason picks what the kernel logged, between two readings, about one mount.
func kernelReason(before, after, device, driver string) string {
	const most, overlap = 3, 1024
	added := after
	if known := before[max(len(before)-overlap, 0):]; known != "" {
		if _, rest, found := strings.Cut(after, known); found {
			added = rest
		}
	}
	var messages []string
	for line := range strings.Lines(added) {
		_, message, _ := strings.Cut(strings.TrimSpace(line), ">")
		if strings.HasPrefix(message, "[") { // the time, and on some kernels the caller
			_, message, _ = strings.Cut(message, "] ")
		}
		aboutDevice := strings.Contains(message, device+")") || strings.Contains(message, device+" ")
		if (aboutDevice || strings.HasPrefix(message, driver+":")) && len(messages) < most {
			messages = append(messages, message)
		}
	}
	return strings.Join(messages, "; ")
}
