package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// pollEvery bounds each request, which keeps it well inside any proxy's limit.
	pollEvery   = 2 * time.Second
	remindEvery = 30 * time.Second
	// drainedGrace is how long a drained node is waited on. One that was drained to be
	// destroyed or restarted still looks connected for three heartbeats.
	drainedGrace = 30 * time.Second
)

const (
	drainedCure = `If that machine is to stay, use "landfall-controller resume", or restart it. ` + tokenCure
	tokenCure   = "A new machine needs a new token, so replace its landfall_node with -replace, and put whatever replaces the machine in that resource's triggers."
)

// readiness says whether a wait is over, and with what error it ends, now or when time runs out.
func readiness(node registry.Detail, waited time.Duration) (over bool, err error) {
	switch {
	case node.State == status.Ready:
		return true, nil
	case node.State == status.Lost && node.Code == tunnel.CodeTokenUsed:
		return true, errors.New(explain(node) + "\n" + tokenCure)
	case node.State == status.Drained:
		return waited > drainedGrace, errors.New(explain(node) + "\n" + drainedCure)
	default:
		return node.State.Settled(), errors.New(explain(node))
	}
}

// await logs a node's progress until it is ready. With an error it returns the node
// as last seen, if ever.
func (c *controller) await(ctx context.Context, name string, timeout time.Duration) (last registry.Detail, _ error) {
	if c.unusable != nil {
		return last, c.unusable
	}
	var said progress
	var reason error
	for began := time.Now(); ; {
		asked := time.Now()
		node, err := c.client.Wait(ctx, name, max(min(pollEvery, timeout-time.Since(began)), time.Millisecond))
		switch {
		case ctx.Err() != nil:
			return last, errors.Join(errors.New("the wait was interrupted, and the next apply takes it up again"), reason)
		case err == nil:
			last = node
			said.log(ctx, string(node.State)+node.Reason, name+" is "+node.Headline(time.Now()))
			var over bool
			if over, reason = readiness(node, time.Since(began)); over {
				return node, reason
			}
			if c.expectsInVain(ctx, node) {
				return node, errors.New(explain(node) + "\n" + tokenCure)
			}
		case api.Transient(err), gone(err): // a group's machine has no name until it joins
			said.log(ctx, err.Error(), err.Error())
			if reason = err; last.Name != "" {
				reason = fmt.Errorf("%w\n\nWhen last seen, %s", err, explain(last))
			}
		default:
			return last, err
		}
		left := timeout - time.Since(began)
		if left <= 0 {
			return last, fmt.Errorf("gave up after %s: %w", timeout, reason)
		}
		// An answer that came at once must not be asked for again at once.
		_ = retry.Sleep(ctx, min(pollEvery/4-time.Since(asked), left)) // the next call sees that ctx has ended
	}
}

// expectsInVain reports whether the token that a node waits for can admit no machine.
// The code alone may be that of an earlier machine, which is being refused.
func (c *controller) expectsInVain(ctx context.Context, node registry.Detail) bool {
	if node.State != status.Expected || (node.Code != tunnel.CodeTokenExpired && node.Code != tunnel.CodeTokenRevoked) {
		return false
	}
	token, err := c.client.TokenInfo(ctx, node.ExpectedTokenID)
	return err == nil && (token.State == "expired" || token.State == "revoked")
}

// progress logs a line when there is news, and now and then when there is none.
type progress struct {
	news string
	at   time.Time
}

func (p *progress) log(ctx context.Context, news, line string) {
	if news != p.news || time.Since(p.at) > remindEvery {
		p.news, p.at = news, time.Now()
		tflog.Info(ctx, line)
	}
}

// explain returns a node's status without the parts that are in order or not yet reached.
func explain(node registry.Detail) string {
	quiet := func(c status.Condition) bool {
		return slices.Contains([]status.State{status.Mounted, status.Done, status.Skipped, status.Pending, status.Passing}, c.State)
	}
	s := node.Status
	s.Volumes = slices.DeleteFunc(slices.Clone(s.Volumes), func(v status.Volume) bool { return quiet(v.Condition) })
	s.Steps = slices.DeleteFunc(slices.Clone(s.Steps), func(step status.Step) bool { return quiet(step.Condition) })
	s.Checks = slices.DeleteFunc(slices.Clone(s.Checks), func(check status.Check) bool { return quiet(check.Condition) })
	s.Controller = status.Controller{}
	return node.Name + " is " + strings.TrimSpace(s.Text(time.Now())) + "\n"
}
