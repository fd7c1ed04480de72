package packages

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// UbuntuPro attaches the machine to Ubuntu Pro.
var UbuntuPro = module.Module{
	Name: "ubuntu_pro",
	List: module.ConfigList,
	Keys: "ubuntu_pro ubuntu_advantage",
	Plan: planUbuntuPro,
}

func planUbuntuPro(p *module.Planner) []module.Job {
	config := p.UbuntuPro
	if config == nil || !p.Distro.Is("ubuntu") {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if err := Require(ctx, p, m, "pro", "ubuntu-advantage-tools"); err != nil {
			return err
		}
		for _, setting := range config.Config {
			args := []string{"unset", setting.Key}
			if setting.Value != nil {
				args = []string{"set", fmt.Sprintf("%s=%v", setting.Key, setting.Value)}
			}
			// Not as a tool, whose complaint would put a proxy's password in the status.
			if err := m.Spawn(ctx, bootstrap.Command{Argv: append([]string{"pro", "config"}, args...)}); err != nil {
				return fmt.Errorf("cannot apply ubuntu_pro.config.%s: %w", setting.Key, err)
			}
		}
		if err := (apt{m}).waitForLocks(ctx); err != nil {
			return err
		}
		if isProImage(ctx, m) {
			if !config.Features.DisableAutoAttach {
				return autoAttach(ctx, m, config)
			}
			if err := undoAutoAttach(ctx, m, config); err != nil {
				return err
			}
		}
		switch {
		case config.Token != "":
			return attachPro(ctx, m, config)
		case len(config.Enable)+len(config.EnableBeta) > 0:
			return errors.New("ubuntu_pro needs a token, since this is not an Ubuntu Pro image")
		}
		return nil
	}
	return []module.Job{{Summary: "attach to Ubuntu Pro", Input: config, Slow: true, Run: run}}
}

func isProImage(ctx context.Context, m *module.Machine) bool {
	answer, err := askPro(ctx, m, "", "api", "u.pro.attach.auto.should_auto_attach.v1")
	return err == nil && answer.Data.Attributes.ShouldAutoAttach
}

// autoAttachUnit attaches a Pro image with the default services, ahead of this module. It
// stands back for the ubuntu_pro key only where it can import cloud-init's Python.
const autoAttachUnit = "ua-auto-attach.service"

func autoAttach(ctx context.Context, m *module.Machine, config *userdata.UbuntuPro) error {
	services, _ := json.Marshal(map[string][]string{"enable": config.Enable, "enable_beta": config.EnableBeta}) // cannot fail
	answer, err := askPro(ctx, m, "already-attached", "api", "u.pro.attach.auto.full_auto_attach.v1", "--data", string(services))
	if attachedAlready := len(answer.Errors) > 0; err != nil || !attachedAlready {
		return err
	}
	return enablePro(ctx, m, slices.Concat(config.Enable, config.EnableBeta))
}

// undoAutoAttach makes way for the user's token. Without one, the unit would attach again in the next boot.
func undoAutoAttach(ctx context.Context, m *module.Machine, config *userdata.UbuntuPro) error {
	if _, err := askPro(ctx, m, "unattached", "detach", "--assume-yes", "--format", "json"); err != nil || config.Token != "" {
		return err
	}
	if !m.Exists("/etc/systemd/system/multi-user.target.wants/" + autoAttachUnit) {
		return nil
	}
	return m.Manage(ctx, autoAttachUnit, module.Units.Disable)
}

func enablePro(ctx context.Context, m *module.Machine, services []string) error {
	if len(services) == 0 {
		return nil
	}
	_, err := askPro(ctx, m, "service-already-enabled", append([]string{"enable", "--assume-yes", "--format", "json"}, services...)...)
	return err
}

func attachPro(ctx context.Context, m *module.Machine, config *userdata.UbuntuPro) error {
	// In a file, since every user can read a command's arguments.
	const file = host.RunDir + "/ubuntu-pro.yaml"
	token, _ := json.Marshal(config.Token) // cannot fail
	if err := m.WriteFile(file, "token: "+string(token)+"\n", 0o600); err != nil {
		return err
	}
	argv := []string{"pro", "attach", "--attach-config", m.Path(file)}
	if len(config.Enable) > 0 {
		argv = append(argv, "--no-auto-enable")
	}
	err := m.WithRetries(ctx, "pro attach", func(int) error {
		const attachedAlready = 2
		if err := m.Spawn(ctx, bootstrap.Command{Argv: argv}); !module.ExitedWith(err, attachedAlready) {
			return err
		}
		return nil
	})
	if ctx.Err() == nil { // or else pro may have yet to read it
		err = errors.Join(err, m.Remove(file))
	}
	if err != nil {
		return err
	}
	return enablePro(ctx, m, slices.Concat(config.Enable, config.EnableBeta))
}

// proAnswer is what pro prints, for its API and for its commands.
type proAnswer struct {
	Data struct {
		Attributes struct {
			ShouldAutoAttach bool `json:"should_auto_attach"`
		} `json:"attributes"`
	} `json:"data"`
	Errors []proError `json:"errors"`
}

type proError struct {
	Code        string `json:"code"`
	Title       string `json:"title"`
	MessageCode string `json:"message_code"`
	Message     string `json:"message"`
}

// askPro goes by the errors that pro lists, other than the harmless one, since its
// exit status is 1 for that too.
func askPro(ctx context.Context, m *module.Machine, harmless string, args ...string) (proAnswer, error) {
	m.Progress("pro " + args[0])
	var answer proAnswer
	output, err := m.Output(ctx, host.Tool{Argv: append([]string{"pro"}, args...), Log: m, Terse: true, Grace: module.StopGrace})
	if json.Unmarshal([]byte(output), &answer) != nil {
		return answer, cmp.Or(err, fmt.Errorf("pro %s did not answer in JSON", args[0]))
	}
	if len(answer.Errors) == 0 {
		return answer, err
	}
	faults := slices.DeleteFunc(slices.Clone(answer.Errors), func(e proError) bool { return cmp.Or(e.Code, e.MessageCode) == harmless })
	if len(faults) == 0 {
		return answer, nil
	}
	messages := module.Mapped(faults, func(e proError) string { return strings.Join(strings.Fields(cmp.Or(e.Title, e.Message)), " ") })
	return answer, fmt.Errorf("pro %s: %s", args[0], strings.Join(messages, "; "))
}
