package system

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/ssh"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// PhoneHome posts facts of the instance to a URL.
var PhoneHome = module.Module{Name: "phone_home", List: module.FinalList, Keys: "phone_home", Plan: planPhoneHome}

func planPhoneHome(p *module.Planner) []module.Job {
	config := p.PhoneHome
	if config == nil {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		address, err := userdata.Render(config.URL, map[string]any{"INSTANCE_ID": url.PathEscape(m.Env.Instance.ID)})
		if err != nil {
			return fmt.Errorf("cannot render phone_home.url: %w", err)
		}
		names := m.PlatformNames() // as in cloud-init, not those of user-data
		facts := map[string]string{"instance_id": m.Env.Instance.ID, "hostname": names.Short, "fqdn": names.FQDN}
		for _, kind := range ssh.UsualHostKeys() {
			facts["pub_key_"+kind] = m.ReadFile(ssh.HostKeyFile(kind) + ".pub")
		}
		form := url.Values{}
		for _, field := range config.Post {
			form.Set(field, cmp.Or(facts[field], "N/A"))
		}
		_, err = m.Fetch(ctx, module.Request{
			Method: http.MethodPost, URL: address, Body: form.Encode(), Tries: config.Tries,
			Headers: map[string]string{"Content-Type": "application/x-www-form-urlencoded"},
		})
		if err != nil && ctx.Err() == nil {
			// The machine itself is as it should be.
			m.Warnf("phone_home_failed", "phone_home gave up: %v", err)
			return nil
		}
		return err
	}
	return []module.Job{{Summary: "post " + module.Listed(config.Post), Input: config, Run: run}}
}
