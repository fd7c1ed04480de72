package userdata

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Media types of the parts of user-data.
const (
	typeConfig      = "text/cloud-config"
	typeArchive     = "text/cloud-config-archive"
	typePatch       = "text/cloud-config-jsonp"
	typeScript      = "text/x-shellscript"
	typeBoothook    = "text/cloud-boothook"
	typeInclude     = "text/x-include-url"
	typeIncludeOnce = "text/x-include-once-url"
	typeTemplate    = "text/jinja2"
	typeHandler     = "text/part-handler"
)

// The two parts of what "agent wrap" prints.
const (
	// WrappedType marks user-data that cloud-init must leave to Landfall.
	WrappedType = "text/x-landfall-user-data"
	// InstallerName is the boothook with which cloud-init installs Landfall.
	InstallerName = "landfall-install"
)

// detect returns the media type that the text's first line gives, or "".
func detect(text string) string {
	text = strings.TrimLeft(text, " \t\r\n")
	text = strings.ToLower(text[:min(len(text), 32)])
	// A prefix of another comes after it.
	for _, format := range [][2]string{
		{"#cloud-config-archive", typeArchive}, {"#cloud-config-jsonp", typePatch}, {"#cloud-config", typeConfig},
		{"#include-once", typeIncludeOnce}, {"#include", typeInclude}, {"#cloud-boothook", typeBoothook},
		{"#part-handler", typeHandler}, {"#!", typeScript},
	} {
		if strings.HasPrefix(text, format[0]) {
			return format[1]
		}
	}
	if templateKind(text) == "jinja" {
		return typeTemplate
	}
	return ""
}

// part is a piece of user-data, and what its container says about it.
type part struct {
	document
	mediaType, filename, mergeType string
	// guessed marks a part that is taken for cloud-config, unless it is only words.
	guessed bool
}

// reader unpacks one user-data or vendor-data into a layer.
type reader struct {
	layer
	*loader
	// leaves counts the parts that hold no others, as cloud-init numbers them.
	leaves    int
	including []string
}

// readLayer unpacks and merges one user-data or vendor-data.
func (l *loader) readLayer(from origin, name string, data []byte) *layer {
	doc := document{origin: from, file: name, text: string(data), budget: &l.budget}
	r := reader{loader: l, layer: layer{root: mapNode(doc.at(1, 1)), rescued: mapNode(doc.at(1, 1))}}
	r.guard(doc.whole(), func() {
		if r.admit(doc.whole(), 0, len(doc.text)) {
			r.readPart(part{document: doc}, 0)
		}
		r.root = upgrade(r.root)
	})
	return &r.layer
}

func (r *reader) spend(what resource, amount int, at place) bool {
	return r.budget.spend(what, amount, at, &r.report)
}

// admit counts a part and its new bytes against the limits.
func (r *reader) admit(at place, depth, size int) bool {
	if depth > maxNesting {
		r.stopf(at, codeTooLarge, "the parts nest over %d deep", maxNesting)
	}
	return r.spend(unpackedBytes, size, at) && r.spend(partCount, 1, at)
}

func (r *reader) nextPartName() string { return fmt.Sprintf("part-%03d", r.leaves+1) }

func (r *reader) readPart(p part, depth int) {
	if isGzip(p.text) {
		r.readGzip(p, depth)
		return
	}
	p.text = cleanText(p.text)
	switch p.mediaType {
	case "", "text/plain", "text/x-not-multipart", "application/octet-stream":
		r.dropDocumentMarker(&p.document)
		p.mediaType = cmp.Or(detect(p.text), p.mediaType)
	case typeScript:
		p.mediaType = cmp.Or(detect(p.text), p.mediaType)
	case typeConfig, typeBoothook:
		if detect(p.text) == typeTemplate {
			p.mediaType = typeTemplate
		}
	}
	switch {
	case p.mediaType == typeBoothook && p.filename == InstallerName: // Landfall is here already
	case p.mediaType == WrappedType:
		if r.admit(p.start(), depth, 0) {
			r.readPart(part{document: p.inner("wrapped", p.text)}, depth+1)
		}
	case p.mediaType == typeInclude, p.mediaType == typeIncludeOnce:
		r.readIncludes(p, depth)
	case p.mediaType == typeArchive:
		r.readArchive(p, depth)
	case p.mediaType == "" && isMIME(p.document):
		if depth == 0 || r.admit(p.start(), depth, 0) {
			r.readMessage(trimLeadingSpace(p.document), depth)
		}
	default:
		p.filename = cmp.Or(p.filename, r.nextPartName())
		r.leaves++
		r.readLeaf(p)
	}
}

func (r *reader) readGzip(p part, depth int) {
	at := p.whole()
	text, err := gunzip(p.text, MaxSize)
	switch {
	case !r.admit(at, depth, max(len(text)-len(p.text), 0)), !r.spend(handledBytes, len(text), at):
	case errors.Is(err, errTooLarge):
		r.spend(unpackedBytes, len(text), at)
	case err != nil:
		r.errorf(at, codeEncoding, "the gzip data is damaged or cut short: %v", err)
	default:
		if p.offset > 0 {
			p.document = p.inner(cmp.Or(p.filename, r.nextPartName()), "")
		}
		if strings.HasPrefix(p.mediaType, "application/") {
			p.mediaType = ""
		}
		p.text = text
		r.readPart(p, depth+1)
	}
}

func (r *reader) readLeaf(p part) {
	if strings.TrimSpace(p.text) == "" {
		return
	}
	switch p.mediaType {
	case typeConfig:
		r.readConfig(p)
	case typePatch:
		r.readPatch(p)
	case typeTemplate, "text/jinja":
		r.readTemplate(p)
	case typeScript:
		r.addScript(p, "")
	case typeScript + "-per-boot", typeScript + "-per-instance", typeScript + "-per-once":
		r.addScript(p, strings.TrimPrefix(p.mediaType, typeScript+"-per-"))
	case typeBoothook:
		if text := strings.TrimLeft(p.text, " \t\n"); detect(text) == typeBoothook {
			p.text = text[len("#cloud-boothook"):]
		}
		r.boothooks = append(r.boothooks, newScript(p, r.boothooks))
	case typeHandler:
		r.warnf(p.start(), codeUnsupported, "a part handler is Python code for cloud-init, and is not run")
	default:
		r.explainUnknown(p)
	}
}
