package mask

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

func TestValuesAreHiddenAndTheRestIsKept(t *testing.T) {
	for _, c := range []struct{ text, want, values string }{
		{"a sesame b sesame", "a * b *", "sesame"},
		{"sesame street, sesam", "* street, sesam", "sesame\n"},
		{"<abcdefgh>", "<*>", "abcde|defgh"},
		{"<abababa>", "<*>", "aba"},
		{"pin 7!", "pin *!", "7"},
		{"{\n  first line\r\n}", "{\n  *\r\n}", "{\nfirst line\nsecond line\n}"},
		{"cut off: open-sesame-op", "cut off: *", "open-sesame-open-sesame"},
		{"https://u:p%40ss%2Fw+rd@h/?p=p%40ss%2Fw%2Brd", "https://u:*@h/?p=*", "p@ss/w+rd"},
		{`{"a":"x\"y\\z","b":"x\u003cy"}`, `{"a":"*","b":"*"}`, `x"y\z|x<y`},
		{"Basic Y2k6b3Blbi1zZXNhbWU= Ym90Om9wZW4tc2VzYW1l", "Basic Y2k6*U= Ym90Om*", "open-sesame"},
		{"nothing", "nothing", "| \n"},
	} {
		if got := strings.ReplaceAll(Text(c.text, strings.Split(c.values, "|")), Mark, "*"); got != c.want {
			t.Errorf("%q without %q is %q, want %q", c.text, c.values, got, c.want)
		}
	}
}

func TestSplittingChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(most int) string {
		letters := make([]byte, 1+random.IntN(most))
		for i := range letters {
			letters[i] = "xyz"[random.IntN(3)]
		}
		return string(letters)
	}
	for range 2000 {
		text, values := word(60), []string{word(6), word(10)}
		var got strings.Builder
		w := NewWriter(&got, values)
		for rest := text; rest != ""; {
			n, _ := w.Write([]byte(rest[:1+random.IntN(min(len(rest), 5))]))
			rest = rest[n:]
		}
		if err := w.Flush(); err != nil || got.String() != Text(text, values) || strings.Contains(got.String(), values[0]) || strings.Contains(got.String(), values[1]) {
			t.Fatalf("%q without %q is %q in pieces, and %q whole (%v)", text, values, got.String(), Text(text, values), err)
		}
	}
}

func TestOnlyAPossibleStartIsHeldBack(t *testing.T) {
	var got strings.Builder
	w := NewWriter(&got, []string{"open-sesame"})
	if _, _ = w.Write([]byte("50%... op")); got.String() != "50%... " {
		t.Errorf("got %q", got.String())
	}
	_ = w.Flush()
	if _, _ = w.Write([]byte("en-sesame!")); got.String() != "50%... op"+Mark+"!" {
		t.Errorf("after a flush, got %q", got.String())
	}
}

func TestWhatRealShellsTraceIsHidden(t *testing.T) {
	for _, shell := range []string{"sh", "bash"} {
		for _, locale := range []string{"C", "C.UTF-8"} {
			for _, value := range []string{"QQ'ZZ", "'QQ''ZZ'", `QQ "$\ZZ`, "QQ\nZ'Z\n\tQQQQ\\", "QQäZZ'Q", "QQ\x01\x1bZZ", "QQQQ\r\nZZZZ"} {
				cmd := exec.CommandContext(t.Context(), shell, "-xc", `a=$V; export b="$V"; printf '%s\n' "$V" "x: $V."; export -p | grep -c b=`)
				cmd.Env = []string{"V=" + value, "LC_ALL=" + locale, "PATH=/usr/bin:/bin"}
				output, err := cmd.CombinedOutput()
				if masked := Text(string(output), []string{value}); err != nil || strings.ContainsAny(masked, "QZ") || !strings.Contains(masked, Mark) {
					t.Errorf("%s in %s shows %q (%v):\n%s", shell, locale, value, err, masked)
				}
			}
		}
	}
}

func TestWhatBashPrintsOfItsVariablesIsHidden(t *testing.T) {
	for _, value := range []string{`QQ'Z $Z "Q"`, "QQ!#%&()*+,-./:;<=>?@[\\]^_`{|}~ZZ", "QQQQ$\nZZZZ\""} {
		cmd := exec.CommandContext(t.Context(), "bash", "-c", `export -p; printf '%q\n' "$V"`)
		cmd.Dir, cmd.Env = "/", []string{"V=" + value}
		output, err := cmd.CombinedOutput()
		if masked := Text(string(output), []string{value}); err != nil || strings.ContainsAny(masked, "QZ") {
			t.Errorf("bash shows %q (%v):\n%s", value, err, masked)
		}
	}
}
