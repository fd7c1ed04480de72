package userdata

import (
	"reflect"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

const publishedSchema = "../../docs/landfall.schema.json"

func compiledSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	compiled, err := jsonschema.NewCompiler().Compile(publishedSchema)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func TestEveryKeyIsAcceptedByTheCodeAndTheSchema(t *testing.T) {
	cleanConfig(t, everyKey(t))
	root := yamltree.ParseYAML(yamltree.Document{Text: everyKey(t)}, new(yamltree.Report))
	if err := compiledSchema(t).Validate(root.Value()); err != nil {
		t.Error(err)
	}
	for _, f := range fieldsOf(reflect.TypeFor[Config]()) {
		if f.stored() && f.doc == "" {
			t.Errorf("%s has no doc tag", f.keys[0])
		}
		if f.stored() && !f.is("image") && root.Get(f.keys[0]) == nil {
			t.Errorf("testdata/every-key.yaml lacks %s", f.keys[0])
		}
	}
}

func TestSchemaRefusesWhatTheCodeDoes(t *testing.T) {
	compiled := compiledSchema(t)
	for _, yaml := range []string{
		"hostnme: a", "lxd: {a: b}", "runcmd: [{a: b}]", "package_update: maybe", "write_files: [{content: a}]",
		"users: [{name: a, shel: b}]", "mounts: [a]", "power_state: {mode: off}", "write_files: [{path: a, permissions: rwx}]",
		volume("device: d"), step("name: a, run: x, per: daily"), step("name: a, run: x, timeout: 30"),
	} {
		_, findings := load(t, header+yaml)
		if err := compiled.Validate(yamltree.ParseYAML(yamltree.Document{Text: yaml}, new(yamltree.Report)).Value()); err == nil || len(findings) == 0 {
			t.Errorf("%q: the schema says %v, and the code %v", yaml, err, findings)
		}
	}
}
