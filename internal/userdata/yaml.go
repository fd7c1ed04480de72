package userdata

import (
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// document is text, and where its lines were written.
type document struct {
	origin origin
	file   string
	text   string
	// offset is the number of the file's lines that come before the text.
	offset int
	// lines gives, for rendered text, the template's line for each of its own.
	lines []int
	// budget is the load's. A document that is read alone needs none.
	budget *budget
}

// inner is a document that was packed inside doc, and has lines of its own.
func (doc document) inner(name, text string) document {
	return document{origin: doc.origin, file: brief(doc.file + " (" + brief(name) + ")"), text: text, budget: doc.budget}
}

// whole is the place of the document itself.
func (doc document) whole() place {
	return place{position: position{origin: doc.origin, file: doc.file}}
}

// at is the position in the file of a line and column of the text.
func (doc document) at(line, column int) position {
	if len(doc.lines) > 0 {
		line = doc.lines[min(max(line, 1), len(doc.lines))-1]
	}
	return position{doc.origin, doc.file, doc.offset + line, column}
}

// line is the place where a line of the text starts.
func (doc document) line(line int) place { return place{position: doc.at(line, 1)} }

// start is the place of the first line that is not blank.
func (doc document) start() place {
	blank := len(doc.text) - len(strings.TrimLeft(doc.text, " \t\r\n"))
	return doc.line(1 + strings.Count(doc.text[:blank], "\n"))
}

// parseYAML returns the document's value, or nil if it is empty or has an error.
func parseYAML(doc document, r *report) *node {
	if !utf8.ValidString(doc.text) {
		r.errorf(doc.line(firstInvalidLine(doc.text)), codeEncoding,
			"this line is not UTF-8, and may be Latin-1 or Windows-1252; save the file as UTF-8")
		return nil
	}
	if doc.budget == nil {
		doc.budget = new(budget)
	}
	if !doc.budget.spend(separatorCount, countSeparators(doc.text), doc.start(), r) {
		return nil
	}
	roots, err := readDocuments(doc.text)
	switch {
	case err != nil:
		reportSyntax(doc, err, r)
		return nil
	case len(roots) == 0:
		return nil
	case len(roots) > 1:
		r.errorf(doc.line(roots[1].Line), codeSyntax, "a second YAML document starts here; remove the --- line, or send the two as MIME parts")
		return nil
	}
	b := builder{doc: doc, report: r}
	root := b.build(roots[0].Content[0], 0)
	if r.stopped {
		return nil
	}
	return root
}

// reread parses a document again, or a piece of one, to explain or soften a
// mistake. It reports nothing, and returns nil if the budget does not allow it.
func reread(doc document) *node {
	shared := doc.budget
	if !shared.mayReread(doc.text) {
		return nil
	}
	// Its own budget has no room for the search for a syntax error's line.
	doc.budget = &budget{reread: maxReread}
	root := parseYAML(doc, new(report))
	shared.reread += 32*doc.budget.used[nodeCount] + doc.budget.used[handledBytes]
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
	doc    document
	report *report
	bytes  int
}

func (b *builder) build(in *yaml.Node, depth int) *node {
	out := &node{position: b.doc.at(in.Line, in.Column)}
	at := place{position: out.position}
	if b.bytes += len(in.Value); b.bytes > MaxSize || depth > maxDepth {
		b.report.stopf(at, codeTooLarge, "with its aliases expanded, the document has over %d levels or %d MiB", maxDepth, MaxSize>>20)
	}
	if b.report.stopped || !b.doc.budget.spend(nodeCount, 1, at, b.report) || !b.doc.budget.spend(handledBytes, len(in.Value), at, b.report) {
		return out
	}
	switch in.Kind {
	case yaml.AliasNode:
		return b.build(in.Alias, depth+1)
	case yaml.SequenceNode:
		out.kind = list
		for _, item := range in.Content {
			out.items = append(out.items, b.build(item, depth+1))
		}
	case yaml.MappingNode:
		b.buildMapping(out, in, depth)
	default:
		b.buildScalar(out, in)
	}
	return out
}

func (b *builder) buildScalar(out *node, in *yaml.Node) {
	out.text, out.plain = in.Value, in.Style == 0
	at := place{position: out.position}
	if out.plain && strings.IndexAny(out.text, curlyQuotes) == 0 {
		b.report.warnf(at, codeEncoding, curlyQuotesMessage)
	}
	if in.Style == 0 && hasStrayNoBreakSpace(out.text) {
		b.report.errorf(at, codeEncoding, noBreakSpaceMessage)
	}
	if in.Style&yaml.TaggedStyle == 0 {
		return
	}
	switch in.Tag {
	case "!!binary":
		var err error
		if out.text, err = decodeLooseBase64(in.Value, b.report, at); err != nil {
			b.report.errorf(at, codeEncoding, "the !!binary value is not valid base64")
		}
	case "!!int", "!!bool", "!!float", "!!null":
		out.plain = true
	case "!!str", "!!python/unicode", "!!timestamp":
	default:
		b.report.errorf(at, codeSyntax, "a value that starts with ! is a YAML tag; put it in quotes")
	}
}

func (b *builder) buildMapping(out *node, in *yaml.Node, depth int) {
	out.kind = mapping
	var inherited []pair
	index := map[string]int{}
	for entry := range slices.Chunk(in.Content, 2) {
		key, value := b.build(entry[0], depth+1), b.build(entry[1], depth+1)
		i, repeated := index[key.text]
		switch {
		case b.report.stopped:
			return
		case key.kind != scalar:
			b.report.errorf(place{position: key.position}, codeSyntax,
				"a key must be text; if this is {{ ... }}, a template needs '## template: jinja' as its first line")
		case key.plain && key.text == "<<":
			inherited = append(inherited, b.inherit(value)...)
		case repeated:
			b.report.warnf(place{key.position, key.text}, codeDuplicateKey,
				"the key is also on line %d; only this last one counts", out.pairs[i].line)
			out.pairs[i] = pair{key.text, key.position, value}
		default:
			index[key.text] = len(out.pairs)
			out.pairs = append(out.pairs, pair{key.text, key.position, value})
		}
	}
	for _, p := range inherited {
		if _, own := index[p.key]; !own {
			index[p.key] = len(out.pairs)
			out.pairs = append(out.pairs, p)
		}
	}
}

func (b *builder) inherit(value *node) []pair {
	var pairs []pair
	for _, parent := range value.elements() {
		if parent.kind != mapping {
			b.report.errorf(place{parent.position, "<<"}, codeWrongType, "needs a mapping, not %s", parent.describe())
		}
		pairs = append(pairs, parent.pairs...)
	}
	return pairs
}

// parseSettings parses a document that must be a mapping. It returns nil if there is none.
func parseSettings(doc document, r *report) *node { return asSettings(parseYAML(doc, r), r) }

// asSettings returns root if it is a mapping, and else reports it.
func asSettings(root *node, r *report) *node {
	if root == nil || root.kind == mapping {
		return root
	}
	if reported := root.plain && hasStrayNoBreakSpace(root.text); !reported {
		r.errorf(place{position: root.position}, codeWrongType, "cloud-config is a mapping of 'key: value' lines, not %s", root.describe())
	}
	return nil
}
