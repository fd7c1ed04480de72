package modules

import (
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestAMistakeFailsItsOwnStepAndNoOther(t *testing.T) {
	const rest = "\nusers: [ada]\nbootcmd: [a]\nwrite_files: [{path: /a}]"
	sound := len(planOf(t, rest))
	for config, name := range map[string]string{
		"packages: [git, {yum: gcc-c++}]": "package_update_upgrade_install", "apt_update: maybe": "package_update_upgrade_install",
		"package_reboot_if_required: [a]": "package_update_upgrade_install", "apt: {sources: a}": "apt_configure",
		"yum_repos: [a]": "yum_add_repo", "zypper: {repos: [{id: a}]}": "zypper_add_repo", "snap: a": "snap",
		"locale: [a]": "locale", "timezone: ../a": "timezone", "keyboard: {model: a}": "keyboard", "ntp: a": "ntp",
		"ca-certs: a": "ca_certs", "manage_resolv_conf: maybe": "resolv_conf", "rsyslog: a": "rsyslog", "hostname: [a]": "set_hostname",
		"manage_etc_hosts: maybe": "update_etc_hosts", "phone_home: {tries: 1}": "phone_home", "final_message: [a]": "final_message",
		"power_state: {mode: off}": "power_state_change", "runcmd: [{echo a: b}]": "runcmd:invalid",
	} {
		cfg, findings := userdata.Load(t.Context(), userdata.Input{UserData: []byte("#cloud-config\n" + config + rest)})
		steps := Plan(cfg, module.Env{})
		failing := func(step Step) bool {
			return step.Name == "cloud-config/"+name && strings.HasPrefix(step.Summary, "fail")
		}
		if findings.HasErrors() || cfg.Partial || !slices.ContainsFunc(steps, failing) || len(slices.DeleteFunc(steps, failing)) < sound-1 {
			t.Errorf("%s: got %v and %v", config, findings, steps)
		}
		var errs []string
		for _, row := range modules {
			for _, job := range jobsOf(row, newPlanner(cfg, module.Env{})) {
				if strings.HasPrefix(job.Summary, "fail") {
					errs = append(errs, job.Run(t.Context(), nil).Error())
				}
			}
		}
		if len(errs) != 1 || !strings.HasPrefix(errs[0], "user-data:2:") || !strings.Contains(errs[0], "agent apply") {
			t.Errorf("%s: the steps fail with %q", config, errs)
		}
	}
}
