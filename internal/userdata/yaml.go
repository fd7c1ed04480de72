package userdata

import (
	"errors"
	"io"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Limits on a document once its aliases are expanded.
const (
	maxNodes = 200_000
	maxDepth = 64
	// maxSeparators bounds the parser's own memory, before any node exists.
	maxSeparators = 1_000_000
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
}

func (doc document) at(line, column int) position {
	if len(doc.lines) > 0 {
		line = doc.lines[min(max(line, 1), len(doc.lines))-1]
	}
	return position{doc.origin, doc.file, doc.offset + line, column}
}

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
	if countSeparators(doc.text) > maxSeparators {
		r.errorf(doc.start(), codeTooLarge, "the document has over %d lines and entries; fetch large files with write_files' source", maxSeparators)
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
	if b.tooLarge {
		return nil
	}
	return root
}

func countSeparators(text string) int {
	count := 0
	for _, separator := range []string{"\n", ",", "- ", ": ", "? "} {
		count += strings.Count(text, separator)
	}
	return count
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

func reportSyntax(doc document, err error, r *report) {
	problem, number := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if rest, ok := strings.CutPrefix(problem, "line "); ok {
		var digits string
		digits, problem, _ = strings.Cut(rest, ": ")
		number, _ = strconv.Atoi(digits)
	}
	lines := strings.SplitAfter(doc.text, "\n")
	// The parser names the line where the enclosing block began. The line at
	// fault is the last of the shortest beginning that fails in the same way.
	if len(doc.text) < 1<<18 {
		number = 1 + sort.Search(len(lines), func(i int) bool {
			_, partial := readDocuments(strings.Join(lines[:i+1], ""))
			return partial != nil && partial.Error() == err.Error()
		})
	}
	number = min(max(number, 1), len(lines))
	// After "key:" and a no-break space, the parser only stumbles on the next line.
	if number > 1 && strings.Contains(lines[number-2], ":"+noBreakSpace) {
		number--
	}
	line := lines[number-1]
	indent := len(line) - len(strings.TrimLeft(line, " "))
	r.errorf(place{position: doc.at(number, indent+1)}, codeSyntax, "%s", explainSyntax(problem, line[indent:]))
}

func explainSyntax(problem, line string) string {
	switch {
	case strings.HasPrefix(line, "\t"), strings.HasPrefix(line, "-\t"):
		return "this line is indented with a tab; YAML needs spaces"
	case strings.Contains(line, noBreakSpace):
		return noBreakSpaceMessage
	case strings.Contains(problem, "anchor"):
		// The parser's own message quotes the value, which may be a password.
		return "a value that starts with * names an anchor, and there is no such anchor; put the value in quotes"
	case strings.Contains(problem, "alphabetic or numeric"):
		return "a value that starts with * or & must be in quotes"
	case strings.Contains(problem, "control characters"):
		return "this line has a control character; remove it, or write it as an escape in double quotes"
	case strings.Contains(problem, "end of stream"):
		return "a quote opened here is never closed"
	case strings.Contains(line, "{{"), strings.HasPrefix(line, "{%"):
		return "not valid YAML: " + problem + "; a template needs '## template: jinja' as its first line"
	case strings.Contains(line, "${"), strings.HasPrefix(line, "%{"):
		return "not valid YAML: " + problem + "; if this is a Terraform template, render it first"
	case strings.ContainsAny(line, curlyQuotes):
		return "not valid YAML: " + problem + "; " + curlyQuotesMessage
	case strings.Contains(problem, "escape"), strings.Contains(problem, "hexdecimal"):
		return "not valid YAML: " + problem + "; double the backslash, or use single quotes"
	}
	return "not valid YAML: " + problem + "; check the indentation, and quote text that holds ': ' or starts with a symbol"
}

// builder turns the library's nodes into ours, expanding aliases and merge keys.
type builder struct {
	doc          document
	report       *report
	nodes, bytes int
	tooLarge     bool
}

func (b *builder) build(in *yaml.Node, depth int) *node {
	out := &node{position: b.doc.at(in.Line, in.Column)}
	b.nodes++
	b.bytes += len(in.Value)
	if !b.tooLarge && (b.nodes > maxNodes || b.bytes > MaxSize || depth > maxDepth) {
		b.tooLarge = true
		b.report.errorf(place{position: out.position}, codeTooLarge,
			"with its aliases expanded, the document has over %d values, %d levels or %d MiB", maxNodes, maxDepth, MaxSize>>20)
	}
	if b.tooLarge {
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
		case b.tooLarge:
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
