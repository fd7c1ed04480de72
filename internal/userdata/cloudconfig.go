package userdata

import "reflect"

// readConfig merges a part of cloud-config into those before it.
func (r *reader) readConfig(p part) {
	root := parseYAML(p.document, &r.report)
	if p.guessed && root.is(scalar) {
		p.mediaType = ""
		r.explainUnknown(p)
		return
	}
	r.texts = append(r.texts, p.text)
	if root = asSettings(root, &r.report); root == nil {
		r.rescued = withLandfall(r.rescued, r.rescue(p.document), overlay)
		return
	}
	rules, err := rulesOf(root)
	if err != nil {
		r.errorf(rulesPlace(root), codeBadValue, "%v", err)
	}
	if err := rules.addText(p.mergeType); err != nil {
		r.errorf(place{p.start().position, "Merge-Type"}, codeBadValue, "%v", err)
	}
	if len(rules) > 0 {
		r.setRoot(mergeBy(&r.report, rules, r.root, root, "to keep both, use "+keepBoth), p.start())
		return
	}
	r.warnOfReplaced(root)
	r.setRoot(withLandfall(r.root, root, defaultMergeRules().merge), p.start())
}

func (r *reader) setRoot(root *node, at place) {
	nodes, bytes, fits := measure(root)
	if !fits {
		r.stopf(at, codeTooLarge, "the parts come to over %d values, %d levels or %d MiB", maxNodes, maxDepth, MaxSize>>20)
	} else if r.spend(mergedCount, nodes+bytes/256, at) {
		r.root = root
	}
}

func (r *reader) warnOfReplaced(later *node) {
	mergePairs(r.root, later, func(e, l pair) *node {
		if e.key != "landfall" && e.value.kind != scalar && !reflect.DeepEqual(e.value.value(), l.value.value()) {
			r.warnf(place{e.position, e.key}, codeReplaced,
				"is replaced by a later part (%s:%d), as in cloud-init; to keep both, give that part %s", l.file, l.line, keepBoth)
		}
		return l.value
	})
}

func (r *reader) readPatch(p part) {
	r.texts = append(r.texts, p.text)
	patch := parseYAML(p.document, &r.report)
	for _, operation := range patch.elements() {
		at := place{position: operation.position}
		if !r.admit(at, 0, 0) {
			return
		}
		root, err := applyPatch(r.root, operation)
		if err != nil {
			r.errorf(at, codeBadValue, "cannot apply this operation of the JSON patch: %v", err)
			return
		}
		r.setRoot(root, at)
	}
}
