package userdata

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

const maxUnknownKeys = 2000

// A job is a struct that describes something to run. A near miss of any of its
// keys is an error: with usr in place of user, it would run as root.
type job interface{ isJob() }

func (Job) isJob()   {}
func (Check) isJob() {}

// unknownKey reports a key that the struct t does not have, with the likely one.
func (d *decoder) unknownKey(t reflect.Type, p yamltree.Pair, parent yamltree.Place) {
	at := parent.Child(p.Key, p.Position)
	if isCloudInitsOwn(at) {
		return
	}
	if d.unknownKeys++; d.unknownKeys > maxUnknownKeys {
		if d.unknownKeys == maxUnknownKeys+1 {
			d.Errorf(at, yamltree.CodeTooLarge, "there are over %d unknown keys, which is too many to check for near misses", maxUnknownKeys)
		}
		return
	}
	known := d.fieldsOf(t)
	if t.Implements(reflect.TypeFor[job]()) {
		if likely := yamltree.Nearest(p.Key, known.keys()); likely != "" || synonym(p.Key, known) == "user" {
			d.Errorf(at, yamltree.CodeNearMiss, "unknown key; did you mean %s? (this is an error because ignoring it could run a command as root, or otherwise not as meant)",
				cmp.Or(likely, "user"))
			return
		}
	}
	meant, hint := d.likelyField(known, p.Key, parent.Key)
	switch {
	case slices.Contains(meant.keys, "encrypt"):
		d.Errorf(at, yamltree.CodeNearMiss, "unknown key%s (this is an error because ignoring it would leave the volume unencrypted)", hint)
	case meant.is("vital"):
		d.Errorf(at, yamltree.CodeNearMiss, "unknown key%s (this is an error because ignoring it could leave a volume unmounted)", hint)
	case len(meant.keys) > 0 && slices.Contains([]string{"fs_setup", "disk_setup", "device_aliases"}, meant.keys[0]):
		// The key that was meant may have turned a format off.
		d.Skipf(at, yamltree.CodeUnknownKey, "unknown key, ignored%s", hint)
	default:
		d.Warnf(at, yamltree.CodeUnknownKey, "unknown key, ignored%s", cmp.Or(hint, suggestKey(p.Key, known)))
	}
}

// likelyField looks for a misspelling, and then for a key at the wrong depth.
func (d *decoder) likelyField(known fields, key, parent string) (field, string) {
	if f, ok := known.named("encrypt"); ok && synonym(key, known) == "encrypt" {
		return f, "; did you mean encrypt?"
	}
	top := d.fieldsOf(reflect.TypeFor[Config]())
	if f, ok := top.named(key); ok && f.stored() && yamltree.Nearest(key, known.keys()) == "" {
		return f, "; " + key + " belongs at the top level, without indentation"
	}
	if likely := yamltree.Nearest(key, known.keys()); likely != "" {
		f, _ := known.named(likely)
		return f, "; did you mean " + likely + "?"
	}
	if parent == "" || strings.HasPrefix(parent, "landfall.") {
		ours := d.fieldsOf(reflect.TypeFor[Landfall]())
		if f, ok := ours.named(yamltree.Nearest(key, ours.keys())); ok {
			return f, "; " + f.keys[0] + " belongs directly under landfall"
		}
	}
	if _, ok := d.fieldsOf(reflect.TypeFor[User]()).named(key); ok && parent == "" {
		return field{}, "; " + key + " belongs in an entry of users"
	}
	return field{}, ""
}

// suggestKey is the hint for a key that is no misspelling of a known one.
func suggestKey(key string, known fields) string {
	var valid []string
	for _, f := range known {
		if f.stored() && !f.special() {
			valid = append(valid, f.keys[0])
		}
	}
	if i := slices.IndexFunc(valid, func(longer string) bool { return len(key) >= 4 && strings.HasPrefix(longer, key) }); i >= 0 {
		return "; did you mean " + valid[i] + "?"
	}
	const longestList = yamltree.MaxMessage - 50
	if all := strings.Join(valid, ", "); len(all) <= longestList {
		if likely := synonym(key, known); likely != "" {
			return "; did you mean " + likely + "?"
		}
		return "; the keys here are " + all
	}
	word, best, bestDistance := yamltree.Fold(key[:min(len(key), 64)]), "", math.MaxInt
	for _, candidate := range valid {
		if distance := yamltree.EditDistance(word, yamltree.Fold(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return "; the nearest key is " + best + ", and 'agent schema' lists them all"
}

// synonym returns the known key that other tools call by this name, or "".
func synonym(key string, known fields) string {
	for _, names := range []string{
		"user username runas runasuser become becomeuser as uid", "run command commands cmd script exec shell",
		"retries retry tries attempts", "dir cwd chdir workdir workingdir workingdirectory directory", "env environment",
		"path mountpoint mountpath mount target", "format filesystem fstype fs type", "http url", "unit service",
		"encrypt encryption luks crypt keyfile keycommand", "devices disks",
	} {
		ours, others, _ := strings.Cut(names, " ")
		if _, ok := known.named(ours); ok && slices.Contains(strings.Fields(others), yamltree.Fold(key)) {
			return ours
		}
	}
	return ""
}
