package provider

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	// rsaStep makes the RSA host key in the background, and may end after the node is ready.
	rsaStep     = "cloud-config/ssh:rsa"
	rsaTimeout  = 30 * time.Second
	rsaInterval = 250 * time.Millisecond
)

// awaitHostKeys returns a ready node with all its host keys, or else the next plan would
// find a change. After rsaTimeout or a failure it returns those that it knows.
func (c *controller) awaitHostKeys(ctx context.Context, node registry.Detail) registry.Detail {
	ctx, cancel := context.WithTimeout(ctx, rsaTimeout)
	defer cancel()
	// The key is reported a moment after the step's end, so one more look follows that.
	for before := node; makesRSAKey(before) && !hasRSAKey(node) && retry.Sleep(ctx, rsaInterval) == nil; {
		next, err := c.client.Node(ctx, node.Name)
		if err != nil || next.State != status.Ready || next.InstanceID != node.InstanceID {
			break
		}
		before, node = node, next
	}
	return node
}

func makesRSAKey(node registry.Detail) bool {
	return slices.ContainsFunc(node.Steps, func(step status.Step) bool {
		return step.Name == rsaStep && (step.State == status.Pending || step.State == status.Running)
	})
}

func hasRSAKey(node registry.Detail) bool {
	return slices.ContainsFunc(node.HostKeys, func(key string) bool { return strings.HasPrefix(key, "ssh-rsa ") })
}
