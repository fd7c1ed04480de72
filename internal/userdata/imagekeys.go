package userdata

import (
	"reflect"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// dropImageKeys removes the keys that only the image's settings may give.
func dropImageKeys(r *yamltree.Report, n *yamltree.Node, t reflect.Type, at yamltree.Place) *yamltree.Node {
	for _, f := range fieldsOf(t) {
		i := n.Find(f.keys[0])
		if i < 0 {
			continue
		}
		p := n.Pairs[i]
		if f.is("image") {
			r.Warnf(at.Child(p.Key, p.Position), yamltree.CodeNoEffect,
				"is ignored here, because it is needed before user-data can be read; put it in the image's /etc/landfall/config.yaml%s", seedHint(p.Key))
			n = n.Without(p.Key)
		} else if p.Key == "landfall" {
			n = n.With(p.Key, dropImageKeys(r, p.Value, f.typ, at.Child(p.Key, p.Position)))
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
