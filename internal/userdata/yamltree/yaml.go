package yamltree

import (
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Document is text, and where its lines were written.
type Document struct {
	Origin Origin
	File   string
	Text   string
	// Offset is the number of the file's lines that come before the text.
	Offset int
	// Lines gives, for rendered text, the template's line for each of its own.
	Lines []int
	// Budget is the load's. A document that is read alone needs none.
	Budget *Budget
}

// Inner is a document that was packed inside doc, and has lines of its own.
func (doc Document) Inner(name, text string) Document {
	return Document{Origin: doc.Origin, File: Brief(doc.File + " (" + Brief(name) + ")"), Text: text, Budget: doc.Budget}
}

// Whole is the place of the document itself.
func (doc Document) Whole() Place {
	return Place{Position: Position{Origin: doc.Origin, File: doc.File}}
}

// At is the position in the file of a line and column of the text.
func (doc Document) At(line, column int) Position {
	if len(doc.Lines) > 0 {
		line = doc.Lines[min(max(line, 1), len(doc.Lines))-1]
	}
	return Position{doc.Origin, doc.File, doc.Offset + line, column}
}

// Line is the place where a line of the text starts.
func (doc Document) Line(line int) Place { return Place{Position: doc.At(line, 1)} }

// Start is the place of the first line that is not blank.
func (doc Document) Start() Place {
	blank := len(doc.Text) - len(strings.TrimLeft(doc.Text, " \t\r\n"))
	return doc.Line(1 + strings.Count(doc.Text[:blank], "\n"))
}

// ParseYAML returns the document's value, or nil if it is empty or has an error.
func ParseYAML(doc Document, r *Report) *Node {
	if !utf8.ValidString(doc.Text) {
		r.Errorf(doc.Line(firstInvalidLine(doc.Text)), CodeEncoding,
			"this line is not UTF-8, and may be Latin-1 or Windows-1252; save the file as UTF-8")
		return nil
	}
	if doc.Budget == nil {
		doc.Budget = new(Budget)
	}
	if !doc.Budget.Spend(separatorCount, countSeparators(doc.Text), doc.Start(), r) {
		return nil
	}
	roots, err := readDocuments(doc.Text)
	switch {
	case err != nil:
		reportSyntax(doc, err, r)
		return nil
	case len(roots) == 0:
		return nil
	case len(roots) > 1:
		r.Errorf(doc.Line(roots[1].Line), CodeSyntax, "a second YAML document starts here; remove the --- line, or send the two as MIME parts")
		return nil
	}
	b := builder{doc: doc, report: r}
	root := b.build(roots[0].Content[0], 0)
	if r.Stopped {
		return nil
	}
	return root
}

// Reread parses a document again, or a piece of one, to explain or soften a
// mistake. It reports nothing, and returns nil if the budget does not allow it.
func Reread(doc Document) *Node {
	shared := doc.Budget
	if !shared.MayReread(doc.Text) {
		return nil
	}
	// Its own budget has no room for the search for a syntax error's line.
	doc.Budget = &Budget{reread: maxReread}
	root := ParseYAML(doc, new(Report))
	shared.reread += 32*doc.Budget.used[nodeCount] + doc.Budget.used[HandledBytes]
	return root
}

// readDocuments returns the first two documents that are not empty.
func readDocuments(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for len(roots) < 2 {
		root := new(yaml.Node)
		if err := decoder.Decode(root); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(root.Content) > 0 && root.Content[0].ShortTag() != "!!null" {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// builder turns the library's nodes into ours, expanding aliases and merge keys.
type builder struct {
	doc    Document
	report *Report
	bytes  int
}

func (b *builder) build(in *yaml.Node, depth int) *Node {
	out := &Node{Position: b.doc.At(in.Line, in.Column)}
	at := Place{Position: out.Position}
	if b.bytes += len(in.Value); b.bytes > MaxSize || depth > MaxDepth {
		b.report.Stopf(at, CodeTooLarge, "with its aliases expanded, the document has over %d levels or %d MiB", MaxDepth, MaxSize>>20)
	}
	if b.report.Stopped || !b.doc.Budget.Spend(nodeCount, 1, at, b.report) || !b.doc.Budget.Spend(HandledBytes, len(in.Value), at, b.report) {
		return out
	}
	switch in.Kind {
	case yaml.AliasNode:
		return b.build(in.Alias, depth+1)
	case yaml.SequenceNode:
		out.Kind = List
		for _, item := range in.Content {
			out.Items = append(out.Items, b.build(item, depth+1))
		}
	case yaml.MappingNode:
		b.buildMapping(out, in, depth)
	default:
		b.buildScalar(out, in)
	}
	return out
}

func (b *builder) buildScalar(out *Node, in *yaml.Node) {
	out.Text, out.Plain = in.Value, in.Style == 0
	at := Place{Position: out.Position}
	if out.Plain && strings.IndexAny(out.Text, curlyQuotes) == 0 {
		b.report.Warnf(at, CodeEncoding, curlyQuotesMessage)
	}
	if in.Style == 0 && hasStrayNoBreakSpace(out.Text) {
		b.report.Errorf(at, CodeEncoding, noBreakSpaceMessage)
	}
	if in.Style&yaml.TaggedStyle == 0 {
		return
	}
	switch in.Tag {
	case "!!binary":
		var err error
		if out.Text, err = DecodeLooseBase64(in.Value, b.report, at); err != nil {
			b.report.Errorf(at, CodeEncoding, "the !!binary value is not valid base64")
		}
	case "!!int", "!!bool", "!!float", "!!null":
		out.Plain = true
	case "!!str", "!!python/unicode", "!!timestamp":
	default:
		b.report.Errorf(at, CodeSyntax, "a value that starts with ! is a YAML tag; put it in quotes")
	}
}

func (b *builder) buildMapping(out *Node, in *yaml.Node, depth int) {
	out.Kind = Mapping
	var inherited []Pair
	index := map[string]int{}
	for entry := range slices.Chunk(in.Content, 2) {
		key, value := b.build(entry[0], depth+1), b.build(entry[1], depth+1)
		i, repeated := index[key.Text]
		switch {
		case b.report.Stopped:
			return
		case key.Kind != Scalar:
			b.report.Errorf(Place{Position: key.Position}, CodeSyntax,
				"a key must be text; if this is {{ ... }}, a template needs '## template: jinja' as its first line")
		case key.Plain && key.Text == "<<":
			inherited = append(inherited, b.inherit(value)...)
		case repeated:
			b.report.Warnf(Place{key.Position, key.Text}, codeDuplicateKey,
				"the key is also on line %d; only this last one counts", out.Pairs[i].Line)
			out.Pairs[i] = Pair{key.Text, key.Position, value}
		default:
			index[key.Text] = len(out.Pairs)
			out.Pairs = append(out.Pairs, Pair{key.Text, key.Position, value})
		}
	}
	for _, p := range inherited {
		if _, own := index[p.Key]; !own {
			index[p.Key] = len(out.Pairs)
			out.Pairs = append(out.Pairs, p)
		}
	}
}

func (b *builder) inherit(value *Node) []Pair {
	var pairs []Pair
	for _, parent := range value.Elements() {
		if parent.Kind != Mapping {
			b.report.Errorf(Place{parent.Position, "<<"}, CodeWrongType, "needs a mapping, not %s", parent.Describe())
		}
		pairs = append(pairs, parent.Pairs...)
	}
	return pairs
}

// ParseSettings parses a document that must be a mapping. It returns nil if there is none.
func ParseSettings(doc Document, r *Report) *Node { return AsSettings(ParseYAML(doc, r), r) }

// AsSettings returns root if it is a mapping, and else reports it.
func AsSettings(root *Node, r *Report) *Node {
	if root == nil || root.Kind == Mapping {
		return root
	}
	if reported := root.Plain && hasStrayNoBreakSpace(root.Text); !reported {
		r.Errorf(Place{Position: root.Position}, CodeWrongType, "cloud-config is a mapping of 'key: value' lines, not %s", root.Describe())
	}
	return nil
}
