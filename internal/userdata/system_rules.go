package userdata

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

func (s *SystemKeys) check(d *decoder) {
	if s.ManageEtcHosts == "template" {
		s.ManageEtcHosts = "true"
	}
	foreign := func(r rune) bool { return !yamltree.IsAlphanumeric(r) && !strings.ContainsRune("-._", r) }
	for _, name := range []*string{&s.Hostname, &s.FQDN} {
		if *name = strings.TrimSpace(*name); strings.ContainsFunc(*name, foreign) {
			d.Warnf(d.places[name], yamltree.CodeBadValue, "a host name has only ASCII letters, digits, dashes and dots")
		}
	}
	if s.Timezone = strings.TrimSpace(s.Timezone); s.Timezone != "" && !fs.ValidPath(s.Timezone) {
		d.invalid(&s.Timezone, "must name a zone, such as Europe/Paris")
	}
	if s.ResolvConf != nil && !s.ManageResolvConf {
		d.Warnf(d.places[&s.ResolvConf], yamltree.CodeNoEffect, "is not applied without manage_resolv_conf: true")
	}
}

func (r *Rsyslog) finish(*decoder) {
	for i := range r.Configs {
		r.Configs[i].Filename = cmp.Or(strings.TrimSpace(r.Configs[i].Filename), r.ConfigFilename)
	}
	if r.ReloadCommand.Script == "auto" {
		r.ReloadCommand = Command{}
	}
	r.Remotes = slices.DeleteFunc(r.Remotes, func(remote RsyslogRemote) bool { return remote.Target == "" })
}

func (s *AptSource) finish(*decoder) { s.Filename = cmp.Or(s.Filename, s.Name) }

func (r *YumRepo) finish(d *decoder) {
	located := slices.ContainsFunc(r.Settings, func(s Setting) bool {
		return slices.Contains([]string{"baseurl", "metalink", "mirrorlist"}, strings.ToLower(s.Key))
	})
	if !located {
		d.Warnf(d.places[r], yamltree.CodeMissingKey, "needs baseurl, metalink or mirrorlist")
	}
}
