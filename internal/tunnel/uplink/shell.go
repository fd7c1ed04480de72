package uplink

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// hangUpGrace is how long a shell has after SIGHUP.
	hangUpGrace = 5 * time.Second
	// eofInterval paces the ^D that stands for the end of the input. One alone can be
	// lost while a shell switches the terminal's mode, or be taken by a program it runs.
	eofInterval = 250 * time.Millisecond
	controlD    = 4
)

// runShell runs a login shell on a new terminal, and returns its exit status. If ctx
// ends first, the terminal is hung up.
func runShell(ctx context.Context, c remoteCommand) (int, error) {
	request, input := c.request, c.input
	account, err := shellAccount(ctx, request.User)
	if err != nil {
		return 0, err
	}
	master, slave, err := openTerminal()
	if err != nil {
		return 0, err
	}
	var copies sync.WaitGroup
	defer copies.Wait()
	defer copyOutput(&copies, master, slave, c.stdout).finish()
	defer input.Close()
	running, stop := context.WithCancel(ctx)
	defer stop()

	window := tunnel.Window{Rows: cmp.Or(request.Window.Rows, 24), Columns: cmp.Or(request.Window.Columns, 80)}
	if err := setWindow(master, window); err != nil {
		return 0, fmt.Errorf("cannot size the terminal: %w", err)
	}
	cmd, err := startShell(running, account, cmp.Or(request.Term, "dumb"), master, slave)
	if err != nil {
		return 0, err
	}
	copies.Go(func() {
		_, err := io.Copy(master, input)
		for err == nil && retry.Sleep(running, eofInterval) == nil {
			_, err = master.Write([]byte{controlD})
		}
	})
	copies.Go(func() {
		for {
			select {
			case window := <-c.resized:
				_ = setWindow(master, window) // fails only once the shell has ended
			case <-running.Done():
				return
			}
		}
	})
	copies.Go(func() {
		select {
		case <-c.detached:
			awaitPrompt(running, master, cmd.Process.Pid)
			stop()
		case <-running.Done():
		}
	})
	return waitForExit(cmd)
}

// awaitPrompt waits until a shell runs nothing in the foreground. It takes several looks,
// since the shell also has the terminal for a moment between two commands.
func awaitPrompt(ctx context.Context, master *os.File, shell int) {
	const looks, interval = 4, 250 * time.Millisecond
	for idle := 0; idle < looks && retry.Sleep(ctx, interval) == nil; idle++ {
		if group, err := foregroundGroup(master); err == nil && group != shell {
			idle = -1
		}
	}
}

// shellAccount finds root without starting a process, since the machine may be broken.
func shellAccount(ctx context.Context, name string) (host.Account, error) {
	if name == "root" && os.Getuid() == 0 {
		name = ""
	}
	account, err := host.LookupAccount(ctx, name)
	if err == nil && account.Shell == "" {
		entry, _ := host.LookupUser(ctx, os.DirFS("/"), account.Name)
		account.Shell, account.Home = entry.Shell, cmp.Or(entry.Home, account.Home)
	}
	return account, err
}

// startShell makes do with /bin/sh and / if the account's own shell or home is no
// use, since those are among the faults that an operator comes to fix.
func startShell(ctx context.Context, account host.Account, term string, master, slave *os.File) (*exec.Cmd, error) {
	attributes := &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if account.UID != os.Getuid() {
		attributes.Credential = &syscall.Credential{Uid: uint32(account.UID), Gid: uint32(account.GID), Groups: account.Groups}
		if err := slave.Chown(account.UID, -1); err != nil {
			return nil, fmt.Errorf("cannot give the terminal to %s: %w", account.Name, err)
		}
	}
	var err error
	for _, shell := range loginShells(account.Shell) {
		for _, dir := range []string{account.Home, "/"} {
			cmd := exec.CommandContext(ctx, shell)
			cmd.Args[0] = "-" + filepath.Base(shell)
			cmd.Dir, cmd.SysProcAttr = cmp.Or(dir, "/"), attributes
			cmd.Env = []string{searchPath, "HOME=" + account.Home, "USER=" + account.Name, "LOGNAME=" + account.Name, "SHELL=" + shell, "TERM=" + term, "LANG=C.UTF-8"}
			cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
			cmd.Cancel, cmd.WaitDelay = master.Close, hangUpGrace
			if err = cmd.Start(); err == nil {
				return cmd, nil
			}
		}
	}
	return nil, fmt.Errorf("cannot start a shell for %s: %w", account.Name, err)
}

func loginShells(own string) []string {
	if !filepath.IsAbs(own) || slices.Contains([]string{"nologin", "false"}, filepath.Base(own)) {
		return []string{"/bin/sh"}
	}
	return []string{own, "/bin/sh"}
}
