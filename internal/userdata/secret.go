package userdata

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Secret is an entry of landfall.secrets. It has one of File and Command.
type Secret struct {
	Name    string  `key:"name" is:"required,vital" doc:"Steps, checks and volumes ask for the secret by this name."`
	File    string  `key:"file" is:"vital,line" doc:"The value is the content of the file at this absolute path, which is waited for."`
	Command Command `key:"command" is:"vital" doc:"The value is the output of this command, which runs as root until it succeeds."`
}

// FromController reports whether the secret has no source on the machine.
func (s Secret) FromController() bool { return s.File == "" && s.Command.IsZero() }

// Secret returns the entry of that name. One that is not listed has only its name.
func (l *Landfall) Secret(name string) Secret {
	if i := slices.IndexFunc(l.Secrets, func(s Secret) bool { return s.Name == name }); i >= 0 {
		return l.Secrets[i]
	}
	return Secret{Name: name}
}

// No message repeats a name that is refused, since it may be the value itself.
const notASecretName = "must be the name of a secret, and never its value: up to 100 letters, digits, dots, dashes and underscores, with a letter or digit first"

// isSecretName takes only names that a controller takes too.
func isSecretName(name string) bool {
	const first = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	return strings.IndexAny(name, first) == 0 && strings.Trim(name, first+"._-") == "" && len(name) <= maxNameLength
}

func (s *Secret) finish(d *decoder) {
	if !isSecretName(s.Name) {
		d.invalid(&s.Name, notASecretName)
	}
	switch {
	case s.FromController():
		d.refuse(d.places[&s.File], yamltree.CodeMissingKey, "is required unless there is a command; leave out the entry of a secret that comes from the controller")
	case s.File != "" && !s.Command.IsZero():
		d.invalid(&s.Command, "cannot be used with file; keep one of them")
	case s.File != "" && !path.IsAbs(s.File):
		d.invalid(&s.File, "must be the absolute path of a file that holds the value")
	case s.File == "" && strings.TrimSpace(s.Command.Script) == "" && (len(s.Command.Argv) == 0 || s.Command.Argv[0] == ""):
		d.invalid(&s.Command, "names nothing to run")
	}
}

func (d *decoder) checkSecretVariables(secrets *map[string]string, env map[string]string) {
	for _, variable := range sortedKeys(*secrets) {
		switch _, inEnv := env[variable]; {
		case !isVariableName(variable):
			d.invalid(secrets, "takes VARIABLE: name of the secret, and a variable's name has only letters, digits and underscores")
		case !isSecretName((*secrets)[variable]):
			d.invalid(secrets, "%s %s", variable, notASecretName)
		case inEnv:
			d.invalid(secrets, "%s is in env too; keep one of them", variable)
		}
	}
}

// eachSecretUse calls use with each secret that is asked for, and the address of the key that asks.
func (l *Landfall) eachSecretUse(use func(name string, key any)) {
	variables := func(secrets *map[string]string) {
		for _, name := range slices.Compact(slices.Sorted(maps.Values(*secrets))) {
			use(name, secrets)
		}
	}
	for _, v := range l.Volumes {
		if v.Encrypt != nil && v.Encrypt.Secret != "" {
			use(v.Encrypt.Secret, &v.Encrypt.Secret)
		}
	}
	for i := range l.Steps {
		variables(&l.Steps[i].Secrets)
	}
	for i := range l.Checks {
		variables(&l.Checks[i].Secrets)
	}
	for i := range l.Teardown {
		variables(&l.Teardown[i].Secrets)
	}
}

// checkSecretSources reports the secrets that could never come.
func (l *Landfall) checkSecretSources(d *decoder) {
	for _, v := range l.Volumes {
		if v.Encrypt != nil && v.Encrypt.Secret != "" && strings.HasPrefix(path.Clean(l.Secret(v.Encrypt.Secret).File), v.Path+"/") {
			d.invalid(&v.Encrypt.Secret, "has its file on the volume that it is to open; keep the key elsewhere")
		}
	}
	if l.Controller.IsSet() {
		return
	}
	var listed []string
	for _, secret := range l.Secrets {
		listed = append(listed, secret.Name)
	}
	// Only a warning: away from the machine, the image's settings, which may name a controller, are not known.
	l.eachSecretUse(func(name string, key any) {
		if isSecretName(name) && !slices.Contains(listed, name) {
			d.Warnf(d.places[key], yamltree.CodeUnknownName, "names a secret that is not in landfall.secrets, and there is no controller to give it; "+
				"list it with a file or a command, or set landfall.controller%s", yamltree.DidYouMean(name, listed))
		}
	})
}

// refuseOwnSecrets keeps a controller's configuration from changing where the node's own secrets come from.
func (l *Landfall) refuseOwnSecrets(d *decoder, added []Secret) {
	own := slices.Clone(l.Secrets)
	l.eachSecretUse(func(name string, _ any) { own = append(own, Secret{Name: name}) })
	refuseTakenNames(d, own, added, func(s *Secret) *string { return &s.Name })
}
