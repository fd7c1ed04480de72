package provider

import (
	"fmt"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// A fault is the text of a plan's warning, with its cause and its cure, or empty. The
// functions that find one take a zero token or node for one that the controller lacks.

const (
	newTokenCure = `For a new token, run "terraform apply -replace=ADDRESS" with the address of this resource. ` +
		"That replaces every machine whose user-data holds the token."
	wholeTokenCure = "Import the whole token, from the user-data that the machine has."
	restoreHint    = `If the controller was restored from a backup, a machine that is running asks to be let in within 30 s; then run "landfall-controller readmit %s". `
)

func readmitCure(name string) string {
	return fmt.Sprintf(`The controller was restored from a backup made before the machine joined. To let it back in, run "landfall-controller readmit %s".`, name)
}

func rejoinCure(name string) string {
	return fmt.Sprintf(`To keep the machine, give it a token from "landfall-controller token create --node %s".`, name)
}

func awaitsReadmission(node registry.Detail) bool {
	return node.Code == tunnel.CodeNotInBackup ||
		slices.ContainsFunc(node.Warnings, func(w status.Warning) bool { return w.Code == tunnel.CodeNotInBackup })
}

// nodeTokenFault finds none if a token is the one that a node's machine has, or can still become it.
func nodeTokenFault(name string, token registry.TokenInfo, node registry.Detail) string {
	var cause string
	switch {
	case token.State == "valid" && node.ExpectedTokenID != "",
		(token.State == "valid" || token.State == "used") && node.TokenID == token.ID:
		return ""
	case awaitsReadmission(node):
		return readmitCure(name)
	case token.ID == "":
		cause = "The controller does not know the token. " + fmt.Sprintf(restoreHint, name)
	case node.Name == "":
		cause = "The node has been forgotten. "
	case node.Connected && node.TokenID != token.ID:
		return fmt.Sprintf("Instance %s has the name, with token %s. If that is the same machine, nothing needs doing.\n\n%s", node.InstanceID, node.TokenID, newTokenCure)
	case token.State == "revoked":
		cause = "The token has been revoked. "
	case token.State == "expired":
		cause = "The token expired at " + token.ExpiresAt.UTC().Format(time.RFC3339) + ", before a machine used it. "
	default:
		cause = "A newer token has taken the name. "
	}
	return cause + rejoinCure(name) + "\n\n" + newTokenCure
}

func groupTokenFault(token registry.TokenInfo) string {
	var cause string
	switch token.State {
	case "valid":
		return ""
	case "revoked":
		cause = "Its token has been revoked."
	case "expired":
		cause = "Its token expired at " + token.ExpiresAt.UTC().Format(time.RFC3339) + "."
	default:
		cause = "The controller does not know its token, which ended long ago or was made after a backup that has been restored."
	}
	return cause + " The machines that have joined need no new one.\n\n" + newTokenCure
}

// machineFault finds none if the machine that joined with a token can have the name.
func machineFault(name, tokenID string, node registry.Detail) string {
	switch {
	case node.Name == "":
		return "The controller has forgotten the node, or never knew it. " + fmt.Sprintf(restoreHint, name) +
			`Otherwise give the machine a new token from "landfall-controller token create".`
	case holds(tokenID, node.Presence):
		return ""
	case awaitsReadmission(node):
		return readmitCure(name)
	default:
		return "The name has gone to another machine. " + rejoinCure(name) +
			` To wait for the other machine in its place, run "terraform apply -replace=ADDRESS" with the address of this resource.`
	}
}
