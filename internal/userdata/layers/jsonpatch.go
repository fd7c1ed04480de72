package layers

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

var errNoSuchPath = errors.New("its path is not in the configuration so far")

// applyPatch applies one operation of a JSON Patch (RFC 6902). It works on
// nodes so that what the patch leaves alone keeps its lines.
func applyPatch(root, operation *yamltree.Node) (*yamltree.Node, error) {
	op, path, value := operation.Get("op"), operation.Get("path"), operation.Get("value")
	if !op.Is(yamltree.Scalar) || !path.Is(yamltree.Scalar) {
		return nil, errors.New("it needs op and path")
	}
	target := splitPointer(path.Text)
	if from := operation.Get("from"); from.Is(yamltree.Scalar) && (op.Text == "move" || op.Text == "copy") {
		value = LookUp(root, splitPointer(from.Text))
		if value == nil {
			return nil, errNoSuchPath
		}
		if op.Text == "move" {
			var err error
			if root, err = Edit(root, splitPointer(from.Text), "remove", nil); err != nil {
				return nil, err
			}
		}
		return Edit(root, target, "add", value)
	}
	switch {
	case op.Text == "remove":
		return Edit(root, target, op.Text, nil)
	case value != nil && (op.Text == "add" || op.Text == "replace"):
		return Edit(root, target, op.Text, value)
	case value != nil && op.Text == "test":
		if found := LookUp(root, target); found == nil || !reflect.DeepEqual(found.Value(), value.Value()) {
			return nil, errors.New("its test fails")
		}
		return root, nil
	}
	return nil, errors.New("it must be remove; add, replace or test with a value; or move or copy with from")
}

func splitPointer(pointer string) []string {
	steps := strings.SplitN(pointer, "/", yamltree.MaxDepth+3)[1:]
	for i, step := range steps {
		steps[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
	}
	return steps
}

// LookUp returns the value at a path of keys and indexes, or nil.
func LookUp(n *yamltree.Node, steps []string) *yamltree.Node {
	for _, step := range steps {
		if i, err := strconv.Atoi(step); n.Is(yamltree.List) && err == nil && i >= 0 && i < len(n.Items) {
			n = n.Items[i]
		} else {
			n = n.Get(step)
		}
	}
	return n
}

// Edit returns n after an add, replace or remove at the end of steps.
func Edit(n *yamltree.Node, steps []string, op string, value *yamltree.Node) (*yamltree.Node, error) {
	if len(steps) == 0 {
		if !value.Is(yamltree.Mapping) {
			return nil, errors.New("the whole configuration must stay a mapping")
		}
		return value, nil
	}
	child := LookUp(n, steps[:1])
	if n.Kind == yamltree.Scalar || child == nil && (len(steps) > 1 || op != "add") {
		return nil, errNoSuchPath
	}
	if len(steps) > 1 {
		var err error
		if value, err = Edit(child, steps[1:], op, value); err != nil {
			return nil, err
		}
		op = "replace"
	}
	switch {
	case n.Kind == yamltree.List:
		return editList(n, steps[0], op, value)
	case op == "remove":
		return n.Without(steps[0]), nil
	}
	return n.With(steps[0], value), nil
}

func editList(n *yamltree.Node, step, op string, value *yamltree.Node) (*yamltree.Node, error) {
	i, err := strconv.Atoi(step)
	if step == "-" {
		i, err = len(n.Items), nil
	}
	if err != nil || i < 0 || i > len(n.Items) {
		return nil, errNoSuchPath
	}
	items := slices.Clone(n.Items)
	switch op {
	case "add":
		items = slices.Insert(items, i, value)
	case "remove":
		items = slices.Delete(items, i, i+1)
	default:
		items[i] = value
	}
	return yamltree.ListNode(n.Position, items...), nil
}
