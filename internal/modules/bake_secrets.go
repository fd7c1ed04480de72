package modules

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// A text that is shorter turns up by chance, and one that is longer is no credential.
const (
	shortestSecret = 10
	LongestSecret  = 64 << 10
)

// Secret is text that a bake is given, and that its image must not hold.
type Secret struct {
	Text string
	// What describes it, without giving it away.
	What string
}

// Secrets returns the credentials in those parts of a configuration that a bake gets to see,
// and in the settings of its proxies.
func Secrets(config *userdata.Config, proxies ...string) (secrets []Secret) {
	add := func(what string, texts ...string) {
		for _, text := range texts {
			secrets = append(secrets, asSecrets(what, text)...)
		}
	}
	add("the password of a proxy", logins(strings.Join(proxies, " "))...)
	if config.Apt != nil {
		add("a credential from apt", credentials(encoded(config.Apt))...)
		for _, set := range config.Apt.DebconfSelections {
			add("a password from apt.debconf_selections", debconfPasswords(set)...)
		}
	}
	for _, repo := range config.YumRepos {
		for _, setting := range repo.Settings {
			if text, ok := setting.Value.(string); ok && isSecretName(setting.Key) {
				add("a credential from yum_repos", text)
			}
			add("a credential from yum_repos", credentials(encoded(setting.Value))...)
		}
	}
	if config.Zypper != nil {
		for _, repo := range config.Zypper.Repos {
			add("a credential from zypper", credentials(repo.BaseURL)...)
		}
	}
	for _, pkg := range config.Packages {
		add("a credential from packages", logins(pkg.Name)...)
	}
	assigned := regexp.MustCompile(`(?i)(?:password|passwd|token|secret|api_?key|access_key)["']?[ \t]*[=: \t][ \t]*["']?([\w+/.=~-]+)`)
	for _, file := range config.WriteFiles {
		what := "a credential from " + file.Path
		add(what, logins(file.Content)...)
		if text := strings.TrimSpace(file.Content); file.Permissions&0o104 == 0 && len(text) >= shortestSecret && len(text) <= LongestSecret {
			secrets = append(secrets, Secret{Text: text, What: "the content of " + file.Path + ", which is private"})
		}
		for _, match := range assigned.FindAllStringSubmatch(file.Content, -1) {
			// In a script it may be the name of a function or a variable.
			if !strings.HasPrefix(match[1], "/") && (!strings.HasPrefix(file.Content, "#!") || strings.ContainsAny(match[1], "0123456789")) {
				add(what, match[1])
			}
		}
		if _, key, found := strings.Cut(file.Content, "PRIVATE KEY-----\n"); found {
			key, _, _ = strings.Cut(key, "\n-----")
			add(what, key)
		}
	}
	for _, step := range config.Landfall.Steps {
		if step.Per != userdata.PerImage {
			continue
		}
		add("a credential from step "+step.Name, logins(encoded(step.Run)+encoded(step.Env))...)
		for _, name := range slices.Sorted(maps.Keys(step.Env)) {
			if isSecretName(name) && !strings.HasPrefix(step.Env[name], "/") {
				add(name+" from step "+step.Name, step.Env[name])
			}
		}
	}
	return secrets
}

// asSecrets returns the forms in which a credential can be told from ordinary text. A
// password that is a plain word is one only in a URL.
func asSecrets(what, text string) []Secret {
	var forms []string
	if _, password, isLogin := strings.Cut(text, ":"); isLogin {
		forms, text = append(forms, text+"@"), password
	}
	if len(text) >= shortestSecret && (looksRandom(text) || strings.ContainsAny(text, "-_+!")) {
		forms = append(forms, text)
	}
	return module.Mapped(forms, func(form string) Secret { return Secret{Text: form, What: what} })
}
