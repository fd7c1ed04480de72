package userdata

import (
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

const defaultMode = 0o644

func (m *Mode) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	if n.Kind != yamltree.Scalar {
		d.wrongType(n, at, "a mode such as '0644'")
		return
	}
	value, isNumber := n.Integer()
	if !isNumber || !n.Plain {
		var err error
		if value, err = strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(n.Text), "0o"), 8, 64); err != nil {
			d.Warnf(at, yamltree.CodeBadValue, "is not an octal mode such as '0600', so the file gets 0644")
			value = defaultMode
		}
	} else if n.Text[0] != '0' && value <= 0o7777 {
		d.Warnf(at, yamltree.CodeDecimalMode, "%d is a decimal number, so the mode is %04o, as in cloud-init; write the mode in quotes, such as '0644'", value, value)
	}
	if value < 0 || value > 0o7777 {
		d.refuse(at, yamltree.CodeBadValue, "must be a mode from '0000' to '7777', in quotes")
	}
	*m = Mode(value & 0o7777)
}

func (*Mode) schema() schema {
	return schema{"type": []string{"string", "integer"}, "pattern": "^(0o)?[0-7]{1,5}$"}
}

func (f *WriteFile) finish(d *decoder) {
	if strings.HasSuffix(f.Path, "/") && f.Content != "" {
		d.Warnf(d.places[&f.Path], yamltree.CodeBadValue, "ends in a slash, but a file is written there, not a directory")
	}
	if strings.HasPrefix(f.Path, "~") {
		d.Warnf(d.places[&f.Path], yamltree.CodeBadValue, "~ is not expanded, so the file goes under /~; write the whole path")
	}
	if f.Path = path.Join("/", f.Path); f.Path == "/" {
		d.invalid(&f.Path, "must name a file")
	}
	f.decodeContent(d)
}

func (f *WriteFile) decodeContent(d *decoder) {
	var encoded, packed bool
	switch strings.ToLower(strings.TrimSpace(f.Encoding)) {
	case "", "text/plain":
	case "b64", "base64":
		encoded = true
	case "gz", "gzip":
		packed = true
	case "gz+base64", "gzip+base64", "gz+b64", "gzip+b64":
		encoded, packed = true, true
	default:
		d.Warnf(d.places[&f.Encoding], yamltree.CodeBadValue, "is not b64, gzip, gz+b64 or text/plain, so the content is written as it is")
	}
	var err error
	if encoded {
		if f.Content, err = yamltree.DecodeLooseBase64(f.Content, &d.Report, d.places[&f.Content]); err != nil {
			d.invalid(&f.Content, "is not valid base64; encode it, or remove the encoding key")
			return
		}
	}
	if !packed || f.Content == "" {
		return
	}
	f.Content, err = yamltree.Gunzip(f.Content, d.room)
	d.room -= len(f.Content)
	if errors.Is(err, yamltree.ErrTooLarge) {
		d.room = 0
		d.refuse(d.places[&f.Content], yamltree.CodeTooLarge, "the files come to %v; fetch large ones with source", err)
	} else if err != nil {
		d.invalid(&f.Content, "is not valid gzip data; with base64 text, the encoding is gz+b64")
	}
}

func (p *PhoneHome) finish(d *decoder) {
	all := []string{"pub_key_rsa", "pub_key_ecdsa", "pub_key_ed25519", "instance_id", "hostname", "fqdn"}
	if slices.Contains(p.Post, "all") {
		p.Post = all
		return
	}
	for i, name := range p.Post {
		if !slices.Contains(all, name) {
			d.Warnf(d.places[&p.Post[i]], yamltree.CodeBadValue, "is not one of %s", strings.Join(all, ", "))
		}
	}
}

func (p *PowerState) finish(d *decoder) {
	if p.Delay == "now" {
		return
	}
	minutes, err := strconv.Atoi(p.Delay)
	if err != nil || minutes < 0 {
		d.invalid(&p.Delay, "must be now or a number of minutes")
	}
	p.Delay = "+" + strconv.Itoa(minutes)
}
