package userdata

import (
	"fmt"
	"slices"
	"strings"
)

// upgrade rewrites the older keys that moved to another depth. Those that were
// only renamed are in the struct tags.
func upgrade(root *node) *node {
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
		root = nest(root, parent, key, root.get(move[0]))
	}
	root = nest(root, "apt", "primary", legacyMirror(root))
	if sources := root.get("apt").get("sources"); sources.is(list) {
		root = root.with("apt", root.get("apt").with("sources", nameSources(sources)))
	}
	return root
}

// nest sets parent.key, unless there is no value or the current spelling gives one.
func nest(root *node, parent, key string, value *node) *node {
	current := root.get(parent)
	if value.isNull() || value.is(scalar) && value.text == "" {
		return root
	}
	if !current.isNull() && (current.kind != mapping || !current.get(key).isNull()) {
		return root
	}
	return root.with(parent, current.with(key, value))
}

func upgradeRsyslog(root *node) *node {
	if configs := root.get("rsyslog"); configs.is(list) {
		return root.with("rsyslog", mapNode(configs.position).with("configs", configs))
	}
	return root
}

func legacyMirror(root *node) *node {
	var mirror *node
	for _, move := range [][2]string{{"apt_mirror", "uri"}, {"apt_mirror_search", "search"}, {"apt_mirror_search_dns", "search_dns"}} {
		if value := root.get(move[0]); !value.isNull() {
			mirror = mirror.with(move[1], value)
		}
	}
	if mirror == nil {
		return nil
	}
	return listNode(mirror.position, mirror.with("arches", textNode(mirror.position, "default")))
}

// nameSources turns the older list of apt sources into a mapping.
func nameSources(sources *node) *node {
	named := mapNode(sources.position)
	for i, source := range slices.DeleteFunc(slices.Clone(sources.items), (*node).isNull) {
		if source.kind == mapping && source.get("filename").isNull() {
			source = source.with("filename", textNode(source.position, "cloud_config_sources.list"))
		}
		named.pairs = append(named.pairs, pair{fmt.Sprintf("source-%d", i+1), source.position, source})
	}
	return named
}
