package packages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// RHSubscription registers the machine with Red Hat.
var RHSubscription = module.Module{
	Name: "rh_subscription",
	List: module.ConfigList,
	Keys: "rh_subscription",
	Plan: planRHSubscription,
}

const subscriptionManager = "subscription-manager"

func planRHSubscription(p *module.Planner) []module.Job {
	config := p.RHSubscription
	if config == nil || p.Family() != module.RedHat {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		// The note tells an earlier attempt's registration from the image's own.
		const note = "rh-subscription"
		registeredOn, _ := m.Deed(note)
		_, err := m.Capture(ctx, "", subscriptionManager, "identity")
		switch {
		case err == nil && registeredOn != m.Env.Instance.ID+"\n":
			m.Logf("the machine is registered already, and stays as it is")
			return nil
		case module.Failed(err):
			if err := m.RecordDeed(note, m.Env.Instance.ID+"\n"); err != nil {
				return err
			}
			err = m.WithRetries(ctx, "registering", func(int) error { return m.Spawn(ctx, bootstrap.Command{Argv: registration(config)}) })
		}
		if err != nil {
			return err
		}
		return subscribe(ctx, m, config)
	}
	return []module.Job{{Summary: "register with Red Hat", Input: config, Slow: true, Run: run}}
}

func registration(config *userdata.RHSubscription) []string {
	options := userdata.Settings{{Key: "activationkey", Value: config.ActivationKey}}
	if config.ActivationKey == "" || config.Org == "" {
		options = userdata.Settings{{Key: "username", Value: config.Username}, {Key: "password", Value: config.Password}}
	}
	options = append(options, userdata.Settings{{Key: "org", Value: config.Org}, {Key: "baseurl", Value: config.BaseURL}, {Key: "serverurl", Value: config.ServerHostname}}...)
	options = slices.DeleteFunc(options, func(option userdata.Setting) bool { return option.Value == "" })
	return append([]string{subscriptionManager, "register"}, module.LongOptions(options)...)
}

// subscribe only warns of a refusal: the machine is registered, and newer accounts
// have all their content without attaching anything.
func subscribe(ctx context.Context, m *module.Machine, config *userdata.RHSubscription) error {
	each := func(option string, values ...string) []string {
		values = slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" })
		return module.Mapped(values, func(value string) string { return option + "=" + value })
	}
	var auto []string
	if config.AutoAttach {
		auto = append([]string{"--auto"}, each("--servicelevel", config.ServiceLevel)...)
	}
	for _, call := range []struct {
		verb    string
		options []string
	}{
		{"attach", auto},
		{"attach", each("--pool", config.Pools...)},
		{"repos", append(each("--disable", config.DisableRepos...), each("--enable", config.EnableRepos...)...)},
		{"release", each("--set", config.ReleaseVersion)},
	} {
		if len(call.options) == 0 {
			continue
		}
		err := m.Spawn(ctx, bootstrap.Command{Argv: append([]string{subscriptionManager, call.verb}, call.options...)})
		if module.Failed(err) {
			m.Warnf("subscription_incomplete", "%s %s ended with %v", subscriptionManager, call.verb, err)
		} else if err != nil {
			return fmt.Errorf("%s %s: %w", subscriptionManager, call.verb, err)
		}
	}
	if config.ReleaseVersion == "" {
		return nil
	}
	// What is cached is of another release.
	return errors.Join(os.RemoveAll(m.Path("/var/cache/dnf")), os.RemoveAll(m.Path("/var/cache/yum")))
}
