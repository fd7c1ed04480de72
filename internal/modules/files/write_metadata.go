package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// WriteMetadata writes values of the platform's to files.
var WriteMetadata = module.Module{Name: "write_metadata", Plan: planWriteMetadata}

// planWriteMetadata is Amazon Linux's module, without whose files in /etc/dnf/vars
// dnf does not find its region's mirror.
func planWriteMetadata(p *module.Planner) []module.Job {
	files := p.WriteMetadata
	if len(files) == 0 {
		return nil
	}
	run := func(_ context.Context, m *module.Machine) error {
		data := userdata.InstanceData(m.Env.Instance, p.Distro)["ds"]
		var errs []error
		for _, file := range files {
			values := module.Mapped(file.Values, func(value userdata.MetadataValue) string { return metadataText(data, value) })
			if i := slices.IndexFunc(values, func(text string) bool { return text != "" }); i >= 0 {
				errs = append(errs, m.Ensure(file.Path, values[i], 0o644))
			} else {
				m.Logf("%s is not written, because none of its values is known", file.Path)
			}
		}
		return errors.Join(errs...)
	}
	paths := module.Mapped(files, func(file userdata.MetadataFile) string { return file.Path })
	return []module.Job{{Summary: "write " + module.Listed(paths), Input: files, Run: run}}
}

// metadataText takes from the platform only what is one line.
func metadataText(data any, value userdata.MetadataValue) string {
	path := "meta_data/" + value.Metadata
	if value.Identity != "" {
		path = "dynamic/instance-identity/document/" + value.Identity
	} else if value.Metadata == "" {
		return value.Text
	}
	for key := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		tree, _ := data.(map[string]any)
		data = tree[key]
	}
	switch data.(type) {
	case nil, map[string]any, []any:
		return ""
	}
	if text := strings.TrimSpace(fmt.Sprint(data)); !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	return ""
}
