package layers

import (
	"cmp"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

func (r *reader) readArchive(p part, depth int) {
	archive := yamltree.ParseYAML(p.Document, &r.Report)
	if archive != nil && archive.Kind != yamltree.List {
		r.Errorf(yamltree.Place{Position: archive.Position}, yamltree.CodeWrongType, "an archive is a list of parts, not %s", archive.Describe())
		return
	}
	for _, entry := range archive.Elements() {
		at := yamltree.Place{Position: entry.Position}
		found := headers{"content": entry.Text}
		for _, header := range entry.Pairs {
			found[strings.ToLower(header.Key)] = header.Value.Text
		}
		if content := entry.Get("content"); entry.Kind != yamltree.Scalar && !content.Is(yamltree.Scalar) {
			r.Errorf(at, yamltree.CodeWrongType, "an archive's entry is text, or a mapping whose content is text")
			continue
		}
		if !r.admit(at, depth, 0) {
			return
		}
		inner := part{
			Document: p.Inner(cmp.Or(found["filename"], r.nextPartName()), found["content"]),
			filename: found["filename"], mergeType: cmp.Or(found["merge-type"], found["x-merge-type"]),
		}
		inner.mediaType = cmp.Or(found.value("type"), detect(inner.Text))
		if inner.mediaType == "" {
			inner.mediaType, inner.guessed = typeConfig, true
		}
		r.readPart(inner, depth+1)
	}
}
