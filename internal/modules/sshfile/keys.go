// Package sshfile owns the text of OpenSSH's files: authorized_keys and
// sshd_config. It changes nothing on the machine.
package sshfile

import (
	"slices"
	"strings"
)

// Key is a line of authorized_keys.
type Key struct {
	Options, Type, Data, Comment string
}

// ParseKey reads a line of authorized_keys. Whether the data is a sound key is
// left to sshd.
func ParseKey(line string) (Key, bool) {
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, "#") || strings.ContainsAny(line, "\r\n") {
		return Key{}, false
	}
	var key Key
	key.Type, line = cutField(line)
	if !isKeyType(key.Type) {
		key.Options = key.Type
		key.Type, line = cutField(line)
	}
	key.Data, key.Comment = cutField(line)
	return key, isKeyType(key.Type) && key.Data != ""
}

func (k Key) String() string {
	fields := []string{k.Options, k.Type, k.Data, k.Comment}
	return strings.Join(slices.DeleteFunc(fields, func(field string) bool { return field == "" }), " ")
}

func isKeyType(word string) bool {
	return slices.ContainsFunc([]string{"ssh-", "ecdsa-sha2-", "sk-", "rsa-sha2-"}, func(prefix string) bool {
		return strings.HasPrefix(word, prefix)
	})
}

// cutField splits text at the first white space outside double quotes.
func cutField(text string) (field, rest string) {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch {
		case strings.HasPrefix(text[i:], `\"`):
			i++
		case text[i] == '"':
			quoted = !quoted
		case !quoted && (text[i] == ' ' || text[i] == '\t'):
			return text[:i], strings.TrimLeft(text[i:], " \t")
		}
	}
	return text, ""
}

// AddKeys returns the text of authorized_keys with keys in it. Each replaces the
// lines that hold the same key, and every other line stays.
func AddKeys(text string, keys []Key) string {
	var lines []string
	holding := map[string][]int{} // the lines that hold each key
	for line := range strings.Lines(text) {
		if old, ok := ParseKey(line); ok {
			holding[old.Data] = append(holding[old.Data], len(lines))
		}
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	for _, key := range keys {
		if holding[key.Data] == nil {
			holding[key.Data] = []int{len(lines)}
			lines = append(lines, "")
		}
		for _, i := range holding[key.Data] {
			lines[i] = key.String()
		}
	}
	return strings.Join(append(lines, ""), "\n")
}
