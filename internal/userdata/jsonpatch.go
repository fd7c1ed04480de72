package userdata

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

var errNoSuchPath = errors.New("its path is not in the configuration so far")

// applyPatch applies one operation of a JSON Patch (RFC 6902). It works on
// nodes so that what the patch leaves alone keeps its lines.
func applyPatch(root, operation *node) (*node, error) {
	op, path, value := operation.get("op"), operation.get("path"), operation.get("value")
	if !op.is(scalar) || !path.is(scalar) {
		return nil, errors.New("it needs op and path")
	}
	target := splitPointer(path.text)
	if from := operation.get("from"); from.is(scalar) && (op.text == "move" || op.text == "copy") {
		value = lookUp(root, splitPointer(from.text))
		if value == nil {
			return nil, errNoSuchPath
		}
		if op.text == "move" {
			var err error
			if root, err = edit(root, splitPointer(from.text), "remove", nil); err != nil {
				return nil, err
			}
		}
		return edit(root, target, "add", value)
	}
	switch {
	case op.text == "remove":
		return edit(root, target, op.text, nil)
	case value != nil && (op.text == "add" || op.text == "replace"):
		return edit(root, target, op.text, value)
	case value != nil && op.text == "test":
		if found := lookUp(root, target); found == nil || !reflect.DeepEqual(found.value(), value.value()) {
			return nil, errors.New("its test fails")
		}
		return root, nil
	}
	return nil, errors.New("it must be remove; add, replace or test with a value; or move or copy with from")
}

func splitPointer(pointer string) []string {
	steps := strings.SplitN(pointer, "/", maxDepth+3)[1:]
	for i, step := range steps {
		steps[i] = strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
	}
	return steps
}

// lookUp returns the value at a path of keys and indexes, or nil.
func lookUp(n *node, steps []string) *node {
	for _, step := range steps {
		if i, err := strconv.Atoi(step); n.is(list) && err == nil && i >= 0 && i < len(n.items) {
			n = n.items[i]
		} else {
			n = n.get(step)
		}
	}
	return n
}

// edit returns n after an add, replace or remove at the end of steps.
func edit(n *node, steps []string, op string, value *node) (*node, error) {
	if len(steps) == 0 {
		if !value.is(mapping) {
			return nil, errors.New("the whole configuration must stay a mapping")
		}
		return value, nil
	}
	child := lookUp(n, steps[:1])
	if n.kind == scalar || child == nil && (len(steps) > 1 || op != "add") {
		return nil, errNoSuchPath
	}
	if len(steps) > 1 {
		var err error
		if value, err = edit(child, steps[1:], op, value); err != nil {
			return nil, err
		}
		op = "replace"
	}
	switch {
	case n.kind == list:
		return editList(n, steps[0], op, value)
	case op == "remove":
		return n.without(steps[0]), nil
	}
	return n.with(steps[0], value), nil
}

func editList(n *node, step, op string, value *node) (*node, error) {
	i, err := strconv.Atoi(step)
	if step == "-" {
		i, err = len(n.items), nil
	}
	if err != nil || i < 0 || i > len(n.items) {
		return nil, errNoSuchPath
	}
	items := slices.Clone(n.items)
	switch op {
	case "add":
		items = slices.Insert(items, i, value)
	case "remove":
		items = slices.Delete(items, i, i+1)
	default:
		items[i] = value
	}
	return listNode(n.position, items...), nil
}
