package provider

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// outage is how long a call is repeated while the controller is away: enough for a restart.
const outage = 5 * time.Second

// controller is what the resources of one configured provider share.
type controller struct {
	client *api.Client
	// unusable is why there is no client.
	unusable   error
	forceDrain bool
	// secretMissing is set once this run has read a token that was imported without its secret.
	secretMissing atomic.Bool
	// runs holds a *nodeRun for each name.
	runs    sync.Map
	secrets secretRun
}

// managed gives a resource its controller.
type managed struct{ *controller }

func (m *managed) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	m.controller, _ = req.ProviderData.(*controller) // nil while validating
}

// gone reports whether the controller itself has said that something does not
// exist. A proxy's 404 has another code.
func gone(err error) bool { return tunnel.CodeOf(err) == registry.CodeNotFound }

// do makes a call that is safe to repeat.
func (c *controller) do(ctx context.Context, call func(*api.Client) error) error {
	if c.unusable != nil {
		return c.unusable
	}
	backoff := retry.Backoff{First: 250 * time.Millisecond, Max: 2 * time.Second}
	for deadline := time.Now().Add(outage); ; {
		if err := call(c.client); !api.Transient(err) || time.Now().After(deadline) || backoff.Sleep(ctx) != nil {
			return err
		}
	}
}

func (c *controller) node(ctx context.Context, name string) (node registry.Detail, err error) {
	err = c.do(ctx, func(client *api.Client) error {
		node, err = client.Node(ctx, name)
		return err
	})
	return node, err
}

// nodeAfter returns a node once it is no longer busy, or as it is after the limit.
func (c *controller) nodeAfter(ctx context.Context, name string, limit time.Duration, busy func(registry.Detail) bool) (registry.Detail, error) {
	for began := time.Now(); ; {
		node, err := c.node(ctx, name)
		if err != nil || !busy(node) || time.Since(began) > limit {
			return node, err
		}
		if err := retry.Sleep(ctx, pollEvery/4); err != nil {
			return node, err
		}
	}
}

func (c *controller) token(ctx context.Context, id string) (token registry.TokenInfo, err error) {
	err = c.do(ctx, func(client *api.Client) error {
		token, err = client.TokenInfo(ctx, id)
		return err
	})
	return token, err
}

// createToken makes one token, even if an answer is lost and the call repeated.
func (c *controller) createToken(ctx context.Context, request api.TokenRequest) (token registry.TokenInfo, err error) {
	request.IdempotencyKey = rand.Text()
	err = c.do(ctx, func(client *api.Client) error {
		token, err = client.CreateToken(ctx, request)
		return err
	})
	return token, err
}
