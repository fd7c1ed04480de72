package userdata

import (
	"bytes"
	"slices"
	"strings"
)

// readImageLayer merges all that comes before vendor-data.
func (l *loader) readImageLayer() *layer {
	image := &layer{root: mapNode(position{})}
	from := l.input.Image
	cover := func(root *node, cure string) {
		if root != nil {
			image.root = image.cover(image.root, upgrade(root), cure)
		}
	}
	if !slices.ContainsFunc(from.Cloud, isMainFile) {
		cover(l.readFile(fromCloudImage, File{"built-in settings", []byte(builtinSettings(from.Distro))}, &image.report), "")
	}
	cover(l.readCloudFiles(&image.report), "")
	for _, file := range from.Landfall {
		root := l.readFile(fromLandfallImage, file, &image.report)
		image.configured = image.configured || root != nil
		if rules := image.fileRules(root); len(rules) > 0 {
			image.root = image.mergeBy(rules, image.root, upgrade(root), "to keep both, use "+keepBoth)
		} else {
			cover(root, "to keep both, give that file "+keepBoth)
		}
	}
	cover(readCommandLineSettings(from.CommandLine, &l.budget, &image.report), "to keep it, repeat it there")
	if len(l.input.PlatformConfig) > 0 {
		cover(l.readFile(fromPlatform, File{"the platform's settings", l.input.PlatformConfig}, &image.report), "to keep it, move it to landfall.steps")
	}
	return image
}

// isMainFile reports whether f is a whole cloud.cfg, and not one that was made by
// appending a setting to the file that left with cloud-init.
func isMainFile(f File) bool {
	return strings.HasSuffix(f.Name, "/cloud.cfg") && slices.ContainsFunc([]string{"system_info", "users:", "_modules:"}, func(key string) bool {
		return bytes.Contains(f.Data, []byte(key))
	})
}

// readCloudFiles merges as cloud-init does: from the last file to the first, each
// by its own merge_how into those after it. So with list(append), the commands
// of the last file come first.
func (l *loader) readCloudFiles(r *report) *node {
	roots := make([]*node, len(l.input.Image.Cloud))
	for i, file := range l.input.Image.Cloud {
		roots[i] = l.readCloudFile(file, r)
	}
	merged := mapNode(position{})
	for _, root := range slices.Backward(roots) {
		if root == nil {
			continue
		}
		root = upgrade(root)
		rules := r.fileRules(root)
		if len(rules) == 0 {
			merged = r.cover(root, merged, "to keep both, give this file "+keepBoth)
			continue
		}
		ours := withLandfall(root, merged, overlay).get("landfall")
		if merged = r.mergeBy(rules, merged, root, "to keep both, use "+keepBoth); ours != nil {
			merged = merged.with("landfall", ours)
		}
	}
	return merged
}

// readCloudFile skips a file that does not parse, as cloud-init does, unless
// that could leave a volume unmounted.
func (l *loader) readCloudFile(file File, r *report) *node {
	var own report
	root := l.readFile(fromCloudImage, file, &own)
	if len(own.errors()) == 0 || mayMount(cleanText(string(file.Data))) {
		r.take(&own)
		return root
	}
	for _, e := range own.errors() {
		r.keep(e.skip("; so the file is skipped, as in cloud-init"))
	}
	return nil
}

func mayMount(text string) bool {
	return strings.Contains(text, "mounts") || strings.Contains(text, "landfall") || strings.Contains(text, "\x00")
}

// readFile parses a file of settings, which may be a template. It returns nil if there are none.
func (l *loader) readFile(from origin, file File, r *report) (root *node) {
	doc := document{origin: from, file: file.Name, text: cleanText(string(file.Data)), budget: &l.budget}
	var own report
	defer r.take(&own)
	own.guard(doc.whole(), func() {
		if detect(doc.text) == typeTemplate {
			doc = l.renderFile(doc, &own)
		}
		root = parseSettings(doc, &own)
	})
	return root
}

// renderFile falls back on the text as it is written, as cloud-init does.
func (l *loader) renderFile(doc document, r *report) document {
	var own report
	rendered, ok := l.render(doc, &own)
	for _, e := range own.entries {
		if e.Severity == Error {
			e = e.skip("; so the file is read as it is written, as in cloud-init")
		}
		r.keep(e)
	}
	if !ok {
		return doc
	}
	return rendered
}

// fileRules returns the merge rules of a file of the image, which may be nil.
func (r *report) fileRules(root *node) mergeRules {
	if root == nil {
		return nil
	}
	rules, err := rulesOf(root)
	if err != nil {
		r.skipf(rulesPlace(root), codeBadValue, "is ignored, because it %v", err)
		return nil
	}
	return rules
}
