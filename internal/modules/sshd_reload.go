package modules

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
)

// reloadSSHD has a running sshd take up a new host key, and refuses nobody meanwhile.
func (p *planner) reloadSSHD(ctx context.Context, m *machine) error {
	if err := m.relabel(ctx); err != nil {
		return err
	}
	// Before OpenSSH 9.8, which brought this program, each connection reads the keys.
	if helpers, _ := filepath.Glob(m.path("/usr/lib*/*ssh/sshd-session")); len(helpers) == 0 {
		return nil
	}
	unit := p.sshdUnit()
	if state, err := m.Unit(ctx, unit); err != nil || state.Active != "active" {
		return err
	}
	settings, err := m.capture(ctx, "", "sshd", "-T")
	if err != nil {
		m.logf("sshd is not reloaded, because it would not start again with its present settings")
		return ctx.Err()
	}

	ports := listenPorts(settings)
	before := m.sockets(ports, listening)
	defer m.holdBetweenHandshakes(ctx, ports)()
	if state, err := m.Unit(ctx, socketOf(unit)); err == nil && state.Active == "active" {
		// In a reload it would close systemd's socket, and die as it cannot bind the port itself.
		return m.systemctl(ctx, "try-restart", unit)
	}
	if err := m.systemctl(ctx, "reload", unit); err != nil {
		return err
	}
	return retry.Poll(ctx, sshdPoll, longestHold, func() bool {
		now := slices.DeleteFunc(m.sockets(ports, listening), func(socket string) bool { return slices.Contains(before, socket) })
		return len(now) >= len(before)
	})
}

func listenPorts(settings string) []int {
	var ports []int
	for line := range strings.Lines(settings) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "listenaddress" {
			if port, err := strconv.Atoi(words[1][strings.LastIndex(words[1], ":")+1:]); err == nil && !slices.Contains(ports, port) {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// The states of a socket, as /proc/net/tcp gives them.
const halfOpen, listening = "03", "0A"

// sockets returns the inodes of the sockets that are in a state, on any of ports.
func (m *machine) sockets(ports []int, want string) []string {
	const address, state, inode = 1, 3, 9
	var inodes []string
	for line := range strings.Lines(m.read("/proc/net/tcp") + m.read("/proc/net/tcp6")) {
		fields := strings.Fields(line)
		if len(fields) > inode && fields[state] == want &&
			slices.ContainsFunc(ports, func(port int) bool { return strings.HasSuffix(fields[address], fmt.Sprintf(":%04X", port)) }) {
			inodes = append(inodes, fields[inode])
		}
	}
	return inodes
}

const longestHold = 5 * time.Second

// holdBetweenHandshakes holds connections at a moment when none is half open, since
// the listener's end would reset that one. A scanner's stays so, hence the limit.
func (m *machine) holdBetweenHandshakes(ctx context.Context, ports []int) (release func()) {
	const patience = 3 * time.Second
	calm := func() bool { return len(m.sockets(ports, halfOpen)) == 0 }
	deadline := time.Now().Add(patience)
	for {
		err := retry.Poll(ctx, sshdPoll, time.Until(deadline), calm)
		release := m.holdConnections(ctx, ports)
		if err != nil || calm() || !time.Now().Before(deadline) {
			return release
		}
		release()
	}
}

// loopbackExempt is 1 while IPv4 packets from the machine itself pass any xfrm policy.
const loopbackExempt = "/proc/sys/net/ipv4/conf/lo/disable_policy"

// holdConnections has the kernel drop what arrives for ports, so that a client sends
// it again rather than being refused while sshd does not listen. An xfrm policy,
// unlike a firewall's rule, expires by itself if the agent dies. Where there can be
// none, the reload is still worth its moment of refusals.
func (m *machine) holdConnections(ctx context.Context, ports []int) (release func()) {
	var add, remove string
	for _, port := range ports {
		for _, all := range []string{"0.0.0.0/0", "::/0"} {
			// TCP by its number, as an image may lack /etc/protocols.
			selector := fmt.Sprintf("dir in src %s dst %[1]s proto 6 dport %d", all, port)
			add += fmt.Sprintf("xfrm policy add %s action block limit time-hard %.0f\n", selector, longestHold.Seconds())
			remove += "xfrm policy delete " + selector + "\n"
		}
	}
	if err := m.feed(ctx, add, "ip", "-batch", "-"); err != nil {
		m.logf("connections cannot be held while sshd reloads: %v", err)
		return func() {}
	}
	exempt := m.read(loopbackExempt)
	_ = os.WriteFile(m.path(loopbackExempt), []byte("0\n"), 0o644) // clients elsewhere are held without it
	return func() {
		_ = m.feed(context.WithoutCancel(ctx), remove, "ip", "-batch", "-") // or they expire
		_ = os.WriteFile(m.path(loopbackExempt), []byte(exempt), 0o644)
	}
}
