package uplink

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

// openTerminal returns the two ends of a new pseudo-terminal. The master takes
// deadlines, which the libraries for this give up by making it blocking.
func openTerminal() (master, slave *os.File, err error) {
	master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot open a terminal: %w", err)
	}
	var number uint32
	err = control(master, func(fd int) (err error) {
		if number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN); err != nil {
			return err
		}
		return unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	})
	var fd int
	name := "/dev/pts/" + strconv.Itoa(int(number))
	if err == nil {
		// Not os.OpenFile, which would hand the shell a terminal that does not block.
		fd, err = unix.Open(name, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("cannot open a terminal: %w", err), master.Close())
	}
	return master, os.NewFile(uintptr(fd), name), nil
}

func setWindow(master *os.File, window tunnel.Window) error {
	return control(master, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: window.Rows, Col: window.Columns})
	})
}

func foregroundGroup(master *os.File) (group int, err error) {
	err = control(master, func(fd int) error {
		id, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
		group = int(id)
		return err
	})
	return group, err
}

// control lends a file's descriptor, and unlike File.Fd leaves it non-blocking.
func control(file syscall.Conn, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	if err := raw.Control(func(fd uintptr) { failure = use(int(fd)) }); err != nil {
		return err
	}
	return failure
}
