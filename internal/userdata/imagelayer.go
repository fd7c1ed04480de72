package userdata

import (
	"bytes"
	"slices"
	"strings"
)

// File is a file of settings.
type File struct {
	Name string
	Data []byte
}

// imageSources is all that comes before vendor-data, in rising order of precedence.
type imageSources struct {
	// builtin stands in for a cloud.cfg that the image lacks.
	builtin         string
	cloud, landfall []File
	commandLine     string
	platform        []byte
}

// readImageLayer merges all that comes before vendor-data.
func (l *loader) readImageLayer(from imageSources) *layer {
	image := &layer{root: mapNode(position{})}
	add := func(root *node, cure string) {
		if root != nil {
			image.root = cover(&image.report, image.root, upgrade(root), cure)
		}
	}
	if !slices.ContainsFunc(from.cloud, isMainFile) {
		add(l.readFile(fromCloudImage, File{"built-in settings", []byte(from.builtin)}, &image.report), "")
	}
	add(l.readCloudFiles(from.cloud, &image.report), "")
	for _, file := range from.landfall {
		root := l.readFile(fromLandfallImage, file, &image.report)
		image.configured = image.configured || root != nil
		if rules := fileRules(&image.report, root); len(rules) > 0 {
			image.root = mergeBy(&image.report, rules, image.root, upgrade(root), "to keep both, use "+keepBoth)
		} else {
			add(root, "to keep both, give that file "+keepBoth)
		}
	}
	add(readCommandLineSettings(from.commandLine, &l.budget, &image.report), "to keep it, repeat it there")
	if len(from.platform) > 0 {
		add(l.readFile(fromPlatform, File{"the platform's settings", from.platform}, &image.report), "to keep it, move it to landfall.steps")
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
func (l *loader) readCloudFiles(files []File, r *report) *node {
	roots := make([]*node, len(files))
	for i, file := range files {
		roots[i] = l.readCloudFile(file, r)
	}
	merged := mapNode(position{})
	for _, root := range slices.Backward(roots) {
		if root == nil {
			continue
		}
		root = upgrade(root)
		rules := fileRules(r, root)
		if len(rules) == 0 {
			merged = cover(r, root, merged, "to keep both, give this file "+keepBoth)
			continue
		}
		ours := withLandfall(root, merged, overlay).get("landfall")
		if merged = mergeBy(r, rules, merged, root, "to keep both, use "+keepBoth); ours != nil {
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
func fileRules(r *report, root *node) mergeRules {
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
