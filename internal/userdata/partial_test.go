package userdata

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

func TestWhateverIsLeftOutMakesTheConfigPartial(t *testing.T) {
	user := func(text string) Input { return Input{UserData: []byte(text)} }
	image := func(files fstest.MapFS) Input {
		image, _ := ReadImage(files)
		return Input{Image: image}
	}
	refuse := func(context.Context, string, bool) ([]byte, error) { return nil, errors.New("refused") }
	for name, c := range map[string]struct {
		input Input
		cause string
	}{
		"syntax":                  {user(header + "fs_setup: []\n a: ["), "not valid YAML"},
		"wrong type":              {user(header + "bootcmd: {a: b}"), "bootcmd"},
		"no header":               {user("fs_setup: []"), "there is no header"},
		"misspelled key":          {user(header + "fs_setpu: []"), "did you mean fs_setup?"},
		"indented key":            {user(header + "ntp:\n  disk_setup: {}"), "belongs at the top level"},
		"rules without dict":      {user(header + "merge_how: list(append)\nfs_setup: []"), "no dict()"},
		"misspelled type":         {user(multipart("Content-Type: text/cloud-confg\n\nfs_setup: []")), "text/cloud-confg"},
		"include of odd type":     {user(multipart("Content-Type: text/x-url\n\n#include\nhttp://h/a")), "text/x-url"},
		"include not fetched":     {user("#include\nhttp://h/a"), "not fetched"},
		"include failed":          {Input{UserData: []byte("#include\nhttp://h/a"), Fetch: refuse}, "refused"},
		"vendor-data":             {Input{VendorData: [][]byte{[]byte(header + "a: [")}}, "vendor-data is not applied"},
		"platform's settings":     {Input{PlatformConfig: []byte("a: [")}, "the platform's settings"},
		"command line":            {Input{Image: Image{CommandLine: "cc: a: [ end_cc"}}, "nothing between cc:"},
		"cloud-config-url":        {Input{Image: Image{CommandLine: "cloud-config-url=http://h/a"}}, "is not fetched"},
		"image's syntax":          {image(fstest.MapFS{"etc/cloud/cloud.cfg.d/a.cfg": {Data: []byte("a: [")}}), "a.cfg"},
		"image's file":            {image(fstest.MapFS{"etc/landfall/config.d/a.yaml/b": {}}), "a.yaml"},
		"image's directory":       {image(fstest.MapFS{"etc/landfall/config.d": {}}), "config.d"},
		"image's dangling link":   {image(fstest.MapFS{"etc/landfall/config.yaml": {Mode: fs.ModeSymlink, Data: []byte("gone")}}), "config.yaml"},
		"after too many warnings": {user(multipart(configPart(strings.Repeat("a: 1\n", 2*yamltree.MaxFindings)), "Content-Type: text/x\n\nfs_setup: []")), "text/x"},

		"nothing":         {image(fstest.MapFS{}), ""},
		"stray key":       {user(header + "colour: red"), ""},
		"foreign part":    {user(multipart("Content-Type: text/x-other\n\nhello")), ""},
		"foreign text":    {user("ECS_CLUSTER=a"), ""},
		"vendor-data off": {Input{UserData: []byte(header + "vendor_data: {enabled: false}"), VendorData: [][]byte{[]byte(header + "a: [")}}, ""},
	} {
		config, _ := Load(t.Context(), c.input)
		if config.Partial != (c.cause != "") || !strings.Contains(config.PartialCause, c.cause) {
			t.Errorf("%s: Partial is %v because of %q, want the cause %q", name, config.Partial, config.PartialCause, c.cause)
		}
	}
}

func TestOnPreemption(t *testing.T) {
	equal(t, cleanConfig(t, "").Landfall.OnPreemption, PreemptionWarn)
	equal(t, cleanConfig(t, "landfall: {on_preemption: drain}").Landfall.OnPreemption, PreemptionDrain)
	_, findings := load(t, header+"landfall: {on_preemption: stop}")
	equal(t, summarise(findings), []string{"error bad_value 2:12 landfall.on_preemption"})
}
