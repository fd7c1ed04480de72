package layers

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// ErrNotFetched is how a fetch leaves an include out with only a warning.
var ErrNotFetched = errors.New("it was not fetched")

const maxURL = 64 << 10

func (r *reader) readIncludes(p part, depth int) {
	once, number := p.mediaType == typeIncludeOnce, 0
	for line := range strings.Lines(p.Text) {
		number++
		line = strings.TrimSpace(line)
		switch detect(line) {
		case typeIncludeOnce:
			once, line = true, strings.TrimSpace(line[len("#include-once"):])
		case typeInclude:
			once, line = false, strings.TrimSpace(line[len("#include"):])
		}
		if line == "" || line[0] == '#' {
			continue
		}
		if !r.admit(p.Line(number), depth, 0) {
			return
		}
		r.include(line, once, p.Line(number), depth)
	}
}

func (r *reader) include(address string, once bool, at yamltree.Place, depth int) {
	shown := PublicURL(address)
	switch {
	case len(address) > maxURL:
		r.Errorf(at, yamltree.CodeTooLarge, "the URL is over %d KiB", maxURL>>10)
		return
	case shown == "":
		r.Errorf(at, yamltree.CodeInclude, "this line is not a URL")
		return
	case slices.Contains(r.including, address):
		r.Errorf(at, yamltree.CodeInclude, "%s includes itself", shown)
		return
	}
	data, err := []byte(nil), ErrNotFetched
	if r.Fetch != nil {
		data, err = r.Fetch(r.ctx, address, once)
	}
	if errors.Is(err, ErrNotFetched) {
		r.Skipf(at, yamltree.CodeInclude, "what %s holds is not checked: %s", shown, redact(err.Error(), address))
		return
	}
	if err != nil {
		r.Errorf(at, yamltree.CodeInclude, "cannot fetch %s: %s", shown, redact(err.Error(), address))
		// Nothing will be applied, so the remaining includes are not waited for.
		r.Stopped = true
		return
	}
	if strings.HasSuffix(shown, hiddenPath) {
		shown = fmt.Sprintf("%s (included on line %d)", shown, at.Line)
	}
	if r.admit(at, depth, len(data)) {
		r.including = append(r.including, address)
		r.readPart(part{Document: yamltree.Document{Origin: at.Origin, File: shown, Text: string(data), Budget: &r.budget}}, depth+1)
		r.including = r.including[:len(r.including)-1]
	}
}

const hiddenPath = "/..."

// PublicURL leaves only the scheme and the host of a URL, since a token may be
// anywhere else in it. A local file keeps its path. It returns "" for what is
// neither a URL nor an absolute path.
func PublicURL(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" || u.Scheme == "" && !strings.HasPrefix(address, "/") {
		return ""
	}
	public := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	if !isLocal(u) && len(u.Path) > 1 {
		public.Path = hiddenPath
	}
	return public.String()
}

func isLocal(u *url.URL) bool { return u.Scheme == "file" || u.Scheme == "" && u.Host == "" }

// redact hides the path of address in a message, and that of any other URL, such as a redirect's.
func redact(message, address string) string {
	message = strings.ReplaceAll(message, address, PublicURL(address))
	message = regexp.MustCompile(`\w+://[^\s"]*[^\s":;,]`).ReplaceAllStringFunc(message, PublicURL)
	if u, err := url.Parse(address); err == nil && !isLocal(u) && len(u.Path) > 1 {
		message = strings.ReplaceAll(message, " "+u.Path, " "+hiddenPath)
	}
	return message
}
