package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/durable"
)

const (
	notifySocket = scratchDir + "/notify"
	// exitRebooted is how systemd-nspawn says that the container asked for a reboot.
	exitRebooted = 133
)

// A boot is one run of systemd-nspawn.
type boot struct {
	nspawn  *exec.Cmd
	init    *os.Process // the container's PID 1
	group   cgroup
	network *Network // nil when the host's is shared
	exited  chan struct{}
}

// startBoot returns once the container's PID 1 exists.
func (c *Container) startBoot(ctx context.Context) (_ *boot, err error) {
	b := &boot{exited: make(chan struct{})}
	if b.group, err = c.group.child("boot"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, b.release())
		}
	}()
	args, err := c.nspawnArguments(b)
	if err != nil {
		return nil, err
	}
	notices, err := c.listenToNspawn()
	if err != nil {
		return nil, err
	}

	b.nspawn = exec.Command("systemd-nspawn", args...)
	b.nspawn.Env = []string{searchPath, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1", "NOTIFY_SOCKET=" + notifySocket}
	b.nspawn.Env = append(b.nspawn.Env, c.options.Env...)
	b.nspawn.Stdout, b.nspawn.Stderr = c.options.Console, c.options.Console
	b.nspawn.SysProcAttr = b.group.member()
	if err := c.root.startIn(b.network, b.nspawn); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start systemd-nspawn: %w", err), notices.Close())
	}
	leader := make(chan int, 1)
	go func() {
		defer close(b.exited)
		var reading sync.WaitGroup
		reading.Go(func() { readNotices(notices, leader) })
		_ = b.nspawn.Wait() // read later from ProcessState
		// An empty message follows any that are still queued, and ends the reading.
		if _, err := notices.WriteTo(nil, notices.LocalAddr()); err != nil {
			_ = notices.Close()
		}
		reading.Wait()
		_ = notices.Close()
	}()
	select {
	case pid, started := <-leader:
		if !started {
			return nil, errors.New("systemd-nspawn did not start the container")
		}
		b.init, err = os.FindProcess(pid)
		return b, err
	case <-ctx.Done():
		_ = b.nspawn.Process.Signal(unix.SIGTERM)
		return nil, ctx.Err()
	}
}

// startIn starts cmd in the root's mount namespace, and in a network namespace unless
// that is nil. systemd-nspawn mounts /sys before it joins one, which would show the
// container the host's links.
func (r *Root) startIn(network *Network, cmd *exec.Cmd) error {
	if network == nil {
		return r.thread.start(cmd, unix.SIGTERM)
	}
	hosts, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return err
	}
	defer hosts.Close()
	enter := func(fd int) error {
		return r.thread.do(func() error { return unix.Setns(fd, unix.CLONE_NEWNET) })
	}
	if err := enter(network.FD()); err != nil {
		return err
	}
	return errors.Join(r.thread.start(cmd, unix.SIGTERM), enter(int(hosts.Fd())))
}

func (c *Container) nspawnArguments(b *boot) ([]string, error) {
	args := []string{
		"--quiet", "--directory=" + mergedDir, "--register=no", "--keep-unit", "--settings=no",
		"--resolv-conf=off", "--timezone=off", "--link-journal=no",
		// With the parent-death signal, this ends the container when we die.
		"--kill-signal=SIGKILL",
		"--bind=" + linksDir + ":/dev/disk",
	}
	if c.root.tmp != "" {
		args = append(args, "--bind="+c.root.tmp+":/tmp")
	}
	for name, data := range c.options.Files {
		source := scratchDir + "/given-" + name
		if err := durable.WriteFile(c.root.outside(source), data, 0o700); err != nil {
			return nil, err
		}
		args = append(args, "--bind-ro="+source+":"+FilesDir+"/"+name)
	}
	for _, node := range c.nodes() {
		args = append(args, "--bind="+node)
	}
	for _, a := range c.disks {
		for name, partition := range a.Nodes {
			args = append(args, "--bind="+a.Disk.node(partition)+":"+strings.ReplaceAll(name, ":", `\:`))
		}
	}
	if c.options.HostNetwork {
		args = append(args, "--drop-capability=CAP_NET_ADMIN")
	} else {
		var err error
		if b.network, err = NewNetwork(); err != nil {
			return nil, err
		}
		if c.options.Connect != nil {
			if err := c.options.Connect(b.network); err != nil {
				return nil, err
			}
		}
		args = append(args, "--private-network", "--capability=CAP_NET_ADMIN", "--network-namespace-path="+b.network.thread.procDir+"/ns/net")
	}
	if c.options.Command != nil {
		for _, entry := range c.options.Env {
			name, _, _ := strings.Cut(entry, "=")
			args = append(args, "--setenv="+name) // its value stays off the command line
		}
		args = append(args, "--hostname=localhost", "--console=pipe", "--as-pid2", "--")
		return append(args, c.options.Command...), nil
	}
	args = append(args, "--console=read-only", "--boot", "--", "systemd.firstboot=off", "systemd.mask=console-getty.service")
	return append(args, c.options.InitArguments...), nil
}

func (c *Container) listenToNspawn() (*net.UnixConn, error) {
	path := c.root.outside(notifySocket)
	_ = os.Remove(path) // the last boot's
	return net.ListenUnixgram("unixgram", &net.UnixAddr{Net: "unixgram", Name: path})
}

// readNotices passes on the number of the container's PID 1. It reads to the end,
// because systemd-nspawn complains on the console if nobody listens.
func readNotices(notices *net.UnixConn, leader chan<- int) {
	defer close(leader)
	message := make([]byte, 4096)
	for told := false; ; {
		n, err := notices.Read(message)
		if err != nil || n == 0 {
			return
		}
		_, rest, _ := strings.Cut(string(message[:n]), "X_NSPAWN_LEADER_PID=")
		text, _, _ := strings.Cut(rest, "\n")
		if pid, err := strconv.Atoi(text); err == nil && !told {
			leader <- pid
			told = true
		}
	}
}

// release ends whatever remains of the boot.
func (b *boot) release() error {
	err := b.group.remove()
	if err == nil && b.nspawn != nil && b.nspawn.Process != nil {
		<-b.exited
	}
	if b.network != nil {
		b.network.Close()
	}
	return err
}
