package layers

import (
	"reflect"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// readConfig merges a part of cloud-config into those before it.
func (r *reader) readConfig(p part) {
	root := yamltree.ParseYAML(p.Document, &r.Report)
	if p.guessed && root.Is(yamltree.Scalar) {
		p.mediaType = ""
		r.explainUnknown(p)
		return
	}
	r.Texts = append(r.Texts, p.Text)
	if root = yamltree.AsSettings(root, &r.Report); root == nil {
		r.Rescued = WithLandfall(r.Rescued, r.rescue(p.Document), Overlay)
		return
	}
	rules, err := rulesOf(root)
	if err != nil {
		r.Errorf(rulesPlace(root), yamltree.CodeBadValue, "%v", err)
	}
	if err := rules.addText(p.mergeType); err != nil {
		r.Errorf(yamltree.Place{Position: p.Start().Position, Key: "Merge-Type"}, yamltree.CodeBadValue, "%v", err)
	}
	if len(rules) > 0 {
		r.setRoot(mergeBy(&r.Report, rules, r.Root, root, "to keep both, use "+KeepBoth), p.Start())
		return
	}
	r.warnOfReplaced(root)
	r.setRoot(WithLandfall(r.Root, root, defaultMergeRules().merge), p.Start())
}

func (r *reader) setRoot(root *yamltree.Node, at yamltree.Place) {
	nodes, bytes, fits := yamltree.Measure(root)
	if !fits {
		r.Stopf(at, yamltree.CodeTooLarge, "the parts come to over %d values, %d levels or %d MiB", yamltree.MaxNodes, yamltree.MaxDepth, yamltree.MaxSize>>20)
	} else if r.spend(yamltree.MergedCount, nodes+bytes/256, at) {
		r.Root = root
	}
}

func (r *reader) warnOfReplaced(later *yamltree.Node) {
	mergePairs(r.Root, later, func(e, l yamltree.Pair) *yamltree.Node {
		if e.Key != "landfall" && e.Value.Kind != yamltree.Scalar && !reflect.DeepEqual(e.Value.Value(), l.Value.Value()) {
			r.Warnf(yamltree.Place{Position: e.Position, Key: e.Key}, yamltree.CodeReplaced,
				"is replaced by a later part (%s:%d), as in cloud-init; to keep both, give that part %s", l.File, l.Line, KeepBoth)
		}
		return l.Value
	})
}

func (r *reader) readPatch(p part) {
	r.Texts = append(r.Texts, p.Text)
	patch := yamltree.ParseYAML(p.Document, &r.Report)
	for _, operation := range patch.Elements() {
		at := yamltree.Place{Position: operation.Position}
		if !r.admit(at, 0, 0) {
			return
		}
		root, err := applyPatch(r.Root, operation)
		if err != nil {
			r.Errorf(at, yamltree.CodeBadValue, "cannot apply this operation of the JSON patch: %v", err)
			return
		}
		r.setRoot(root, at)
	}
}
