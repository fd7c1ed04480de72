// Command init is the rig's helper inside a VM. As the initramfs's PID 1 it mounts the
// root disk and hands over to systemd; as a service it runs the rig's commands.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig/guest"
	"golang.org/x/sys/unix"
)

func main() {
	if os.Getpid() == 1 {
		log.Fatal(switchRoot())
	}
	log.Fatal(serve())
}

func switchRoot() error {
	driver, err := os.Open("/virtio_blk.ko")
	if err != nil {
		return err
	}
	if err := unix.FinitModule(int(driver.Fd()), "", 0); err != nil {
		return fmt.Errorf("cannot load virtio_blk: %w", err)
	}
	err = errors.Join(
		os.MkdirAll("/dev", 0o755),
		os.MkdirAll("/root", 0o755),
		unix.Mount("devtmpfs", "/dev", "devtmpfs", 0, ""),
		// Read-only, as a distribution's initramfs leaves it.
		unix.Mount("/dev/vda1", "/root", "ext4", unix.MS_RDONLY, ""),
		unix.Mount("/dev", "/root/dev", "", unix.MS_MOVE, ""),
		unix.Chdir("/root"),
		unix.Mount(".", "/", "", unix.MS_MOVE, ""),
		unix.Chroot("."))
	if err != nil {
		return fmt.Errorf("cannot switch to the root disk: %w", err)
	}
	return syscall.Exec("/sbin/init", []string{"/sbin/init"}, os.Environ())
}

func serve() error {
	ports, _ := filepath.Glob("/dev/vport*p1")
	if len(ports) == 0 {
		return errors.New("no virtio serial port")
	}
	port, err := os.OpenFile(ports[0], os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var writing sync.Mutex
	send := func(reply guest.Reply) {
		writing.Lock()
		defer writing.Unlock()
		// The newline ends whatever half of a message the last boot left.
		_, _ = io.WriteString(port, "\n")
		_ = json.NewEncoder(port).Encode(reply) // nobody to tell
	}
	send(guest.Reply{})
	var running sync.WaitGroup
	defer running.Wait()
	for requests := json.NewDecoder(port); ; {
		var request guest.Request
		if err := requests.Decode(&request); err != nil {
			return err
		}
		running.Go(func() { send(run(request)) })
	}
}

func run(request guest.Request) guest.Reply {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command("/bin/sh", "-c", request.Script)
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "USER=root", "LANG=C.UTF-8"}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(request.Input), &stdout, &stderr
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); cmd.ProcessState == nil {
		stderr.WriteString(err.Error())
	}
	return guest.Reply{ID: request.ID, Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), Code: cmd.ProcessState.ExitCode()}
}
