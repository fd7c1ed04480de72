package userdata

import (
	"cmp"
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

func (t *ToolKeys) check(d *decoder) {
	switch depth := strings.ToLower(strings.TrimSpace(t.AptPipelining)); {
	case slices.Contains([]string{"", "os", "none", "unchanged"}, depth):
		t.AptPipelining = ""
	case slices.Contains([]string{"false", "no", "off"}, depth):
		t.AptPipelining = "0"
	case len(depth) != 1 || depth < "0" || depth > "5":
		d.invalid(&t.AptPipelining, "must be a depth from 0 to 5, false, or os")
	}
	t.dropInvalid(d)
}

// dropInvalid turns an error in one of these keys into a warning, and leaves the key
// out. As in cloud-init, the rest of the user-data is applied without it.
func (t *ToolKeys) dropInvalid(d *decoder) {
	tools := d.fieldsOf(reflect.TypeFor[ToolKeys]())
	for i := range d.Entries {
		e := &d.Entries[i]
		key := e.Key[:strings.IndexAny(e.Key+".", ".[")]
		if f, ok := tools.named(key); ok && f.stored() && e.Severity == Error && e.Code != yamltree.CodeTooLarge && e.Code != yamltree.CodeNearMiss {
			e.Severity, e.Message = Warning, e.Message+"; so "+key+" is not applied"
			reflect.ValueOf(t).Elem().FieldByIndex(f.index).SetZero()
		}
	}
}

func (j *JSON) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	if n.Kind != yamltree.Mapping {
		d.wrongType(n, at, "a mapping")
		return
	}
	text, _ := json.Marshal(withFractions(n)) // which holds nothing that JSON lacks
	*j = JSON(text)
}

func (*JSON) schema() schema { return ofType("object") }

// withFractions is node.value for a program that tells 0.5 from "0.5".
func withFractions(n *yamltree.Node) any {
	switch {
	case n.Kind == yamltree.Mapping:
		values := make(map[string]any, len(n.Pairs))
		for _, p := range n.Pairs {
			values[p.Key] = withFractions(p.Value)
		}
		return values
	case n.Kind == yamltree.List:
		values := make([]any, len(n.Items))
		for i, item := range n.Items {
			values[i] = withFractions(item)
		}
		return values
	case n.Plain && strings.Trim(n.Text, "-0123456789") == "." && json.Valid([]byte(n.Text)):
		return json.Number(n.Text)
	}
	return n.Value()
}

func (p *AnsiblePulls) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	if n.Kind == yamltree.Mapping {
		*p = make(AnsiblePulls, 1)
		d.into(&(*p)[0], n, at)
		return
	}
	d.into((*[]AnsiblePull)(p), n, at)
}

func (*AnsiblePulls) schema() schema { return oneOrListOf(schemaFor[AnsiblePull]()) }

func (a *Ansible) finish(d *decoder) {
	if a.RunUser != "" {
		d.checkAccountName(a.RunUser, d.places[&a.RunUser])
	}
	a.Galaxy.Actions = slices.DeleteFunc(a.Galaxy.Actions, Command.IsZero)
}

func (p *Puppet) finish(d *decoder) {
	isName := func(name string) bool { return name != "" && !strings.ContainsAny(name, "[]=#\r\n") }
	for _, section := range p.Conf.Sections {
		settings, ok := section.Value.(Settings)
		if !ok && section.Value != nil || !isName(section.Key) || slices.ContainsFunc(settings, func(s Setting) bool { return !isName(s.Key) }) {
			d.invalid(&p.Conf, "needs sections, such as agent, that each hold settings by name")
		}
	}
	// One text stands for its words, but an entry of a list is one argument.
	if len(p.ExecArgs) == 1 {
		p.ExecArgs = strings.Fields(p.ExecArgs[0])
	}
}

func (s *SaltMinion) finish(d *decoder) {
	if (s.PublicKey == "") != (s.PrivateKey == "") {
		d.Warnf(d.places[s], yamltree.CodeNoEffect, "public_key and private_key are applied only together")
	}
}

func (c *Chef) finish(d *decoder) {
	for _, symbol := range []*string{&c.LogLevel, &c.SSLVerifyMode} {
		name := strings.TrimPrefix(*symbol, ":")
		if *symbol = ":" + name; !isVariableName(name) {
			d.invalid(symbol, "must be one word, such as :info or :verify_peer")
		}
	}
}

func (r *RHSubscription) finish(d *decoder) {
	if (r.ActivationKey == "" || r.Org == "") && (r.Username == "" || r.Password == "") {
		d.refuse(d.places[r], yamltree.CodeMissingKey, "needs activation_key and org, or username and password")
	}
	if r.ServiceLevel != "" && !r.AutoAttach {
		d.Warnf(d.places[&r.ServiceLevel], yamltree.CodeNoEffect, "is not applied without auto_attach: true")
	}
}

func (w *WireGuard) finish(*decoder) { w.Probes = slices.DeleteFunc(w.Probes, Command.IsZero) }

func (w *WireGuardInterface) finish(d *decoder) {
	foreign := func(r rune) bool { return !yamltree.IsAlphanumeric(r) && !strings.ContainsRune("_.-", r) }
	if len(w.Name) > 15 || strings.ContainsFunc(w.Name, foreign) {
		d.invalid(&w.Name, "an interface's name has at most 15 letters, digits, dots, dashes and underscores")
	}
	w.ConfigPath = path.Join("/", cmp.Or(w.ConfigPath, "/etc/wireguard/"+w.Name+".conf"))
}

func (r *RandomSeed) finish(d *decoder) {
	var err error
	switch r.Encoding {
	case "base64", "b64":
		r.Data, err = yamltree.DecodeLooseBase64(r.Data, &d.Report, d.places[&r.Data])
	case "gzip", "gz":
		if r.Data != "" {
			r.Data, err = yamltree.Gunzip(r.Data, d.room)
			d.room = max(d.room-len(r.Data), 0)
		}
	}
	if err != nil {
		d.invalid(&r.Data, "cannot be decoded as %s, or is too large once it is", r.Encoding)
	}
	if r.CommandRequired && len(r.Command) == 0 {
		d.refuse(d.places[&r.Command], yamltree.CodeMissingKey, "is required with command_required")
	}
	r.File = path.Join("/", r.File)
}

func (f *MetadataFile) finish(*decoder) { f.Path = path.Join("/", f.Path) }
