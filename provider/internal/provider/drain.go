package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// reconnectWithin is just over the longest pause that a node makes between its rounds.
	reconnectWithin = 35 * time.Second
	restartWithin   = 5 * time.Second
	// lostWithin is just over the three heartbeats after which a silent node is lost.
	lostWithin = 20 * time.Second
)

const forceCure = "Remove the blocker and try again, or set force_drain on this resource or on the provider. LANDFALL_FORCE_DRAIN=true does so for one run."

// drainOrder asks for the drain of the machine that joined with a token.
type drainOrder struct {
	name, tokenID string
	timeout       time.Duration
	force         bool
}

// drain reports whether the machine is drained. If it is not, diags has an error or,
// where that should not stop the run, a warning.
func (c *controller) drain(ctx context.Context, order drainOrder, diags *diag.Diagnostics) bool {
	order.force = order.force || c.forceDrain
	run := c.run(order.name)
	run.Lock()
	defer run.Unlock()
	var excuse string
	err := c.lendTeardown(ctx, order.name)
	if err == nil {
		excuse, err = c.tryDrain(ctx, order)
	}
	if err != nil {
		diags.AddError("Cannot drain node "+order.name, err.Error())
		return false
	}
	if excuse != "" {
		diags.AddWarning("Node "+order.name+" was not drained", excuse)
	}
	if run.drainOver.Store(true); run.teardown != "" {
		run.teardown = ""
		c.clearConfig(ctx, order.name, diags)
	}
	return excuse == ""
}

// tryDrain returns an excuse if the machine cannot be drained, and that should not stop the run.
func (c *controller) tryDrain(ctx context.Context, order drainOrder) (excuse string, err error) {
	name, timeout, force := order.name, order.timeout, order.force
	began := time.Now()
	node, err := c.nodeAfter(ctx, name, min(reconnectWithin, timeout/2), inTransit)
	if excuse, err := outOfReach(order.tokenID, node, err); excuse != "" || err != nil {
		return excuse, err
	}
	if node.Code == registry.CodeConfigPending && !force {
		return "", fmt.Errorf("it has yet to take its configuration, whose teardown would not run\n\n%s", forceCure)
	}

	tflog.Info(ctx, "draining "+name)
	refusal := c.client.Drain(ctx, name, max(timeout-time.Since(began).Truncate(time.Second), timeout/2), force)
	switch code := tunnel.CodeOf(refusal); {
	case refusal == nil:
		return "", nil
	case ctx.Err() != nil:
		return "", errors.New("the wait was interrupted; the node goes on with the drain")
	case code != tunnel.CodeFailed && code != tunnel.CodeNotAllowed && code != tunnel.CodeNotConnected && code != registry.CodeTimedOut && !gone(refusal):
		return "", refusal
	}

	// A node that gave no answer at all may have died, which takes a while to show.
	node, err = c.nodeAfter(ctx, name, lostWithin, func(node registry.Detail) bool {
		return tunnel.CodeOf(refusal) == registry.CodeTimedOut && inService(node)
	})
	if excuse, err := outOfReach(order.tokenID, node, err); excuse != "" || err != nil {
		return excuse, err
	}
	switch {
	case drained(node):
		return "", nil
	case tunnel.CodeOf(refusal) == tunnel.CodeNotConnected && node.State != status.Draining:
		return refusal.Error() + ". Its teardown has not run.", nil
	case force:
		return refusal.Error() + ". The run goes on, since force_drain is set.", nil
	default:
		return "", fmt.Errorf("%w\n\n%s\n%s", refusal, explain(node), forceCure)
	}
}

// mayReturn reports whether a node that is lost has only lost its controller, or may
// be restarting its agent.
func mayReturn(node registry.Detail) bool {
	return node.State == status.Lost && (node.Code == "controller_gone" || time.Since(node.Since) < restartWithin)
}

// inTransit reports whether a node is about to be back, or to have its configuration.
func inTransit(node registry.Detail) bool {
	return node.Code == registry.CodeConfigPending || mayReturn(node)
}

// drained reports whether the machine that has the name is drained.
func drained(node registry.Detail) bool {
	return node.State == status.Drained || node.EarlierState == status.Drained
}

func inService(node registry.Detail) bool { return node.Connected && !drained(node) }

// holds reports whether the machine with a token has the node's name, or is yet to
// take it. A group's machine has a name of its own, whatever its token.
func holds(tokenID string, node registry.Presence) bool {
	return node.Group != "" || tokenID == node.TokenID || tokenID == node.ExpectedTokenID
}

// outOfReach returns why the machine with a token cannot be asked to drain, if it
// cannot. err is that of reading the node.
func outOfReach(tokenID string, node registry.Detail, err error) (excuse string, _ error) {
	switch {
	case gone(err):
		return "It has been forgotten, so its machine cannot be reached.", nil
	case err != nil:
		return "", err
	case !holds(tokenID, node.Presence) && awaitsReadmission(node):
		return readmitCure(node.Name), nil
	case !holds(tokenID, node.Presence):
		return "Another machine has its name, so it cannot be reached. Unless an earlier run drained it, its teardown runs only if it is shut down in good order.", nil
	case node.ExpectedTokenID == tokenID:
		return "Its machine never connected.", nil
	case !node.Connected:
		return "It is " + node.Headline(time.Now()) + ".", nil
	default:
		return "", nil
	}
}
