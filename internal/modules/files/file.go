package files

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// contentOf returns what is to be written to f, fetching its sources.
func contentOf(ctx context.Context, m *module.Machine, f File) (string, error) {
	var content strings.Builder
	for _, piece := range f.Pieces {
		text := piece.Content
		if piece.Source != nil {
			fetched, err := fetchSource(ctx, m, piece.Source.URI, piece.Source.Headers)
			switch {
			case err == nil:
				text = fetched
			case text == "" || ctx.Err() != nil:
				return "", fmt.Errorf("cannot fetch the source of %s: %w", f.Path, err)
			default:
				m.Warnf("file_source_failed", "%s has its fallback content, because its source cannot be fetched: %v", f.Path, err)
			}
		}
		content.WriteString(text)
	}
	return content.String(), nil
}

func fetchSource(ctx context.Context, m *module.Machine, uri string, headers map[string]string) (string, error) {
	// Enough tries for DHCP, which may not have finished this early in the boot.
	return m.Fetch(ctx, module.Request{Method: http.MethodGet, URL: uri, Headers: headers, Tries: 8})
}

// Written returns the file that write_files has at a path.
func Written(p *module.Planner, path string) (File, bool) {
	all := Merged(p.WriteFiles)
	if i := slices.IndexFunc(all, func(f File) bool { return f.Path == path }); i >= 0 {
		return all[i], true
	}
	return File{}, false
}

// File is all the entries of write_files for one path. It has the owner and mode
// of the last, and is appended to only if every entry appends.
type File struct {
	Path        string
	Owner       string
	Permissions userdata.Mode
	Append      bool
	Defer       bool
	Pieces      []piece
}

// Layout is part of the stored digests, and never changes.
func (f *File) Layout() []module.Field {
	return []module.Field{
		{Label: "Path", Pointer: &f.Path},
		{Label: "Owner", Pointer: &f.Owner},
		{Label: "Permissions", Pointer: &f.Permissions},
		{Label: "Append", Pointer: &f.Append},
		{Label: "Defer", Pointer: &f.Defer},
		{Label: "Pieces", Pointer: &f.Pieces},
	}
}

type piece struct {
	Content string
	Source  *userdata.FileSource
}

// Layout is part of the stored digests, and never changes.
func (p *piece) Layout() []module.Field {
	return []module.Field{
		{Label: "Content", Pointer: &p.Content},
		{Label: "Source", Pointer: &p.Source},
	}
}

// Merged gathers entries by path, so that each file is written once and writing
// it again gives the same result.
func Merged(entries []userdata.WriteFile) []File {
	type key struct {
		path     string
		deferred bool
	}
	var files []File
	index := map[key]int{}
	for _, entry := range entries {
		i, seen := index[key{entry.Path, entry.Defer}]
		if !seen {
			i = len(files)
			index[key{entry.Path, entry.Defer}] = i
			files = append(files, File{Path: entry.Path, Append: true, Defer: entry.Defer})
		}
		f := &files[i]
		if !entry.Append {
			f.Append, f.Pieces = false, nil
		}
		f.Owner, f.Permissions = entry.Owner, entry.Permissions
		f.Pieces = append(f.Pieces, piece{entry.Content, entry.Source})
	}
	return files
}

// owners returns the file's user and group. One that is not given is empty.
func (f File) owners() (user, group string) {
	user, group, _ = strings.Cut(f.Owner, ":")
	given := func(name string) string {
		if name = strings.TrimSpace(name); name != "-1" && !strings.EqualFold(name, "none") {
			return name
		}
		return ""
	}
	return given(user), given(group)
}

func (f File) mode() fs.FileMode {
	mode := fs.FileMode(f.Permissions).Perm()
	for bit, flag := range map[userdata.Mode]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky} {
		if f.Permissions&bit != 0 {
			mode |= flag
		}
	}
	return mode
}
