package wrap

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A Package is a deb or rpm of the agent.
type Package struct {
	Name, Sum string
	// Format is deb or rpm, and Machine is the CPU as uname names it.
	Format, Machine string
}

// ParseSums finds the agent's packages in the output of sha256sum.
func ParseSums(text string) ([]Package, error) {
	sumLine := regexp.MustCompile(`^([0-9a-fA-F]{64}) [ *]?(.+)$`)
	// packageName does not match landfall-controller, since a version starts with a digit.
	packageName := regexp.MustCompile(`^landfall(?:_\d[\w.+~-]*_(amd64|arm64)\.deb|-\d[\w.+~-]*\.(x86_64|aarch64)\.rpm)$`)
	var packages []Package
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		fields := sumLine.FindStringSubmatch(line)
		if fields == nil {
			return nil, fmt.Errorf("line %d is not a SHA-256 sum and a file's name, as sha256sum prints them", i+1)
		}
		p := Package{Name: path.Base(fields[2]), Sum: strings.ToLower(fields[1])}
		arch := packageName.FindStringSubmatch(p.Name)
		if arch == nil {
			continue
		}
		p.Format, p.Machine = path.Ext(p.Name)[1:], strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(arch[1]+arch[2])
		rival := slices.IndexFunc(packages, func(other Package) bool { return other.Format == p.Format && other.Machine == p.Machine })
		if rival >= 0 {
			return nil, fmt.Errorf("it lists both %s and %s; keep the line of one", packages[rival].Name, p.Name)
		}
		packages = append(packages, p)
	}
	if len(packages) == 0 {
		return nil, errors.New(`it lists no deb or rpm of landfall; give the SHA256SUMS that "make package" writes`)
	}
	return packages, nil
}

// under returns the package's URL in a folder, whose query, such as a signature, it keeps.
func (p Package) under(folder url.URL) string {
	// S3 takes a bare + in a path for a space.
	folder.RawPath = strings.TrimRight(folder.EscapedPath(), "/") + "/" + strings.ReplaceAll(p.Name, "+", "%2B")
	folder.Path, _ = url.PathUnescape(folder.RawPath) // it was just escaped
	folder.Fragment = ""
	return folder.String()
}
