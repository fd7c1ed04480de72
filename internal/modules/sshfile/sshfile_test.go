package sshfile

import (
	"slices"
	"strconv"
	"testing"
	"testing/fstest"
)

func TestParseKey(t *testing.T) {
	for line, want := range map[string]Key{
		"ssh-ed25519 AAAA me at home\r\n":                 {"", "ssh-ed25519", "AAAA", "me at home"},
		`command="echo \"a b\"",no-pty  ssh-rsa	BBBB`:     {`command="echo \"a b\"",no-pty`, "ssh-rsa", "BBBB", ""},
		"cert-authority sk-ssh-ed25519@openssh.com CCC c": {"cert-authority", "sk-ssh-ed25519@openssh.com", "CCC", "c"},
	} {
		if got, ok := ParseKey(line); !ok || got != want {
			t.Errorf("%q: got %#v, %v", line, got, ok)
		}
	}
	for _, line := range []string{"", "# ssh-rsa AAAA", "ssh-rsa", "<paste your key here>", "ssh-rsa A\nssh-rsa B"} {
		if got, ok := ParseKey(line); ok {
			t.Errorf("%q was read as %#v", line, got)
		}
	}
}

func TestAddKeysKeepsWhatIsThere(t *testing.T) {
	keys := []Key{{"no-pty", "ssh-rsa", "OLD", "renamed"}, {"", "ssh-rsa", "NEW", ""}}
	const want = "# mine\nno-pty ssh-rsa OLD renamed\nssh-rsa OTHER\nssh-rsa NEW\n"
	if got := AddKeys("# mine\nssh-rsa OLD name\nssh-rsa OTHER", keys); got != want {
		t.Errorf("got %q", got)
	}
	if got := AddKeys(want, keys); got != want {
		t.Errorf("the second time: got %q", got)
	}
}

func TestOptionsGoBeforeMatchBlocks(t *testing.T) {
	const block = "Match User x\n  PasswordAuthentication no\n"
	for text, want := range map[string]string{
		"#PasswordAuthentication no":          "#PasswordAuthentication no\nPasswordAuthentication yes\n",
		"passwordauthentication=no\n" + block: "PasswordAuthentication yes\n" + block,
		"Port 22\n" + block:                   "Port 22\nPasswordAuthentication yes\n" + block,
	} {
		if got := SetOption(text, "PasswordAuthentication", "yes"); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestValueIsTheFirstThatSSHDReads(t *testing.T) {
	root := fstest.MapFS{
		"usr/etc/ssh/sshd_config":           {Data: []byte("Include sshd_config.d/*.conf\nAuthorizedKeysFile main\nPort 22\n")},
		"etc/ssh/sshd_config.d/00-own.conf": {Data: []byte("AuthorizedKeysFile own\n")},
		"etc/ssh/sshd_config.d/10-a.conf":   {Data: []byte("Match User x\nAuthorizedKeysFile matched\nPort 23\n")},
		"etc/ssh/sshd_config.d/20-b.conf":   {Data: []byte(`authorizedkeysfile "a b" c # why` + "\n")},
	}
	config := Config{Root: root, Ignore: DropInDir + "/00-own.conf"}
	if got := config.Value("AuthorizedKeysFile"); !slices.Equal(got, []string{"a b", "c"}) {
		t.Errorf("got %q", got)
	}
	if got := config.Value("Port"); !slices.Equal(got, []string{"22"}) {
		t.Errorf("got port %q", got)
	}
	if !config.HasDropIns() {
		t.Error("the drop-ins were not seen")
	}
	root["etc/ssh/sshd_config"] = &fstest.MapFile{Data: []byte("Port 22\n")}
	if config.HasDropIns() {
		t.Error("drop-ins were seen without an Include")
	}
}

func BenchmarkAddKeys(b *testing.B) {
	keys := make([]Key, 1000)
	for i := range keys {
		keys[i] = Key{Type: "ssh-ed25519", Data: strconv.Itoa(i)}
	}
	text := AddKeys("", keys)
	for b.Loop() {
		AddKeys(text, keys)
	}
}
