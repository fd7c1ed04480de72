package layers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Upgrade rewrites the older keys that moved to another depth. Those that were
// only renamed are in the struct tags.
func Upgrade(root *yamltree.Node) *yamltree.Node {
	root = upgradeRsyslog(root)
	for _, move := range [][2]string{
		{"apt_sources", "apt.sources"},
		{"apt_preserve_sources_list", "apt.preserve_sources_list"},
		{"apt_custom_sources_list", "apt.sources_list"},
		{"add_apt_repo_match", "apt.add_apt_repo_match"},
		{"apt_proxy", "apt.proxy"},
		{"apt_http_proxy", "apt.http_proxy"},
		{"apt_https_proxy", "apt.https_proxy"},
		{"apt_ftp_proxy", "apt.ftp_proxy"},
		{"rsyslog_filename", "rsyslog.config_filename"},
		{"rsyslog_dir", "rsyslog.config_dir"},
	} {
		parent, key, _ := strings.Cut(move[1], ".")
		root = nest(root, parent, key, root.Get(move[0]))
	}
	root = nest(root, "apt", "primary", legacyMirror(root))
	if sources := root.Get("apt").Get("sources"); sources.Is(yamltree.List) {
		root = root.With("apt", root.Get("apt").With("sources", nameSources(sources)))
	}
	return root
}

// nest sets parent.key, unless there is no value or the current spelling gives one.
func nest(root *yamltree.Node, parent, key string, value *yamltree.Node) *yamltree.Node {
	current := root.Get(parent)
	if value.IsNull() || value.Is(yamltree.Scalar) && value.Text == "" {
		return root
	}
	if !current.IsNull() && (current.Kind != yamltree.Mapping || !current.Get(key).IsNull()) {
		return root
	}
	return root.With(parent, current.With(key, value))
}

func upgradeRsyslog(root *yamltree.Node) *yamltree.Node {
	if configs := root.Get("rsyslog"); configs.Is(yamltree.List) {
		return root.With("rsyslog", yamltree.MapNode(configs.Position).With("configs", configs))
	}
	return root
}

func legacyMirror(root *yamltree.Node) *yamltree.Node {
	var mirror *yamltree.Node
	for _, move := range [][2]string{{"apt_mirror", "uri"}, {"apt_mirror_search", "search"}, {"apt_mirror_search_dns", "search_dns"}} {
		if value := root.Get(move[0]); !value.IsNull() {
			mirror = mirror.With(move[1], value)
		}
	}
	if mirror == nil {
		return nil
	}
	return yamltree.ListNode(mirror.Position, mirror.With("arches", yamltree.TextNode(mirror.Position, "default")))
}

// nameSources turns the older list of apt sources into a mapping.
func nameSources(sources *yamltree.Node) *yamltree.Node {
	named := yamltree.MapNode(sources.Position)
	for i, source := range slices.DeleteFunc(slices.Clone(sources.Items), (*yamltree.Node).IsNull) {
		if source.Kind == yamltree.Mapping && source.Get("filename").IsNull() {
			source = source.With("filename", yamltree.TextNode(source.Position, "cloud_config_sources.list"))
		}
		named.Pairs = append(named.Pairs, yamltree.Pair{Key: fmt.Sprintf("source-%d", i+1), Position: source.Position, Value: source})
	}
	return named
}
