package layers

import (
	"cmp"
	"io"
	"mime"
	"mime/quotedprintable"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// MIME is read here and not by mime/multipart, which cannot say on which line a
// part began and refuses much that people write and cloud-init accepts.

// headers maps lower-case names to values.
type headers map[string]string

// cutHeaders splits a message into its headers and its body. The body starts
// after a blank line, or at the first line that is not a header.
func cutHeaders(doc yamltree.Document) (headers, yamltree.Document) {
	const longest = 8 << 10
	wanted := []string{"mime-version", "content-type", "content-disposition", "content-transfer-encoding", "merge-type", "x-merge-type", "launch-index"}
	found := headers{}
	text, last, start, end := doc.Text, "", 0, 0
	for line := range strings.Lines(text) {
		name, _, isHeader := strings.Cut(line, ":")
		blank := strings.TrimSpace(line) == ""
		folded := last != "" && (line[0] == ' ' || line[0] == '\t')
		if !blank && !folded && (last != "" || !strings.HasPrefix(line, "From ")) {
			if !isHeader || name == "" || strings.ContainsAny(name, " \t#") {
				break
			}
			last, start = strings.ToLower(name), end+len(name)+1
		}
		end += len(line)
		doc.Offset++
		if blank {
			break
		}
		if slices.Contains(wanted, last) {
			found[last] = text[start:min(end, start+longest)]
		}
	}
	for name, value := range found {
		found[name] = strings.Join(yamltree.SplitAt(value, "\n"), " ")
	}
	doc.Text = text[end:]
	return found, doc
}

func trimLeadingSpace(doc yamltree.Document) yamltree.Document {
	trimmed := strings.TrimLeft(doc.Text, " \t\r\n")
	doc.Offset += strings.Count(doc.Text[:len(doc.Text)-len(trimmed)], "\n")
	doc.Text = trimmed
	return doc
}

func isMIME(doc yamltree.Document) bool {
	found, _ := cutHeaders(trimLeadingSpace(doc))
	return found["mime-version"] != "" || strings.HasPrefix(strings.ToLower(found["content-type"]), "multipart/")
}

// value returns a header's value in lower case, without its parameters.
func (h headers) value(name string) string {
	value, _, _ := strings.Cut(h[name], ";")
	return strings.ToLower(strings.TrimSpace(value))
}

func (h headers) parameter(name, parameter string) string {
	if _, parameters, err := mime.ParseMediaType(h[name]); err == nil {
		return parameters[parameter]
	}
	// People leave out the quotes that a value such as ==BOUNDARY== needs.
	for _, piece := range yamltree.SplitAt(h[name], ";") {
		if key, value, _ := strings.Cut(piece, "="); strings.EqualFold(strings.TrimSpace(key), parameter) {
			return strings.Trim(value, `" `)
		}
	}
	return ""
}

// splitMultipart returns the parts of a body. The closing boundary may be missing.
func splitMultipart(body yamltree.Document, boundary string) []yamltree.Document {
	var parts []yamltree.Document
	start, end, number := -1, 0, 0
	part, opening, closing := body, "--"+boundary, "--"+boundary+"--"
	flush := func() {
		if start >= 0 {
			// The line end before a boundary belongs to the boundary.
			part.Text = strings.TrimSuffix(strings.TrimSuffix(body.Text[start:end], "\n"), "\r")
			parts = append(parts, part)
		}
	}
	for line := range strings.Lines(body.Text) {
		number++
		switch strings.TrimRight(line, " \t\r\n") {
		case opening:
			flush()
			start, part.Offset = end+len(line), body.Offset+number
		case closing:
			flush()
			return parts
		}
		if end += len(line); len(parts) > yamltree.MaxParts {
			break
		}
	}
	flush()
	return parts
}

func (r *reader) readMessage(message yamltree.Document, depth int) {
	found, body := cutHeaders(message)
	if !strings.HasPrefix(found.value("content-type"), "multipart/") {
		r.readBody(found, body, message.Start(), depth)
		return
	}
	if !r.spend(yamltree.HandledBytes, len(body.Text), message.Start()) {
		return
	}
	parts := splitMultipart(body, found.parameter("content-type", "boundary"))
	if len(parts) > yamltree.MaxParts {
		// Even if they are blank, since what follows them was not split off.
		r.spend(yamltree.PartCount, len(parts), message.Start())
	}
	if len(parts) == 0 {
		r.Errorf(message.Start(), yamltree.CodeSyntax, "no line of the MIME message is -- followed by the boundary that its Content-Type gives")
	}
	for _, part := range parts {
		if strings.TrimSpace(part.Text) != "" && r.admit(part.Start(), depth, 0) {
			r.readMessage(part, depth+1)
		}
	}
}

func (r *reader) readBody(found headers, body yamltree.Document, at yamltree.Place, depth int) {
	p := part{
		Document:  body,
		mediaType: found.value("content-type"),
		filename:  cmp.Or(found.parameter("content-disposition", "filename"), found.parameter("content-type", "name")),
		mergeType: cmp.Or(found["merge-type"], found["x-merge-type"]),
	}
	if found["launch-index"] != "" {
		r.Warnf(at, yamltree.CodeUnsupported, "Launch-Index is not supported, so the part applies to every machine")
	}
	switch encoding := found.value("content-transfer-encoding"); encoding {
	case "base64", "quoted-printable":
		text, err := decodeTransfer(encoding, body.Text)
		if err != nil {
			r.Errorf(at, yamltree.CodeEncoding, "the part is not valid %s, as its Content-Transfer-Encoding says", encoding)
			return
		}
		if !r.spend(yamltree.HandledBytes, len(text), at) {
			return
		}
		p.Document = body.Inner(cmp.Or(p.filename, r.nextPartName()), text)
	}
	r.readPart(p, depth+1)
}

func decodeTransfer(encoding, text string) (string, error) {
	if encoding == "base64" {
		return yamltree.DecodeBase64(text)
	}
	data, err := io.ReadAll(quotedprintable.NewReader(strings.NewReader(text)))
	return string(data), err
}
