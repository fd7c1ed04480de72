package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/secrets"
)

const (
	// teardownSecretWait is the longest that a teardown step waits for its secrets.
	teardownSecretWait = 30 * time.Second
	// A check that fails gets its secrets afresh every renewEvery, if they come within renewWait.
	renewEvery = time.Minute
	renewWait  = 5 * time.Second
)

// secretState is what a secret's node has got, or since when it has been waiting.
type secretState struct {
	value string
	since time.Time
}

// fetchSecret ends with the value, or once nothing wants it any more.
func (b *boot) fetchSecret(ctx context.Context, s *setup, node *modules.Node) {
	ctx, cancel := context.WithCancel(ctx)
	unwanted := make(chan struct{})
	defer func() { cancel(); <-unwanted }()
	go func() {
		defer close(unwanted)
		defer cancel()
		_ = b.tracker.until(ctx, func(f *facts) bool { return !f.wantsSecret(node) })
	}()
	what := "waiting for " + secrets.Describe(node.Use.Secret)
	b.tracker.edit(node.Node, func(n *nodeState) { n.secret.since, n.wait = time.Now(), cause{"secret_waiting", what} })
	value, err := s.secrets.Variable(ctx, node.Use.Secret, func(reason string) {
		b.tracker.await(node.Node, cause{"secret_waiting", withDetail(what, reason)})
	})
	b.tracker.edit(node.Node, func(n *nodeState) {
		if n.wait = (cause{}); err == nil {
			n.state, n.secret.value = graph.Done, value
		}
	})
}

// wantsSecret reports whether the step or check that a secret is for has a run ahead of it.
func (f *facts) wantsSecret(secret *modules.Node) bool {
	switch n := f.named(secret.Use.For); {
	case n == nil || f.missingVolumeOf(n) != "":
		return false
	case n.Kind == modules.StepNode:
		return n.step.graphState() == graph.Due && !n.step.Reboot
	default:
		return true
	}
}

// dropSpentSecrets has a step that is run again get the values of that time.
func (f *facts) dropSpentSecrets() {
	for i := range f.nodes {
		if n := &f.nodes[i]; n.Kind == modules.SecretNode && n.state == graph.Done {
			if user := f.stepNamed(n.Use.For); user != nil && slices.Contains([]graph.State{graph.Done, graph.Ended}, user.step.graphState()) {
				n.state, n.secret = graph.Due, secretState{}
			}
		}
	}
}

// secretWait returns the secret that a step or check has been waiting for the longest.
func (f *facts) secretWait(user *nodeState) (why cause, since time.Time) {
	for _, variable := range slices.Sorted(maps.Keys(user.Variables)) {
		n := f.named(modules.SecretNodeName(user.Variables[variable].Name, user.Name))
		if n.wait.isSet() && (!why.isSet() || n.secret.since.Before(since)) {
			why, since = n.wait, n.secret.since
		}
	}
	return why, since
}

// fetched returns the values, by name, that the graph has got for a step or a check.
func (t *tracker) fetched(user *modules.Node) map[string]string {
	values := map[string]string{}
	t.view(func(f *facts) {
		for _, secret := range user.Variables {
			if n := f.named(modules.SecretNodeName(secret.Name, user.Name)); n != nil && n.state == graph.Done {
				values[secret.Name] = n.secret.value
			}
		}
	})
	return values
}

// gather returns what a command gets. It waits for what values lacks, and adds it there.
func gather(ctx context.Context, from secrets.Supply, variables modules.Variables, values map[string]string, waiting func(string)) (all bootstrap.Secrets, err error) {
	for _, variable := range slices.Sorted(maps.Keys(variables)) {
		secret := variables[variable]
		if _, found := values[secret.Name]; !found {
			last := secrets.Describe(secret)
			value, err := from.Variable(ctx, secret, func(reason string) {
				last = withDetail(secrets.Describe(secret), reason)
				waiting("waiting for " + last)
			})
			if err != nil {
				return all, fmt.Errorf("gave up waiting for %s", last)
			}
			values[secret.Name] = value
		}
		all.Env, all.Masked = append(all.Env, variable+"="+values[secret.Name]), append(all.Masked, values[secret.Name])
	}
	all.Masked = append(all.Masked, from.Seen.Values()...)
	return all, nil
}

// withSecrets returns a node's step with the means to get them. Only a step that was picked
// up from an earlier daemon, and starts its command again, has to wait there.
func (t *tracker) withSecrets(node *modules.Node) bootstrap.Step {
	step, values := node.Step.Step, t.fetched(node)
	step.Secrets = func(ctx context.Context, task *bootstrap.Task) (bootstrap.Secrets, error) {
		waited := false
		all, err := gather(ctx, t.read().setup.secrets, node.Variables, values, func(reason string) {
			waited = true
			task.Progress(reason)
		})
		if waited {
			task.Progress("")
		}
		return all, err
	}
	return step
}

// withTeardownSecrets waits for a teardown step's secrets, and leaves at least half the time
// to what follows. The step that it returns fails if one has not come.
func withTeardownSecrets(ctx context.Context, step bootstrap.Step, from secrets.Supply, variables modules.Variables, waiting func(string)) bootstrap.Step {
	limit := teardownSecretWait
	if deadline, found := ctx.Deadline(); found {
		limit = min(limit, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	all, err := gather(ctx, from, variables, map[string]string{}, waiting)
	step.Secrets = func(context.Context, *bootstrap.Task) (bootstrap.Secrets, error) { return all, nil }
	if err != nil {
		step.Run = func(_ context.Context, task *bootstrap.Task) error {
			fmt.Fprintf(task, "landfall: %v\n", err) // after a shutdown, only the log is left
			return err
		}
	}
	return step
}

// checkTrier returns a try of a check. The check keeps its secrets while it passes, so that
// it goes on without the controller.
func (b *boot) checkTrier(node *modules.Node) func(context.Context) error {
	values, renewed, failing := b.tracker.fetched(node), time.Now(), false
	return func(ctx context.Context) error {
		from := b.tracker.read().setup.secrets
		if failing && time.Since(renewed) >= renewEvery {
			fresh := map[string]string{}
			limited, cancel := context.WithTimeout(ctx, renewWait)
			_, _ = gather(limited, from, node.Variables, fresh, func(string) {}) // or the old ones serve
			cancel()
			maps.Copy(values, fresh)
			renewed = time.Now()
		}
		all, err := gather(ctx, from, node.Variables, values, func(string) {})
		if err == nil {
			err = b.machine.TryCheck(ctx, node.Check, all)
		}
		failing = err != nil
		return err
	}
}

// supply returns the secrets' sources. A rehearsal has no tunnel, and gets stand-ins.
func (l *loader) supply(c *configuration) secrets.Supply {
	supply := secrets.Supply{Seen: &l.seen}
	if !c.config.Landfall.Controller.IsSet() {
		return supply
	}
	if supply.Remote = l.remoteSecrets.Get; c.rehearsing {
		supply.Remote = func(_ context.Context, name string, _ bool, _ func(string)) ([]byte, error) {
			l.daemon.tracker.warnf("secret_stand_in", "secret %s comes from the controller, which a rehearsal does not ask; its value here is made up", name)
			return []byte("stand-in-for-" + name), nil
		}
	}
	return supply
}
