package layers

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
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
	// typeNodeadm is for EKS's nodeadm, which reads the user-data itself.
	typeNodeadm = "application/node.eks.aws"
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
	if TemplateKind(text) == "jinja" {
		return typeTemplate
	}
	return ""
}

// part is a piece of user-data, and what its container says about it.
type part struct {
	yamltree.Document
	mediaType, filename, mergeType string
	// guessed marks a part that is taken for cloud-config, unless it is only words.
	guessed bool
}

// reader unpacks one user-data or vendor-data into a layer.
type reader struct {
	Layer
	*Loader
	// leaves counts the parts that hold no others, as cloud-init numbers them.
	leaves    int
	including []string
}

// ReadLayer unpacks and merges one user-data or vendor-data.
func (l *Loader) ReadLayer(from yamltree.Origin, name string, data []byte) *Layer {
	doc := yamltree.Document{Origin: from, File: name, Text: string(data), Budget: &l.budget}
	r := reader{Loader: l, Layer: Layer{Root: yamltree.MapNode(doc.At(1, 1)), Rescued: yamltree.MapNode(doc.At(1, 1))}}
	r.Guard(doc.Whole(), func() {
		if r.admit(doc.Whole(), 0, len(doc.Text)) {
			r.readPart(part{Document: doc}, 0)
		}
		r.Root = Upgrade(r.Root)
	})
	return &r.Layer
}

func (r *reader) spend(what yamltree.Resource, amount int, at yamltree.Place) bool {
	return r.budget.Spend(what, amount, at, &r.Report)
}

// admit counts a part and its new bytes against the limits.
func (r *reader) admit(at yamltree.Place, depth, size int) bool {
	if depth > yamltree.MaxNesting {
		r.Stopf(at, yamltree.CodeTooLarge, "the parts nest over %d deep", yamltree.MaxNesting)
	}
	return r.spend(yamltree.UnpackedBytes, size, at) && r.spend(yamltree.PartCount, 1, at)
}

func (r *reader) nextPartName() string { return fmt.Sprintf("part-%03d", r.leaves+1) }

func (r *reader) readPart(p part, depth int) {
	if yamltree.IsGzip(p.Text) {
		r.readGzip(p, depth)
		return
	}
	p.Text = yamltree.CleanText(p.Text)
	switch p.mediaType {
	case "", "text/plain", "text/x-not-multipart", "application/octet-stream":
		r.dropDocumentMarker(&p.Document)
		p.mediaType = cmp.Or(detect(p.Text), p.mediaType)
	case typeScript:
		p.mediaType = cmp.Or(detect(p.Text), p.mediaType)
	case typeConfig, typeBoothook:
		if detect(p.Text) == typeTemplate {
			p.mediaType = typeTemplate
		}
	}
	switch {
	case p.mediaType == typeBoothook && p.filename == InstallerName: // Landfall is here already
	case p.mediaType == WrappedType:
		if r.admit(p.Start(), depth, 0) {
			r.readPart(part{Document: p.Inner("wrapped", p.Text)}, depth+1)
		}
	case p.mediaType == typeInclude, p.mediaType == typeIncludeOnce:
		r.readIncludes(p, depth)
	case p.mediaType == typeArchive:
		r.readArchive(p, depth)
	case p.mediaType == "" && isMIME(p.Document):
		if depth == 0 || r.admit(p.Start(), depth, 0) {
			r.readMessage(trimLeadingSpace(p.Document), depth)
		}
	default:
		p.filename = cmp.Or(p.filename, r.nextPartName())
		r.leaves++
		r.readLeaf(p)
	}
}

func (r *reader) readGzip(p part, depth int) {
	at := p.Whole()
	text, err := yamltree.Gunzip(p.Text, yamltree.MaxSize)
	switch {
	case !r.admit(at, depth, max(len(text)-len(p.Text), 0)), !r.spend(yamltree.HandledBytes, len(text), at):
	case errors.Is(err, yamltree.ErrTooLarge):
		r.spend(yamltree.UnpackedBytes, len(text), at)
	case err != nil:
		r.Errorf(at, yamltree.CodeEncoding, "the gzip data is damaged or cut short: %v", err)
	default:
		if p.Offset > 0 {
			p.Document = p.Inner(cmp.Or(p.filename, r.nextPartName()), "")
		}
		if strings.HasPrefix(p.mediaType, "application/") {
			p.mediaType = ""
		}
		p.Text = text
		r.readPart(p, depth+1)
	}
}

func (r *reader) readLeaf(p part) {
	if strings.TrimSpace(p.Text) == "" {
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
		if text := strings.TrimLeft(p.Text, " \t\n"); detect(text) == typeBoothook {
			p.Text = text[len("#cloud-boothook"):]
		}
		r.Boothooks = append(r.Boothooks, newScript(p, r.Boothooks))
	case typeNodeadm:
	case typeHandler:
		r.Warnf(p.Start(), yamltree.CodeUnsupported, "a part handler is Python code for cloud-init, and is not run")
	default:
		r.explainUnknown(p)
	}
}
