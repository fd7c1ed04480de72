package modules

import (
	"maps"
	"slices"

	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Variables has the secret of each variable of a command.
type Variables map[string]userdata.Secret

// SecretUse is a secret, and the node of the step or check that it is for.
type SecretUse struct {
	userdata.Secret
	For string
}

// SecretNodeName returns the name in the graph of the node that gets a secret for another.
func SecretNodeName(secret, node string) string { return "secret/" + secret + "/" + node }

func variablesOf(config *userdata.Config, secrets map[string]string) Variables {
	if len(secrets) == 0 {
		return nil
	}
	variables := Variables{}
	for variable, name := range secrets {
		variables[variable] = config.Landfall.Secret(name)
	}
	return variables
}

func secretNames(secrets map[string]string) []string {
	return slices.Compact(slices.Sorted(maps.Values(secrets)))
}

// addWithSecrets adds a node after one for each of its secrets. Those follow all that it
// follows, which may be what supplies them, and take none of its locks.
func (b *builder) addWithSecrets(n Node, secrets map[string]string) {
	n.Variables = variablesOf(b.Config, secrets)
	follows := graph.Node{Needs: n.Needs, After: n.After, Awaits: n.Awaits}
	for _, name := range secretNames(secrets) {
		fetch := Node{Node: follows, Kind: SecretNode, Label: name, OnVolumes: n.OnVolumes, Use: SecretUse{b.Landfall.Secret(name), n.Name}}
		fetch.Name, fetch.Digest = SecretNodeName(name, n.Name), module.Fingerprint(fetch.Use.Secret)+n.Digest
		b.add(fetch)
		n.Awaits = slices.Concat(n.Awaits, []string{fetch.Name})
	}
	b.add(n)
}

func (b *Boot) hasSecrets(node string) bool {
	i, found := b.Index(node)
	return found && len(b.Nodes[i].Variables) > 0
}

// TeardownVariables returns the secrets of the step at i in Teardown.
func (b *Boot) TeardownVariables(i int) Variables {
	return variablesOf(b.from.Config, b.from.Landfall.Teardown[i].Secrets)
}
