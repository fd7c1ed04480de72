// Package wrap owns the user-data of "agent wrap", which has a stock cloud-init install
// Landfall. It touches nothing; package handover is the machine's side.
package wrap

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/landfall-agent/landfall/internal/userdata"
)

// installer holds neither ${ nor %{, so that the output can be a Terraform template.
//
//go:embed install.sh
var installer string

// Wrap returns a MIME message of two parts: a boothook that installs one of the packages
// from the folder at a URL, and the user-data under a type that only Landfall reads.
// A boot that cannot install the package makes the mount points read-only.
func Wrap(userData []byte, mountPoints []string, from string, packages []Package) ([]byte, error) {
	if strings.Contains(userdata.Unpack(userData), "Content-Type: "+userdata.WrappedType) {
		return nil, errors.New("the user-data is wrapped already; give the file that it was made from")
	}
	folder, err := url.Parse(from)
	if err != nil || folder.Scheme != "http" && folder.Scheme != "https" || folder.Hostname() == "" {
		return nil, errors.New("--from must be the http or https URL of the folder that holds the packages")
	}
	var cases []string
	for _, p := range packages {
		cases = append(cases, fmt.Sprintf("%s-%s) sum=%s url=%s ;;", p.Format, p.Machine, p.Sum, quote(p.under(*folder))))
	}
	var paths []string
	for _, path := range mountPoints {
		if !neededByTheSystem(path) {
			paths = append(paths, quote(path))
		}
	}
	hook := strings.NewReplacer("@PACKAGES@", strings.Join(cases, "\n"), "@PATHS@", strings.Join(paths, " ")).Replace(installer)

	// No text can hold its own hash.
	boundary := fmt.Sprintf("landfall-%.8x", sha256.Sum256(userData))
	var out bytes.Buffer
	fmt.Fprintf(&out, "Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n\n", boundary)
	fmt.Fprintf(&out, "--%s\nContent-Type: text/cloud-boothook\nContent-Disposition: attachment; filename=%q\n\n%s\n",
		boundary, userdata.InstallerName, hook)
	fmt.Fprintf(&out, "--%s\nContent-Type: %s\n", boundary, userdata.WrappedType)
	if isPlainText(userData) {
		fmt.Fprintf(&out, "\n%s\n", userData)
	} else {
		out.WriteString("Content-Transfer-Encoding: base64\n\n")
		for line := range slices.Chunk(userData, 57) {
			fmt.Fprintln(&out, base64.StdEncoding.EncodeToString(line))
		}
	}
	fmt.Fprintf(&out, "--%s--\n", boundary)
	return out.Bytes(), nil
}

// neededByTheSystem reports whether nobody could log in and mend a machine on which a folder is read-only.
func neededByTheSystem(path string) bool {
	return slices.Contains([]string{"/", "/etc", "/usr", "/var", "/var/lib", "/var/lib/cloud", "/var/log", "/run", "/tmp", "/dev"}, path)
}

// isPlainText reports whether data comes through a MIME parser and a cloud's API as it is.
func isPlainText(data []byte) bool {
	return utf8.Valid(data) && !bytes.ContainsFunc(data, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// OverLimits names the clouds that refuse user-data of a size, each with its limit.
func OverLimits(size int) (clouds []string) {
	for _, limit := range []struct {
		cloud string
		bytes int
	}{
		{"EC2", 16 << 10},
		{"Oracle", 32000 / 4 * 3}, // counted as base64, as OpenStack's is
		{"Hetzner", 32 << 10},
		{"OpenStack", 65535 / 4 * 3},
		{"Azure", 65535},
		{"DigitalOcean", 64 << 10},
		{"GCE", 256 << 10},
	} {
		if size > limit.bytes {
			clouds = append(clouds, fmt.Sprintf("%s (%d)", limit.cloud, limit.bytes))
		}
	}
	return clouds
}
