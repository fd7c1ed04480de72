package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/landfall-agent/landfall/internal/host"
)

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// FilesDir is where a container has Options.Files.
const FilesDir = "/run/landfall-given"

// Options describes a container.
type Options struct {
	// Command is run in place of the root's init system, if it is set.
	Command []string
	// Env holds NAME=value for Command.
	Env []string
	// Files are put in FilesDir, by name, where they are held in memory.
	Files map[string][]byte
	// InitArguments are what a kernel command line would tell systemd.
	InitArguments []string
	// Console takes the console's output, or Command's.
	Console io.Writer
	// Disks are attached from the start.
	Disks []Attachment
	// HostNetwork shares the host's network and name servers, without the right
	// to change them. Otherwise each boot gets a namespace with loopback alone.
	HostNetwork bool
	// Connect is called before each boot, to add links to its namespace.
	Connect func(*Network) error
}

// A Container is a running machine. It boots again when it is rebooted from
// inside, and ends when it powers off.
type Container struct {
	root     *Root
	options  Options
	group    cgroup
	commands cgroup
	done     chan struct{}
	err      error // set before done is closed

	mu     sync.Mutex
	boot   *boot
	killed bool
	disks  []Attachment
	fence  fence
}

// Start boots a container, and returns as soon as its PID 1 exists. The caller
// must call Close.
func Start(ctx context.Context, root *Root, options Options) (_ *Container, err error) {
	if !host.HasTool("systemd-nspawn") {
		return nil, errors.New("systemd-nspawn is not installed; it is in the package systemd-container")
	}
	if options.HostNetwork {
		if err := copyNameServers(root); err != nil {
			return nil, err
		}
	}
	c := &Container{root: root, options: options, done: make(chan struct{}), disks: options.Disks}
	if c.group, err = newCgroup(root); err != nil {
		return nil, err
	}
	c.fence.group = c.group
	defer func() {
		if err != nil {
			err = errors.Join(err, c.release())
		}
	}()
	if c.commands, err = c.group.child("commands"); err != nil {
		return nil, err
	}
	if err := c.showDisks(); err != nil {
		return nil, err
	}
	if c.boot, err = c.startBoot(ctx); err != nil {
		return nil, err
	}
	go c.supervise(context.WithoutCancel(ctx))
	return c, nil
}

// Run runs options.Command in a container, to its end.
func Run(ctx context.Context, root *Root, options Options) error {
	c, err := Start(ctx, root, options)
	if err != nil {
		return err
	}
	select {
	case <-c.Done():
		err = c.Err()
	case <-ctx.Done():
		err = ctx.Err()
	}
	return errors.Join(err, c.Close())
}

func copyNameServers(root *Root) error {
	servers, err := os.ReadFile("/etc/resolv.conf")
	if err != nil {
		return err
	}
	return root.WriteFile("/etc/resolv.conf", servers, 0o644)
}

func (c *Container) supervise(ctx context.Context) {
	defer close(c.done)
	for again := true; again; {
		c.followPartitions(c.boot.exited)
		again, c.err = c.afterBoot(ctx)
	}
}

func (c *Container) afterBoot(ctx context.Context) (again bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.boot.release(); err != nil {
		return false, err
	}
	switch state := c.boot.nspawn.ProcessState; {
	case c.killed || state.Success():
		return false, nil
	case state.ExitCode() != exitRebooted || c.options.Command != nil:
		return false, fmt.Errorf("the container ended with %w", &exec.ExitError{ProcessState: state})
	}
	next, err := c.startBoot(ctx)
	if err != nil {
		return false, err
	}
	c.boot = next
	return true, nil
}

// Done is closed when the container has ended.
func (c *Container) Done() <-chan struct{} { return c.done }

// Err waits for the container to end. It returns nil if it powered off or was closed.
func (c *Container) Err() error {
	<-c.done
	return c.err
}

// PID returns the host's number for the container's PID 1.
func (c *Container) PID() int { return c.init().Pid }

func (c *Container) init() *os.Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.boot.init
}

// Close kills the container if it still runs, as a crash would, and waits for it.
func (c *Container) Close() error {
	c.mu.Lock()
	again := c.killed
	c.killed = true
	_ = c.boot.init.Kill() // it may have ended already
	c.mu.Unlock()
	<-c.done
	if again {
		return nil
	}
	return c.release()
}

func (c *Container) release() error {
	// Either may be nil, which Close accepts.
	_ = c.commands.dir.Close()
	_ = c.fence.program.Close()
	return c.group.remove()
}
