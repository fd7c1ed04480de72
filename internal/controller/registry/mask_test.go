package registry

import "testing"

func TestMask(t *testing.T) {
	var forms []string
	for _, value := range []string{"abcdef\n", "defghi", "aaaa", "1", "two  words", `back\slash`, "first line\nab\nsecond line\n"} {
		forms = append(forms, formsOf(value)...)
	}
	for text, want := range map[string]string{
		"":                   "",
		"sleep 1":            "sleep 1",
		"-p=abcdef -q":       "-p=*** -q",
		"xabcdefghix":        "x***x",
		"aaaaa":              "***",
		"[echo two words]":   "[echo ***]",
		`no "back\\slash"`:   `no "***"`,
		"ab, second line, é": "ab, ***, é",
	} {
		if got := mask(text, forms); got != want {
			t.Errorf("%q is masked as %q, want %q", text, got, want)
		}
	}
}
