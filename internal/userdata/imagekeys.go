package userdata

import "reflect"

// dropImageKeys removes the keys that only the image's settings may give.
func dropImageKeys(r *report, n *node, t reflect.Type, at place) *node {
	for _, f := range fieldsOf(t) {
		i := n.find(f.keys[0])
		if i < 0 {
			continue
		}
		p := n.pairs[i]
		if f.is("image") {
			r.warnf(at.child(p.key, p.position), codeNoEffect,
				"is ignored here, because it is needed before user-data can be read; put it in the image's /etc/landfall/config.yaml%s", seedHint(p.key))
			n = n.without(p.key)
		} else if p.key == "landfall" {
			n = n.with(p.key, dropImageKeys(r, p.value, f.typ, at.child(p.key, p.position)))
		}
	}
	return n
}

func seedHint(key string) string {
	if key == "network" {
		return ", or in the seed's network-config"
	}
	return ""
}
