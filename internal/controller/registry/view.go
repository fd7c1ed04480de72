package registry

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// A machine that is refused tries again within 30 s, for as long as it runs.
	refusalFreshFor = 2 * time.Minute
	homeWarningFor  = 7 * 24 * time.Hour
)

// States lists those that a node of this release can be in.
func States() []status.State {
	return []status.State{
		status.Unconfigured, status.Starting, status.Ready, status.Degraded, status.Failed,
		status.Draining, status.Drained, status.Expected, status.Stopped, status.Lost,
	}
}

// Presence is what the controller knows of a node at first hand.
type Presence struct {
	Name      string `json:"name"`
	Group     string `json:"group,omitempty"`
	Connected bool   `json:"connected"`
	// LastSeen is nil for a node that has never connected.
	LastSeen *time.Time `json:"last_seen"`
	// TokenID is the token that the machine joined with, and ExpectedTokenID a newer one that is unused.
	TokenID         string `json:"token_id,omitempty"`
	ExpectedTokenID string `json:"expected_token_id,omitempty"`
	// EarlierState is that of the machine which is still connected while a newer token is unused.
	EarlierState status.State `json:"earlier_state,omitempty"`
}

// Summary is a node in a list.
type Summary struct {
	Presence
	status.Condition
	InstanceID   string   `json:"instance_id"`
	AgentVersion string   `json:"agent_version"`
	Addresses    []string `json:"addresses,omitempty"`
	// Warnings are the controller's, and the first few of the node's own while it is connected.
	Warnings []status.Warning `json:"warnings"`
}

// Detail is a node's own status, with the state that the controller gives it.
type Detail struct {
	Presence
	status.Status
	Allow []string `json:"allow"`
}

// lastSeen counts a tunnel that was never closed as heard from until its replica was.
func lastSeen(node *store.Node) time.Time {
	if node.Lease.SeenAt.After(node.LastSeen) {
		return node.Lease.SeenAt
	}
	return node.LastSeen
}

func summarize(node *store.Node, connected bool, now time.Time) Summary {
	summary := Summary{
		Presence:     Presence{Name: node.Name, Group: node.Group, Connected: connected, TokenID: node.TokenID},
		Addresses:    node.Addresses,
		InstanceID:   node.InstanceID,
		AgentVersion: node.AgentVersion,
		Warnings:     warnings(node, connected, now),
	}
	seen := lastSeen(node)
	if !seen.IsZero() {
		summary.LastSeen = &seen
	}
	switch {
	case node.Applicant != nil && !connected:
		summary.Condition = status.Condition{State: status.Lost, Since: node.Applicant.Since, Code: tunnel.CodeNotInBackup, Reason: applicantReason(node)}
		return summary
	case node.Awaited != nil:
		summary.Condition = expectation(node, connected, now)
		summary.ExpectedTokenID, summary.Addresses = node.Awaited.TokenID, nil
		if connected {
			summary.EarlierState = node.Reported.State
		}
	case connected:
		summary.Condition = withConfig(node)
		summary.Reason = forOperator(node, summary.Reason)
		for _, warning := range node.Warnings {
			summary.Warnings = append(summary.Warnings, status.Warning{Code: warning.Code, Message: forOperator(node, warning.Message)})
		}
		return summary
	case node.ConnectedAt.IsZero():
		summary.Condition = status.Condition{State: status.Lost, Since: seen, Code: "silent", Reason: "it has not connected since it was readmitted"}
	case node.Goodbye:
		summary.Condition = status.Condition{State: status.Stopped, Since: seen, Code: "shut_down", Reason: shutdownReason(node)}
	case node.Replica != "":
		summary.Condition = status.Condition{State: status.Lost, Since: seen, Code: CodeControllerGone,
			Reason: "its controller went away and it has not come back to another; it was " + lastReport(node)}
	default:
		summary.Condition = status.Condition{State: status.Lost, Since: seen, Code: "silent", Reason: "its tunnel ended with no goodbye; it was " + lastReport(node)}
	}
	summary.Reason = forOperator(node, summary.Reason)
	if refusal := node.Refusal; refusal != nil && refusal.Code != tunnel.CodeClone {
		summary.Code = refusal.Code
		summary.Reason += "; " + refusal.Reason
	}
	return summary
}

// shutdownReason passes over the draining that is part of every shutdown, and names only one that was asked for.
func shutdownReason(node *store.Node) string {
	asked := node.Drain != nil && !node.Drain.Ended && node.Drain.Session == node.Session
	switch {
	case node.Reported.State != status.Draining || asked:
		return "the machine shut down when it was " + lastReport(node)
	case node.BeforeDrain.State == "":
		return "the machine shut down"
	}
	return "the machine shut down when it was " + inWords(node.BeforeDrain)
}

func lastReport(node *store.Node) string { return inWords(node.Reported) }

func inWords(c status.Condition) string {
	if c.Reason == "" {
		return string(c.State)
	}
	return fmt.Sprintf("%s (%s)", c.State, c.Reason)
}

func expectation(node *store.Node, connected bool, now time.Time) status.Condition {
	awaited := node.Awaited
	c := status.Condition{State: status.Expected, Since: awaited.Since, Code: "never_connected"}
	c.Reason = "never connected since token " + awaited.TokenID + " was made"
	if node.TokenID != "" {
		c.Code, c.Reason = "new_machine_expected", "a machine with the new token "+awaited.TokenID+" has never connected"
	}
	switch {
	case awaited.Revoked:
		c.Code, c.Reason = tunnel.CodeTokenRevoked, c.Reason+", and that token has been revoked"
	case now.After(awaited.ExpiresAt):
		c.Code, c.Reason = tunnel.CodeTokenExpired, c.Reason+", and that token has expired"
	}
	if connected {
		c.Reason += fmt.Sprintf("; the earlier machine (instance %s) is still connected, and is %s", node.InstanceID, node.Reported.State)
	}
	return c
}

// warnings are those that the controller finds.
func warnings(node *store.Node, connected bool, now time.Time) []status.Warning {
	found := []status.Warning{}
	if refusal := node.Refusal; refusal != nil && now.Sub(refusal.At) < refusalFreshFor {
		switch refusal.Code {
		case tunnel.CodeClone:
			found = append(found, status.Warning{Code: refusal.Code, Message: "this node has a clone: " + refusal.Reason})
		case tunnel.CodeTokenUsed, tunnel.CodeNameTaken:
			found = append(found, status.Warning{Code: refusal.Code, Message: refusal.Reason})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(node.Homes)) {
		if home := node.Homes[path]; home.Former != "" && now.Sub(home.ChangedAt) < homeWarningFor {
			found = append(found, status.Warning{Code: "home_changed", Message: fmt.Sprintf(
				"the home at %s came back as a different filesystem at %s: it was %s and is now %s; check that the right volume is attached",
				path, home.ChangedAt.Format(time.RFC3339), home.Former, home.UUID)})
		}
	}
	if node.Applicant != nil && connected {
		found = append(found, status.Warning{Code: tunnel.CodeNotInBackup, Message: applicantReason(node)})
	}
	return found
}

// detail joins a summary to the node's last report. boot may be nil.
func detail(node *store.Node, summary Summary, boot *store.Boot, now time.Time) Detail {
	d := Detail{Presence: summary.Presence, Allow: append([]string{}, node.Allow...)}
	// What an earlier machine did says nothing about the one that is expected.
	if boot != nil && summary.State != status.Expected {
		d.Status = statusForOperator(node, boot.Status)
	}
	d.Version, d.Condition = status.Version, summary.Condition
	d.InstanceID, d.AgentVersion = summary.InstanceID, summary.AgentVersion
	d.Volumes = append([]status.Volume{}, d.Volumes...)
	d.Steps = append([]status.Step{}, d.Steps...)
	d.Checks = append([]status.Check{}, d.Checks...)
	d.Warnings = append(warnings(node, summary.Connected, now), d.Warnings...)
	d.Controller = status.Controller{Condition: status.Condition{State: status.None, Since: summary.Since}}
	if summary.Connected {
		d.Controller = status.Controller{Condition: status.Condition{State: status.Connected, Since: node.ConnectedAt}, Address: node.Lease.Address}
	}
	return d
}
