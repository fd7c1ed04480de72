package network

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Watch calls changed whenever the machine gains an address or a route, until ctx
// ends. Calls are hints: there may be several for one change.
func Watch(ctx context.Context, changed func()) error {
	const groups = unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	events, err := subscribe(groups)
	if err != nil {
		return err
	}
	defer events.Close()
	for {
		gained, err := nextEvent(ctx, events)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return fmt.Errorf("cannot watch the network: %w", err)
		}
		if gained {
			changed()
		}
	}
}

// subscribe opens the socket itself, as a file: unlike the netlink package's
// subscriptions, that survives an overflow and always ends when it is closed.
func subscribe(groups uint32) (*os.File, error) {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("cannot watch the network: %w", err)
	}
	events := os.NewFile(uintptr(socket), "netlink")
	if err := unix.Bind(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		events.Close()
		return nil, fmt.Errorf("cannot watch the network: %w", err)
	}
	return events, nil
}

// nextEvent waits for a message, and reports whether it may tell of something new.
// If ctx ends meanwhile, it closes events.
func nextEvent(ctx context.Context, events *os.File) (gained bool, err error) {
	stop := context.AfterFunc(ctx, func() { events.Close() })
	defer stop()
	buffer := make([]byte, 4096)
	size, err := events.Read(buffer)
	if errors.Is(err, unix.ENOBUFS) { // messages were lost
		return true, nil
	}
	if err != nil {
		return false, err
	}
	messages, cut := syscall.ParseNetlinkMessage(buffer[:size])
	for _, message := range messages {
		if kind := message.Header.Type; kind == unix.RTM_NEWADDR || kind == unix.RTM_NEWROUTE || kind == unix.RTM_NEWLINK {
			return true, nil
		}
	}
	return cut != nil, nil
}
