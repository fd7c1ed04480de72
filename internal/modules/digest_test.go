package modules

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// pinned is user-data in testdata/digests, planned for each family of distributions.
type pinned struct {
	golden   string
	planners []*module.Planner
}

func pinnedInputs(t *testing.T) []pinned {
	t.Helper()
	files, _ := filepath.Glob("testdata/digests/*")
	var all []pinned
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return filepath.Ext(file) == ".golden" }) {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		input := userdata.Input{UserData: text, Instance: userdata.Instance{Platform: "nocloud", ID: "i-1"}}
		root := fstest.MapFS{"bin/bash": {}, "bin/sh": {}, "usr/lib/apt/apt-helper": {}, module.StateDir[1:] + "/rsa-key": {Data: []byte("due\n")}}
		if filepath.Ext(file) == ".mime" { // which also stands for what does not come from user-data
			input.Instance.Hostname, input.Instance.SSHKeys = "web.example.com", []string{"ssh-ed25519 AAAA platform"}
			input.VendorData = [][]byte{[]byte("#!/bin/sh\necho vendor\n")}
			root["var/lib/cloud/scripts/per-boot/installed"] = &fstest.MapFile{Mode: 0o755, Data: []byte("date\n")}
			root["etc/ssh/landfall_keys/dev"] = &fstest.MapFile{}
		}
		one := pinned{golden: strings.TrimSuffix(file, filepath.Ext(file)) + ".golden"}
		for _, distro := range []string{"debian", "rhel", "opensuse"} {
			if distro == "debian" && strings.Contains(string(text), "ubuntu_pro") {
				distro = "ubuntu"
			}
			input.Image.Distro.ID = distro
			cfg, findings := userdata.Load(t.Context(), input)
			if findings.HasErrors() {
				t.Fatal(file, findings)
			}
			one.planners = append(one.planners, newPlanner(cfg, module.Env{Instance: input.Instance, Volumes: volumes.Plan(cfg), Root: root}))
		}
		all = append(all, one)
	}
	if len(all) == 0 {
		t.Fatal("there is no user-data in testdata/digests")
	}
	return all
}

// Machines have these digests in their journals. A change to one makes a finished
// step look changed, so the golden files only ever gain lines.
func TestDigestsAreThoseThatMachinesStored(t *testing.T) {
	for _, input := range pinnedInputs(t) {
		var got []string
		for _, p := range input.planners {
			for _, step := range Plan(p.Config, p.Env) {
				got = append(got, fmt.Sprintln(p.Distro.ID, step.Name, step.Text))
			}
		}
		text, _ := os.ReadFile(input.golden)
		want := slices.Collect(strings.Lines(string(text)))
		if os.Getenv("ADD_DIGESTS") != "" {
			added := slices.DeleteFunc(slices.Clone(got), func(line string) bool { return slices.Contains(want, line) })
			want = append(want, added...)
			if err := os.WriteFile(input.golden, []byte(strings.Join(want, "")), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		slices.Sort(got)
		slices.Sort(want)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-stored +now); ADD_DIGESTS=1 adds the lines of new steps:\n%s", input.golden, diff)
		}
	}
}

func TestEveryModuleAndFieldHasAPinnedDigest(t *testing.T) {
	// These are never set in what is planned.
	set := map[string]bool{"userdata.User.SnapUser": true, "userdata.Condition.Never": true}
	planned := make([]bool, len(modules))
	for _, input := range pinnedInputs(t) {
		for _, p := range input.planners {
			for i, row := range modules {
				for _, job := range jobsOf(row, p) {
					planned[i] = true
					noteFields(set, reflect.ValueOf(job.Input))
				}
			}
		}
	}
	for i, row := range modules {
		if !planned[i] && row.Plan != nil {
			t.Errorf("no file in testdata/digests comes to a job of row %d, %s", i, row.Name)
		}
	}
	for field, isSet := range set {
		if !isSet {
			t.Errorf("no file in testdata/digests sets %s, or the encoding leaves it out", field)
		}
	}
}

// noteFields records, for each field of the structs in value, whether it ever reached a digest.
func noteFields(set map[string]bool, value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		noteFields(set, value.Elem())
	case reflect.Slice:
		for i := range value.Len() {
			noteFields(set, value.Index(i))
		}
	case reflect.Struct:
		for field, inner := range value.Fields() {
			name := value.Type().String() + "." + field.Name
			without := reflect.New(value.Type()).Elem()
			without.Set(value)
			without.FieldByIndex(field.Index).SetZero()
			set[name] = set[name] || module.Encode(without) != module.Encode(value)
			noteFields(set, inner)
		}
	}
}

func TestDigestOfALaterTypeFollowsItsKeysAlone(t *testing.T) {
	type before struct {
		Name  string   `key:"name"`
		Ports []string `key:"ports"`
	}
	type after struct {
		Listen []string `key:"ports,listen"`
		Added  bool     `key:"added"`
		Title  string   `key:"name"`
	}
	const want = `{name:"a"ports:["1",]}`
	for _, input := range []any{before{"a", []string{"1"}}, &after{Title: "a", Listen: []string{"1"}}} {
		if got := module.Encode(reflect.ValueOf(input)); got != want {
			t.Errorf("%T: got %s", input, got)
		}
	}
}
