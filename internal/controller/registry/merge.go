package registry

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// configLists is all that a controller's configuration can hold.
type configLists struct {
	Landfall struct {
		Steps    []yaml.Node `yaml:"steps,omitempty"`
		Checks   []yaml.Node `yaml:"checks,omitempty"`
		Teardown []yaml.Node `yaml:"teardown,omitempty"`
		Secrets  []yaml.Node `yaml:"secrets,omitempty"`
	} `yaml:"landfall"`
}

// mergeConfigs returns the one text that a member is sent. An entry of its own takes the place
// of the group's with that name, and the others follow the group's. A text that stands alone
// stays as it is.
func mergeConfigs(group, own string) (string, error) {
	if group == "" || own == "" {
		return group + own, nil
	}
	var merged, added configLists
	if err := readLists(group, &merged); err != nil {
		return "", unmergeable(fmt.Errorf("in the group's, %w", err))
	}
	if err := readLists(own, &added); err != nil {
		return "", unmergeable(fmt.Errorf("in the node's, %w", err))
	}
	into, from := &merged.Landfall, added.Landfall
	into.Steps, into.Checks, into.Teardown = mergeByName(into.Steps, from.Steps), mergeByName(into.Checks, from.Checks), mergeByName(into.Teardown, from.Teardown)
	into.Secrets = mergeByName(into.Secrets, from.Secrets)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(merged); err != nil {
		return "", unmergeable(err)
	}
	if _, err := checkConfig("together", text.String()); err != nil {
		return "", unmergeable(err)
	}
	return text.String(), nil
}

func unmergeable(cause error) error {
	return tunnel.Problemf(tunnel.CodeInvalid, "the node's configuration and its group's cannot be merged: %v", cause)
}

func readLists(text string, lists *configLists) error {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil || document.IsZero() {
		return err
	}
	room := userdata.MaxControllerConfig
	if document = *standalone(&document, &room); room < 0 {
		return fmt.Errorf("the aliases come to over %d KiB", userdata.MaxControllerConfig>>10)
	}
	return document.Decode(lists)
}

// standalone copies a value so that it means the same in another document: aliases are
// replaced by what they stand for, for as long as there is room.
func standalone(n *yaml.Node, room *int) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	clone := &yaml.Node{Kind: n.Kind, Value: n.Value}
	if n.Style&yaml.TaggedStyle != 0 {
		clone.Tag, clone.Style = n.Tag, yaml.TaggedStyle
	}
	// Plain words stay plain, since the agent takes yes and 0644 for more than text.
	if n.Style&^(yaml.TaggedStyle|yaml.FlowStyle) != 0 || strings.Contains(n.Value, "\n") {
		clone.Style |= yaml.DoubleQuotedStyle
	}
	*room -= 1 + len(n.Value)
	for _, child := range n.Content {
		if *room < 0 {
			break
		}
		clone.Content = append(clone.Content, standalone(child, room))
	}
	return clone
}

func mergeByName(base, own []yaml.Node) []yaml.Node {
	names := make([]string, len(base))
	for i := range base {
		names[i] = entryName(&base[i])
	}
	for _, entry := range own {
		if name := entryName(&entry); name != "" && slices.Contains(names, name) {
			base[slices.Index(names, name)] = entry
		} else {
			base = append(base, entry)
		}
	}
	return base
}

func entryName(entry *yaml.Node) string {
	var named struct{ Name string }
	_ = entry.Decode(&named) // one without a name replaces nothing
	return named.Name
}
