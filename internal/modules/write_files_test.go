package modules

import (
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/need"
)

func TestWritingAgainChangesNothing(t *testing.T) {
	s := newScratch(t)
	s.write("/etc/old", "fi\n")
	for range 2 {
		s.run(planWriteFiles, `write_files:
  - {path: /etc/old, content: "fi\n", append: true}
  - {path: /opt/a/new, content: "one\n"}
  - {path: /opt/a/new, content: "two\n", append: true, permissions: "04750"}
`)
		s.want("/etc/old", "fi\nfi\n")
		s.want("/opt/a/new", "one\ntwo\n")
	}
	if info, err := os.Stat(s.path("/opt/a/new")); err != nil || info.Mode() != 0o750|fs.ModeSetuid {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestAppendIsRedoneIfItNeverReachedTheFile(t *testing.T) {
	s := newScratch(t)
	for range 2 {
		s.write("/a", "x\n")
		s.run(planWriteFiles, `write_files: [{path: /a, content: "x\n", append: true}]`)
		s.want("/a", "x\nx\n")
	}
}

func TestRootsSymlinksAreFollowed(t *testing.T) {
	s := newScratch(t)
	s.link("/lib", "usr/lib")
	s.link("/etc/dangling", "/lib/../target")
	s.link("/loop", "loop")
	err := s.try(planWriteFiles, "write_files: [{path: /loop}, {path: /lib/a, content: a}, {path: /etc/dangling, content: b}]")
	wantError(t, err, "/loop loops")
	s.want("/usr/lib/a", "a")
	s.want("/usr/target", "b")
}

func TestUnknownOwner(t *testing.T) {
	s := newScratch(t)
	const files = "write_files: [{path: /a, content: a, owner: www}, {path: /b, content: b}]\n"
	wantError(t, s.try(planWriteFiles, files), "/a cannot be given to its owner: there is no user www")
	s.want("/b", "b")

	s.run(planWriteFiles, files+"packages: [nginx]")
	wantError(t, s.try(planLateOwners, files+"packages: [nginx]"), "there is no user www")
}

func onVolume(content string, appending bool) string {
	return homeVolume + fmt.Sprintf("write_files: [{path: /home/dev/.rc, content: %q, append: %v}]", content, appending)
}

// nextVM keeps only the volume.
func (s *scratch) nextVM() { s.must(os.RemoveAll(s.path("/var"))) }

func TestFileOnVolumeFollowsUserDataUntilEdited(t *testing.T) {
	s := newScratch(t)
	s.write("/etc/skel/.rc", "skel")
	s.write("/home/dev/.rc", "skel")
	for _, content := range []string{"one", "two", "one"} {
		s.nextVM()
		s.run(planUsersFiles, onVolume(content, false))
		s.want("/home/dev/.rc", content)
		s.wantWarnings()
	}

	s.write("/home/dev/.rc", "mine")
	for _, content := range []string{"one", "three"} {
		s.nextVM()
		s.run(planUsersFiles, onVolume(content, false))
		s.want("/home/dev/.rc", "mine")
		s.wantWarnings("file_edited: /home/dev/.rc")
	}

	s.must(os.Remove(s.path("/home/dev/.rc")))
	s.run(planUsersFiles, onVolume("three", false))
	s.want("/home/dev/.rc", "three")
}

func TestFileOnVolumeWithoutRecordIsTheUsers(t *testing.T) {
	s := newScratch(t)
	s.write("/home/dev/.rc", "from cloud-init's days")
	s.run(planUsersFiles, onVolume("new", false))
	s.want("/home/dev/.rc", "from cloud-init's days")
	s.wantWarnings("file_edited")
}

func TestAppendOnVolumeHappensOnce(t *testing.T) {
	s := newScratch(t)
	s.write("/home/dev/.rc", "mine\n")
	for range 2 {
		s.nextVM()
		s.run(planUsersFiles, onVolume("added\n", true))
		s.want("/home/dev/.rc", "mine\nadded\n")
	}
	s.write("/home/dev/.rc", "taken out\n")
	s.run(planUsersFiles, onVolume("added\n", true))
	s.want("/home/dev/.rc", "taken out\n")
}

func TestNoSymlinkLeadsOutOfAVolume(t *testing.T) {
	s := newScratch(t)
	s.write("/etc/precious", "safe")
	s.link("/home/dev/.rc", "../../etc/precious")
	s.link("/home/dev/.config", "../../etc")
	s.link("/home/dev/.landfall", "../../etc")
	s.link("/home/dev/.ssh", "../../etc")
	s.link("/shortcut", "/home/dev")

	s.run(planUsersFiles, onVolume("x", true))
	s.wantWarnings("file_edited")
	wantError(t, s.try(planUsersFiles, homeVolume+"write_files: [{path: /home/dev/.config/precious}]"), "escapes")
	wantError(t, s.try(planWriteFiles, homeVolume+"write_files: [{path: /shortcut/.config/precious}]"), "escapes")
	s.run(planUsersFiles, homeVolume+"write_files: [{path: /home/dev/plain, content: x}]")
	s.run(planUsersKeys, homeVolume)
	s.wantWarnings("ssh_keys_not_written")

	s.want("/home/dev/plain", "x")
	s.want("/etc/precious", "safe")
	s.wantNo("/etc/files")
	s.wantNo("/etc/authorized_keys")
}

func TestFIFOOnVolumeBlocksNothing(t *testing.T) {
	s := newScratch(t)
	s.must(os.MkdirAll(s.path("/home/dev"), 0o755))
	s.must(syscall.Mkfifo(s.path("/home/dev/.rc"), 0o600))
	wantError(t, s.try(planUsersFiles, onVolume("x", false)), "not a regular file")
}

func TestUsersSymlinksLeadNowhereElse(t *testing.T) {
	need.Root(t)
	s := newScratch(t)
	s.write("/home/bob/keys", "bob's")
	s.link("/home/eve/dir", "../bob")
	s.link("/tmp/planted", "/home/bob/keys")
	s.must(os.Chown(s.path("/home/eve"), 1234, 1234))
	s.must(os.Lchown(s.path("/tmp/planted"), 1234, 1234))

	const entry = "write_files: [{path: /home/eve/dir/keys}]\n"
	wantError(t, s.try(planWriteFiles, entry), "escapes")
	wantError(t, s.try(planUsersFiles, entry+"landfall: {volumes: [{name: homes, device: LABEL=h, path: /home}]}"), "escapes")
	wantError(t, s.try(planWriteFiles, "write_files: [{path: /tmp/planted}]"), "is not root's")
	s.want("/home/bob/keys", "bob's")
}

func TestSourceMayUseAnAuthorityFromUserData(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "fetched") }))
	defer server.Close()
	m := newScratch(t).machine(Env{})
	m.authorities = []string{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
	if got, err := m.fetchSource(t.Context(), server.URL, nil); err != nil || got != "fetched" {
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
	s := newScratch(t)
	err := s.try(planWriteFiles, strings.ReplaceAll(`write_files:
  - {path: /a, source: {uri: "URL", headers: {Authorization: hunter2}}}
  - {path: /b, source: {uri: "URL"}, content: fallback}
  - {path: /c, source: {uri: "URL"}}
`, "URL", server.URL+"/?token=hunter2"))
	s.want("/a", "fetched")
	s.want("/b", "fallback")
	s.wantNo("/c")
	s.wantWarnings("file_source_failed: /b")
	wantError(t, err, "answered 403 Forbidden")
	if said := fmt.Sprint(err, s.task.warnings, s.task.String()); strings.Contains(said, "hunter2") {
		t.Errorf("the token is in %q", said)
	}
}
