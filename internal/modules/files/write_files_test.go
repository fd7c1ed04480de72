package files

import (
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/modules/ssh"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

func TestWritingAgainChangesNothing(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/etc/old", "fi\n")
	for range 2 {
		s.Run(planWriteFiles, `write_files:
  - {path: /etc/old, content: "fi\n", append: true}
  - {path: /opt/a/new, content: "one\n"}
  - {path: /opt/a/new, content: "two\n", append: true, permissions: "04750"}
`)
		s.Want("/etc/old", "fi\nfi\n")
		s.Want("/opt/a/new", "one\ntwo\n")
	}
	if info, err := os.Stat(s.Path("/opt/a/new")); err != nil || info.Mode() != 0o750|fs.ModeSetuid {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestAppendIsRedoneIfItNeverReachedTheFile(t *testing.T) {
	s := moduletest.New(t)
	for range 2 {
		s.WriteFile("/a", "x\n")
		s.Run(planWriteFiles, `write_files: [{path: /a, content: "x\n", append: true}]`)
		s.Want("/a", "x\nx\n")
	}
}

func TestRootsSymlinksAreFollowed(t *testing.T) {
	s := moduletest.New(t)
	s.Link("/lib", "usr/lib")
	s.Link("/etc/dangling", "/lib/../target")
	s.Link("/loop", "loop")
	err := s.Try(planWriteFiles, "write_files: [{path: /loop}, {path: /lib/a, content: a}, {path: /etc/dangling, content: b}]")
	moduletest.WantError(t, err, "/loop loops")
	s.Want("/usr/lib/a", "a")
	s.Want("/usr/target", "b")
}

func TestUnknownOwner(t *testing.T) {
	s := moduletest.New(t)
	const files = "write_files: [{path: /a, content: a, owner: www}, {path: /b, content: b}]\n"
	moduletest.WantError(t, s.Try(planWriteFiles, files), "/a cannot be given to its owner: there is no user www")
	s.Want("/b", "b")

	s.Run(planWriteFiles, files+"packages: [nginx]")
	moduletest.WantError(t, s.Try(planLateOwners, files+"packages: [nginx]"), "there is no user www")
}

func onVolume(content string, appending bool) string {
	return moduletest.HomeVolume + fmt.Sprintf("write_files: [{path: /home/dev/.rc, content: %q, append: %v}]", content, appending)
}

// nextVM keeps only the volume.
func nextVM(s *moduletest.Scratch) { s.Must(os.RemoveAll(s.Path("/var"))) }

func TestFileOnVolumeFollowsUserDataUntilEdited(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/etc/skel/.rc", "skel")
	s.WriteFile("/home/dev/.rc", "skel")
	for _, content := range []string{"one", "two", "one"} {
		nextVM(s)
		s.Run(planUsersFiles, onVolume(content, false))
		s.Want("/home/dev/.rc", content)
		s.WantWarnings()
	}

	s.WriteFile("/home/dev/.rc", "mine")
	for _, content := range []string{"one", "three"} {
		nextVM(s)
		s.Run(planUsersFiles, onVolume(content, false))
		s.Want("/home/dev/.rc", "mine")
		s.WantWarnings("file_edited: /home/dev/.rc")
	}

	s.Must(os.Remove(s.Path("/home/dev/.rc")))
	s.Run(planUsersFiles, onVolume("three", false))
	s.Want("/home/dev/.rc", "three")
}

func TestFileOnVolumeWithoutRecordIsTheUsers(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/home/dev/.rc", "from cloud-init's days")
	s.Run(planUsersFiles, onVolume("new", false))
	s.Want("/home/dev/.rc", "from cloud-init's days")
	s.WantWarnings("file_edited")
}

func TestAppendOnVolumeHappensOnce(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/home/dev/.rc", "mine\n")
	for range 2 {
		nextVM(s)
		s.Run(planUsersFiles, onVolume("added\n", true))
		s.Want("/home/dev/.rc", "mine\nadded\n")
	}
	s.WriteFile("/home/dev/.rc", "taken out\n")
	s.Run(planUsersFiles, onVolume("added\n", true))
	s.Want("/home/dev/.rc", "taken out\n")
}

func TestNoSymlinkLeadsOutOfAVolume(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/etc/precious", "safe")
	s.Link("/home/dev/.rc", "../../etc/precious")
	s.Link("/home/dev/.config", "../../etc")
	s.Link("/home/dev/.landfall", "../../etc")
	s.Link("/home/dev/.ssh", "../../etc")
	s.Link("/shortcut", "/home/dev")

	s.Run(planUsersFiles, onVolume("x", true))
	s.WantWarnings("file_edited")
	moduletest.WantError(t, s.Try(planUsersFiles, moduletest.HomeVolume+"write_files: [{path: /home/dev/.config/precious}]"), "escapes")
	moduletest.WantError(t, s.Try(planWriteFiles, moduletest.HomeVolume+"write_files: [{path: /shortcut/.config/precious}]"), "escapes")
	s.Run(planUsersFiles, moduletest.HomeVolume+"write_files: [{path: /home/dev/plain, content: x}]")
	s.Run(ssh.UsersKeys.Plan, moduletest.HomeVolume)
	s.WantWarnings("ssh_keys_not_written")

	s.Want("/home/dev/plain", "x")
	s.Want("/etc/precious", "safe")
	s.WantNo("/etc/files")
	s.WantNo("/etc/authorized_keys")
}

func TestFIFOOnVolumeBlocksNothing(t *testing.T) {
	s := moduletest.New(t)
	s.Must(os.MkdirAll(s.Path("/home/dev"), 0o755))
	s.Must(syscall.Mkfifo(s.Path("/home/dev/.rc"), 0o600))
	moduletest.WantError(t, s.Try(planUsersFiles, onVolume("x", false)), "not a regular file")
}

func TestUsersSymlinksLeadNowhereElse(t *testing.T) {
	need.Root(t)
	s := moduletest.New(t)
	s.WriteFile("/home/bob/keys", "bob's")
	s.Link("/home/eve/dir", "../bob")
	s.Link("/tmp/planted", "/home/bob/keys")
	s.Must(os.Chown(s.Path("/home/eve"), 1234, 1234))
	s.Must(os.Lchown(s.Path("/tmp/planted"), 1234, 1234))

	const entry = "write_files: [{path: /home/eve/dir/keys}]\n"
	moduletest.WantError(t, s.Try(planWriteFiles, entry), "escapes")
	moduletest.WantError(t, s.Try(planUsersFiles, entry+"landfall: {volumes: [{name: homes, device: LABEL=h, path: /home}]}"), "escapes")
	moduletest.WantError(t, s.Try(planWriteFiles, "write_files: [{path: /tmp/planted}]"), "is not root's")
	s.Want("/home/bob/keys", "bob's")
}

func TestSourceMayUseAnAuthorityFromUserData(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fetched") }))
	defer server.Close()
	m := moduletest.New(t).Machine(module.Env{})
	m.Authorities = []string{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
	if got, err := fetchSource(t.Context(), m, server.URL, nil); err != nil || got != "fetched" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSources(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "hunter2" {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, "fetched")
	}))
	defer server.Close()
	s := moduletest.New(t)
	err := s.Try(planWriteFiles, strings.ReplaceAll(`write_files:
  - {path: /a, source: {uri: "URL", headers: {Authorization: hunter2}}}
  - {path: /b, source: {uri: "URL"}, content: fallback}
  - {path: /c, source: {uri: "URL"}}
`, "URL", server.URL+"/?token=hunter2"))
	s.Want("/a", "fetched")
	s.Want("/b", "fallback")
	s.WantNo("/c")
	s.WantWarnings("file_source_failed: /b")
	moduletest.WantError(t, err, "answered 403 Forbidden")
	if said := fmt.Sprint(err, s.Task.Warnings, s.Task.String()); strings.Contains(said, "hunter2") {
		t.Errorf("the token is in %q", said)
	}
}

func TestASourceThatIsHugeOrEndlessIsRefusedUnread(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/big", "")
	s.Must(os.Truncate(s.Path("/big"), 3<<30))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := s.Try(planWriteFiles, `write_files: [{path: /a, source: {uri: "file:///big"}}]`)
	runtime.ReadMemStats(&after)
	moduletest.WantError(t, err, "cannot fetch the source of /a: a local file: it is larger than 64 MiB; copy or download it in runcmd")
	if used := after.TotalAlloc - before.TotalAlloc; used > 16<<20 {
		t.Fatalf("it took %d MiB", used>>20)
	}
	s.Must(syscall.Mkfifo(s.Path("/fifo"), 0o600))
	moduletest.WantError(t, s.Try(planWriteFiles, `write_files: [{path: /a, source: {uri: /fifo}}]`), "not a regular file")
	s.WantNo("/a")
}

func TestAppendIsNotRepeatedAfterAnUpgradeOrADamagedJournal(t *testing.T) {
	const config = `write_files: [{path: /a, content: "x\n", append: true}]`
	oldNote := module.StateDir + "/appended-" + module.Digest("/a\x00x\n")[:32]
	s := moduletest.New(t)
	s.WriteFile("/a", "x\n")
	s.WriteFile(oldNote, "0\n")
	for range 2 {
		s.Run(planWriteFiles, config)
		s.Want("/a", "x\n")
		s.WantNo(oldNote)
	}
	clear(s.Task.Notes)
	s.Task.NotesLost = true
	s.Run(planWriteFiles, config)
	s.Want("/a", "x\n")
}
