package layers

import (
	"bytes"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// File is a file of settings.
type File struct {
	Name string
	Data []byte
}

// ImageSources is all that comes before vendor-data, in rising order of precedence.
type ImageSources struct {
	// Builtin stands in for a cloud.cfg that the image lacks.
	Builtin         string
	Cloud, Landfall []File
	CommandLine     string
	Platform        []byte
}

// ReadImageLayer merges all that comes before vendor-data.
func (l *Loader) ReadImageLayer(from ImageSources) *Layer {
	image := &Layer{Root: yamltree.MapNode(yamltree.Position{})}
	add := func(root *yamltree.Node, cure string) {
		if root != nil {
			image.Root = Cover(&image.Report, image.Root, Upgrade(root), cure)
		}
	}
	if !slices.ContainsFunc(from.Cloud, isMainFile) {
		add(l.readFile(yamltree.FromCloudImage, File{"built-in settings", []byte(from.Builtin)}, &image.Report), "")
	}
	add(l.readCloudFiles(from.Cloud, &image.Report), "")
	for _, file := range from.Landfall {
		root := l.readFile(yamltree.FromLandfallImage, file, &image.Report)
		image.Configured = image.Configured || root != nil
		if rules := fileRules(&image.Report, root); len(rules) > 0 {
			image.Root = mergeBy(&image.Report, rules, image.Root, Upgrade(root), "to keep both, use "+KeepBoth)
		} else {
			add(root, "to keep both, give that file "+KeepBoth)
		}
	}
	add(readCommandLineSettings(from.CommandLine, &l.budget, &image.Report), "to keep it, repeat it there")
	if len(from.Platform) > 0 {
		add(l.readFile(yamltree.FromPlatform, File{"the platform's settings", from.Platform}, &image.Report), "to keep it, move it to landfall.steps")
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
func (l *Loader) readCloudFiles(files []File, r *yamltree.Report) *yamltree.Node {
	roots := make([]*yamltree.Node, len(files))
	for i, file := range files {
		roots[i] = l.readCloudFile(file, r)
	}
	merged := yamltree.MapNode(yamltree.Position{})
	for _, root := range slices.Backward(roots) {
		if root == nil {
			continue
		}
		root = Upgrade(root)
		rules := fileRules(r, root)
		if len(rules) == 0 {
			merged = Cover(r, root, merged, "to keep both, give this file "+KeepBoth)
			continue
		}
		ours := WithLandfall(root, merged, Overlay).Get("landfall")
		if merged = mergeBy(r, rules, merged, root, "to keep both, use "+KeepBoth); ours != nil {
			merged = merged.With("landfall", ours)
		}
	}
	return merged
}

// readCloudFile skips a file that does not parse, as cloud-init does, unless
// that could leave a volume unmounted.
func (l *Loader) readCloudFile(file File, r *yamltree.Report) *yamltree.Node {
	var own yamltree.Report
	root := l.readFile(yamltree.FromCloudImage, file, &own)
	if len(own.Errors()) == 0 || mayMount(yamltree.CleanText(string(file.Data))) {
		r.Take(&own)
		return root
	}
	for _, e := range own.Errors() {
		r.Keep(e.Skip("; so the file is skipped, as in cloud-init"))
	}
	return nil
}

func mayMount(text string) bool {
	return strings.Contains(text, "mounts") || strings.Contains(text, "landfall") || strings.Contains(text, "\x00")
}

// readFile parses a file of settings, which may be a template. It returns nil if there are none.
func (l *Loader) readFile(from yamltree.Origin, file File, r *yamltree.Report) (root *yamltree.Node) {
	doc := yamltree.Document{Origin: from, File: file.Name, Text: yamltree.CleanText(string(file.Data)), Budget: &l.budget}
	var own yamltree.Report
	defer r.Take(&own)
	own.Guard(doc.Whole(), func() {
		if detect(doc.Text) == typeTemplate {
			doc = l.renderFile(doc, &own)
		}
		root = yamltree.ParseSettings(doc, &own)
	})
	return root
}

// renderFile falls back on the text as it is written, as cloud-init does.
func (l *Loader) renderFile(doc yamltree.Document, r *yamltree.Report) yamltree.Document {
	var own yamltree.Report
	rendered, ok := l.render(doc, &own)
	for _, e := range own.Entries {
		if e.Severity == yamltree.Error {
			e = e.Skip("; so the file is read as it is written, as in cloud-init")
		}
		r.Keep(e)
	}
	if !ok {
		return doc
	}
	return rendered
}

// fileRules returns the merge rules of a file of the image, which may be nil.
func fileRules(r *yamltree.Report, root *yamltree.Node) mergeRules {
	if root == nil {
		return nil
	}
	rules, err := rulesOf(root)
	if err != nil {
		r.Skipf(rulesPlace(root), yamltree.CodeBadValue, "is ignored, because it %v", err)
		return nil
	}
	return rules
}
