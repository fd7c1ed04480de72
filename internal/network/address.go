package network

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// ParsePrefix reads an address and its mask, which follows a slash or is given
// apart, as a length or as an address. With no mask it is a /24 or a /64.
func ParsePrefix(address, mask string) (netip.Prefix, error) {
	if host, length, found := strings.Cut(address, "/"); found {
		address, mask = host, length
	}
	addr, err := netip.ParseAddr(address)
	if err != nil || addr.Zone() != "" {
		return netip.Prefix{}, fmt.Errorf("%q is not an IP address", address)
	}
	prefix := netip.PrefixFrom(addr, maskLength(addr, mask))
	if !prefix.IsValid() {
		return netip.Prefix{}, fmt.Errorf("%q is not a netmask or prefix length for %s", mask, addr)
	}
	return prefix, nil
}

// maskLength returns -1 for what is no mask.
func maskLength(addr netip.Addr, mask string) int {
	if mask == "" {
		if addr.Is4() {
			return 24
		}
		return 64
	}
	if length, err := strconv.Atoi(mask); err == nil {
		return length
	}
	bits, err := netip.ParseAddr(mask)
	if err != nil {
		return -1
	}
	length, size := net.IPMask(bits.AsSlice()).Size()
	if size != addr.BitLen() {
		return -1
	}
	return length
}

// normalMAC returns a MAC address as the kernel prints it, or "" if it is not one.
func normalMAC(text string) string {
	mac, err := net.ParseMAC(text)
	if err != nil {
		return ""
	}
	return mac.String()
}

// plainWord reports whether text can stand in any service's file without quoting.
func plainWord(text, punctuation string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		alphanumeric := r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
		return !alphanumeric && !strings.ContainsRune(punctuation, r)
	})
}

func validLinkName(name string) bool {
	return plainWord(name, "-_.") && len(name) <= 15 && name[0] != '.' && name[0] != '-'
}

func texts[T fmt.Stringer](values []T) []string {
	var out []string
	for _, value := range values {
		out = append(out, value.String())
	}
	return out
}
