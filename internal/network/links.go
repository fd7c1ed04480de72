package network

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// dump asks again when a change, such as duplicate address detection, interrupts the answer.
func dump[T any](list func() ([]T, error)) ([]T, error) {
	const attempts = 5
	for range attempts - 1 {
		if items, err := list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			return items, err
		}
	}
	return list()
}

// listLinks returns the machine's wired NICs, the primary one first.
func listLinks() ([]link, error) {
	all, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("cannot list the network links: %w", err)
	}
	addresses, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return nil, fmt.Errorf("cannot list the network addresses: %w", err)
	}
	var links []link
	for _, l := range all {
		if !isNIC(l) {
			continue
		}
		attrs := l.Attrs()
		has := func(such func(netlink.Addr) bool) bool {
			return slices.ContainsFunc(addresses, func(a netlink.Addr) bool { return a.LinkIndex == attrs.Index && such(a) })
		}
		links = append(links, link{
			name:      attrs.Name,
			mac:       cmp.Or(attrs.PermHWAddr.String(), attrs.HardwareAddr.String()),
			driver:    driverOf(attrs.Name),
			virtual:   l.Type() != "device",
			carrier:   attrs.RawFlags&unix.IFF_LOWER_UP != 0,
			enslaved:  attrs.MasterIndex != 0,
			named:     hasFinalName("", attrs.Name, attrs.Index),
			addressed: has(isAssigned),
			fixed:     has(isFixed),
		})
	}
	sortLinks(links)
	return links, nil
}

// isAssigned reports whether someone gave a link an address. The kernel makes others
// by itself, from a router's advertisements.
func isAssigned(a netlink.Addr) bool {
	autoconfigured := a.IP.To4() == nil && a.Flags&unix.IFA_F_PERMANENT == 0 && a.Flags&(unix.IFA_F_MANAGETEMPADDR|unix.IFA_F_TEMPORARY) != 0
	return a.IP.IsGlobalUnicast() && !autoconfigured
}

func isFixed(a netlink.Addr) bool { return isAssigned(a) && a.Flags&unix.IFA_F_PERMANENT != 0 }

// PrimaryNIC returns the name of the machine's first NIC, or "".
func PrimaryNIC() string {
	if links, _ := listLinks(); len(links) > 0 {
		return links[0].name
	}
	return ""
}

func isNIC(l netlink.Link) bool {
	attrs := l.Attrs()
	if attrs.EncapType != "ether" || strings.HasPrefix(attrs.Name, "veth") {
		return false
	}
	if _, err := os.Stat(filepath.Join("/sys/class/net", attrs.Name, "wireless")); err == nil {
		return false
	}
	// A container's NIC is one end of something whose other end is outside.
	return l.Type() == "device" || attrs.NetNsID >= 0
}

func driverOf(name string) string {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(socket)
	info, err := unix.IoctlGetEthtoolDrvinfo(socket, name)
	if err != nil {
		return ""
	}
	return unix.ByteSliceToString(info.Driver[:])
}

// hasFinalName reports whether udev will leave a link the name that it was listed with.
func hasFinalName(root, name string, index int) bool {
	const user, renamed = "3\n", "4\n"
	dir, number := filepath.Join(root, "/sys/class/net", name), strconv.Itoa(index)
	// udev marks the record that it writes before it renames.
	record, err := os.ReadFile(root + "/run/udev/data/n" + number)
	handled := err == nil && !slices.ContainsFunc(strings.Fields(string(record)), func(line string) bool {
		return line == "E:ID_RENAMING=1" || line == "E:ID_PROCESSING=1"
	})
	how, _ := os.ReadFile(dir + "/name_assign_type")
	// Read last, since udev may have renamed the link after it was listed.
	holder, _ := os.ReadFile(dir + "/ifindex")
	return string(holder) == number+"\n" && (handled || string(how) == user || string(how) == renamed)
}

// renameLinks maps present names to new ones. A link that is in the way gets a
// name that has become free.
func renameLinks(renames map[string]string) error {
	type move struct {
		link netlink.Link
		to   string
	}
	var moves []move
	var free []string
	var displaced []netlink.Link
	for from, to := range renames {
		l, err := netlink.LinkByName(from)
		if err != nil {
			return fmt.Errorf("cannot find the link %s: %w", from, err)
		}
		moves, free = append(moves, move{l, to}), append(free, from)
	}
	for _, m := range moves {
		free = slices.DeleteFunc(free, func(name string) bool { return name == m.to })
		holder, err := netlink.LinkByName(m.to)
		if err != nil {
			continue
		}
		if holder.Attrs().Name != m.to {
			err = netlink.LinkDelAltName(holder, m.to)
		} else {
			err = rename(holder, "landfall"+strconv.Itoa(holder.Attrs().Index))
			if renames[m.to] == "" {
				displaced = append(displaced, holder)
			}
		}
		if err != nil {
			return err
		}
	}
	slices.Sort(free)
	for n, l := range displaced {
		moves = append(moves, move{l, free[n]})
	}
	var errs []error
	for _, m := range moves {
		errs = append(errs, rename(m.link, m.to))
	}
	return errors.Join(errs...)
}

func rename(l netlink.Link, name string) error {
	err := netlink.LinkSetName(l, name)
	if errors.Is(err, unix.EBUSY) { // before Linux 6.2 a link must be down
		err = errors.Join(netlink.LinkSetDown(l), netlink.LinkSetName(l, name), netlink.LinkSetUp(l))
	}
	if err != nil {
		return fmt.Errorf("cannot rename %s to %s: %w", l.Attrs().Name, name, err)
	}
	return nil
}

// addLinkLocal gives a NIC an address in 169.254/16 until undo is called.
func addLinkLocal(name string) (undo func(), err error) {
	l, err := netlink.LinkByName(name)
	if err != nil {
		return nil, err
	}
	// The third byte stays below that of the metadata address.
	ip := net.IPv4(169, 254, byte(1+rand.IntN(168)), byte(1+rand.IntN(254)))
	address := &netlink.Addr{IPNet: &net.IPNet{IP: ip, Mask: net.CIDRMask(16, 32)}, Scope: unix.RT_SCOPE_LINK}
	undo = func() {
		_ = netlink.AddrDel(l, address)
		if l.Attrs().Flags&net.FlagUp == 0 {
			_ = netlink.LinkSetDown(l)
		}
	}
	if err := errors.Join(netlink.AddrAdd(l, address), netlink.LinkSetUp(l)); err != nil {
		undo()
		return nil, fmt.Errorf("cannot give %s a link-local address: %w", name, err)
	}
	return undo, nil
}
