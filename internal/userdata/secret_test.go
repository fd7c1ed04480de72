package userdata

import (
	"fmt"
	"strings"
	"testing"
)

func TestMistakesInSecretsAreNamedWithoutTheValue(t *testing.T) {
	const controller = "controller: {addresses: ['c:1'], token: t}, "
	for text, want := range map[string]string{
		"secrets: [{name: a}]":                                                                              "leave out the entry",
		"secrets: [{name: a, file: /f, command: c}]":                                                        "keep one of them",
		"secrets: [{name: a, file: hunter2}]":                                                               "absolute path",
		"secrets: [{name: a, command: ['']}]":                                                               "names nothing to run",
		"secrets: [{name: a/b, file: /f}]":                                                                  "must be the name of a secret",
		"secrets: [{name: a, file: /f}, {name: a, file: /g}]":                                               "has the same name",
		"steps: [{name: s, run: x, secrets: [hunter2]}]":                                                    "mapping",
		"steps: [{name: s, run: x, secrets: {A: 'hunter2!'}}]":                                              "never its value",
		"steps: [{name: s, run: x, secrets: {my-token: A}}]":                                                "VARIABLE: name of the secret",
		"teardown: [{name: s, run: x, secrets: {A: a}, env: {A: b}}]":                                       "A is in env too",
		"checks: [{name: s, tcp: 'h:1', secrets: {A: a}}]":                                                  "only a check with run",
		"volumes: [{name: v, device: d, path: /v, encrypt: {secret: 'hunter2!'}}]":                          "never its value",
		"volumes: [{name: v, device: d, path: /v, encrypt: {secret: a, key_file: /k}}]":                     "keep one of them",
		"volumes: [{name: v, device: d, path: /v, encrypt: {secret: a}}], secrets: [{name: a, file: /v/k}]": "on the volume that it is to open",
	} {
		_, findings := load(t, header+"landfall: {"+controller+text+"}")
		if !findings.HasErrors() || !strings.Contains(fmt.Sprint(findings), want) || strings.Contains(fmt.Sprint(findings), "hunter2") {
			t.Errorf("%s: got %v, want an error with %q", text, findings, want)
		}
	}
}

func TestSecretThatNobodyCanGiveIsWarnedOf(t *testing.T) {
	_, findings := load(t, header+"landfall: {secrets: [{name: registry, file: /f}], steps: [{name: s, run: x, secrets: {A: registri}}]}")
	if len(findings) != 1 || findings.HasErrors() || findings[0].Line != 2 || !strings.Contains(findings[0].Text(), "did you mean registry?") {
		t.Errorf("got %v", findings)
	}
}

func TestControllerAddsSecretsButMovesNoneOfTheNodes(t *testing.T) {
	c, _ := load(t, header+"landfall: {volumes: [{name: v, device: d, path: /v, encrypt: {secret: key}}]}")
	if findings := c.AddControllerConfig([]byte("landfall: {secrets: [{name: key, file: /f}]}")); !findings.HasErrors() {
		t.Error("a volume's key was given another source")
	}
	findings := c.AddControllerConfig([]byte("landfall: {secrets: [{name: a, file: /f}], steps: [{name: s, run: x, secrets: {A: a, B: b}}]}"))
	if len(findings) > 0 || c.Landfall.Secret("a").File != "/f" || !c.Landfall.Secret("b").FromController() {
		t.Errorf("got %v and %v", findings, c.Landfall.Secrets)
	}
}
