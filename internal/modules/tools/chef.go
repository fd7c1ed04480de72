package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Chef sets up Chef's client.
var Chef = module.Module{Name: "chef", List: module.FinalList, Keys: "chef", Plan: planChef}

const (
	chefClient    = "/usr/bin/chef-client"
	chefInstaller = "https://www.chef.io/chef/install.sh"
)

func planChef(p *module.Planner) []module.Job {
	config := p.Chef
	if config == nil {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if err := configureChef(p, m); err != nil {
			return err
		}
		runs := false
		if config.ForceInstall || !m.Exists(chefClient) {
			if err := installChef(ctx, p, m); err != nil {
				return err
			}
			runs = config.InstallType == "gems"
		}
		if config.Exec != nil {
			runs = *config.Exec
		}
		if !runs {
			return nil
		}
		m.Progress("chef-client")
		if err := m.Spawn(ctx, bootstrap.Command{Argv: append([]string{chefClient}, config.ExecArgs...)}); err != nil {
			return fmt.Errorf("chef-client: %w", err)
		}
		if config.DeleteValidation {
			return m.Remove(config.ValidationKey)
		}
		return nil
	}
	return []module.Job{{Per: userdata.PerBoot, Summary: "set up Chef's client", Input: config, Slow: true, Run: run}}
}

func configureChef(p *module.Planner, m *module.Machine) error {
	config := p.Chef
	dirs := slices.Clone(config.Directories)
	if len(dirs) == 0 {
		dirs = []string{"/var/log/chef", "/var/lib/chef", "/var/chef/cache", "/var/chef/backup", "/var/run/chef"}
	}
	paths := []string{config.LogLocation, config.ValidationKey, config.ClientKey, config.FileCachePath, config.JSONAttribs, config.PIDFile, config.DataBagSecret}
	var errs []error
	for _, dir := range slices.Concat(dirs, []string{"/etc/chef"}, module.Mapped(paths, path.Dir)) {
		errs = append(errs, m.MakeDir(dir, 0o755, nil))
	}
	switch config.ValidationCert {
	case "":
	case "system":
		if !m.Exists(config.ValidationKey) && !m.Exists(config.ClientKey) {
			m.Warnf("chef_key_missing", "chef.validation_cert is system, but there is no %s", config.ValidationKey)
		}
	default:
		errs = append(errs, m.Ensure(config.ValidationKey, config.ValidationCert, 0o600))
	}
	text, err := files.RenderIfWritten(p, m, chefTemplate(config, m.Env.Instance.ID))
	if err != nil {
		return err
	}
	errs = append(errs, m.Ensure(config.ConfigPath, text, 0o644))
	if config.FirstBootPath != "" {
		errs = append(errs, m.Ensure(config.FirstBootPath, chefAttributes(config), 0o644))
	}
	return errors.Join(errs...)
}

// chefTemplate makes client.rb, which is Ruby.
func chefTemplate(config *userdata.Chef, instanceID string) files.Template {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `#`, `\#`, "\n", `\n`, "\r", `\r`).Replace
	vars := map[string]any{
		"generated_by": "# Landfall writes this file at every boot, from the chef key.", "show_time": config.ShowTime,
		"log_level": config.LogLevel, "ssl_verify_mode": config.SSLVerifyMode, "validation_cert": config.ValidationCert,
	}
	lines := []string{vars["generated_by"].(string)}
	add := func(setting, key, value string) {
		if vars[key] = escape(value); value != "" {
			lines = append(lines, setting+` "`+escape(value)+`"`)
		}
	}
	add("chef_license", "chef_license", config.License)
	lines = append(lines, "log_level "+config.LogLevel, "ssl_verify_mode "+config.SSLVerifyMode)
	add("log_location", "log_location", config.LogLocation)
	add("validation_client_name", "validation_name", config.ValidationName)
	if config.ValidationCert != "" {
		add("validation_key", "validation_key", config.ValidationKey)
	}
	add("client_key", "client_key", config.ClientKey)
	add("chef_server_url", "server_url", config.ServerURL)
	add("environment", "environment", config.Environment)
	add("node_name", "node_name", cmp.Or(config.NodeName, instanceID))
	add("json_attribs", "json_attribs", config.JSONAttribs)
	add("file_cache_path", "file_cache_path", config.FileCachePath)
	add("file_backup_path", "file_backup_path", config.FileBackupPath)
	add("pid_file", "pid_file", config.PIDFile)
	if config.ShowTime {
		lines = append(lines, "Chef::Log::Formatter.show_time = true")
	}
	add("encrypted_data_bag_secret", "encrypted_data_bag_secret", config.DataBagSecret)
	return files.Template{Name: "chef_client.rb", Vars: vars, BuiltIn: module.AsLines(lines...)}
}

func chefAttributes(config *userdata.Chef) string {
	attributes := map[string]json.RawMessage{}
	// Neither fails, but for the absent initial_attributes.
	if config.RunList != nil {
		attributes["run_list"], _ = json.Marshal(config.RunList)
	}
	_ = json.Unmarshal([]byte(config.Attributes), &attributes)
	text, _ := json.Marshal(attributes)
	return string(text) + "\n"
}

func installChef(ctx context.Context, p *module.Planner, m *module.Machine) error {
	config := p.Chef
	switch config.InstallType {
	case "packages":
		return packages.Install(ctx, p, m, userdata.Package{Name: "chef"})
	case "omnibus":
		return runInstaller(ctx, m, "Chef", cmp.Or(config.OmnibusURL, chefInstaller), config.OmnibusRetries+1, optionIfSet("-v", config.OmnibusVersion))
	}
	ruby, headers := "ruby"+config.RubyVersion, "-devel"
	if p.Family() == module.Debian {
		headers = "-dev"
	}
	if err := packages.Install(ctx, p, m, userdata.Package{Name: ruby}, userdata.Package{Name: ruby + headers}); err != nil {
		return err
	}
	argv := append([]string{"gem", "install", "chef", "--no-document", "--bindir", path.Dir(chefClient), "--quiet"}, optionIfSet("--version", config.Version)...)
	return m.WithRetries(ctx, "gem install chef", func(int) error { return m.Spawn(ctx, bootstrap.Command{Argv: argv}) })
}
