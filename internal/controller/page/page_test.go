package page_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"html"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

var screenshot = flag.String("screenshot", "", "save pictures of the page in this `folder`")

const hostile = `<script>document.title="owned"</script><img src=x onerror="document.title='owned'">`

// browse returns the document as Chromium has it once the page has loaded, and what it logged.
func browse(t *testing.T, url, picture string) (dom, log string) {
	t.Helper()
	home := t.TempDir()
	arguments := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--enable-logging=stderr",
		"--user-data-dir=" + filepath.Join(home, "profile"), "--window-size=1280,1100", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		arguments = append(arguments, "--no-sandbox")
	}
	if *screenshot != "" {
		arguments = append(arguments, "--screenshot="+filepath.Join(*screenshot, picture+".png"))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*controllertest.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, need.Program(t, "chromium"), append(arguments, url)...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "HOME="+home), &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &stderr)
	}
	return string(out), stderr.String()
}

// failedBoot takes 20 s, and ends now.
func failedBoot(s *status.Status) {
	began := time.Now().Add(-20 * time.Second)
	at := func(state status.State, seconds time.Duration) status.Condition {
		return status.Condition{State: state, Since: began.Add(seconds * time.Second)}
	}
	s.Condition = at(status.Failed, 20)
	s.Reason = "step tools failed: exit status 100"
	s.Volumes[0].Condition, s.Volumes[0].UUID = at(status.Mounted, 0), "second-home"
	s.ReadyAfterMS, s.Chain = 8000, []status.Link{{Kind: "wait", Name: "platform", DurationMS: 2000}, {Kind: "step", Name: "toolchain", StartMS: 2000, DurationMS: 6000}}
	s.Steps = []status.Step{
		{Name: "cloud-config/users", Condition: status.Condition{State: status.Done, Since: time.Unix(1, 0)}},
		{Name: "cloud-config/packages", Condition: at(status.Done, 10), DurationMS: 9000},
		{Name: "tools", Condition: at(status.Failed, 20), DurationMS: 10000, LogTail: []string{"E: Unable to locate package rustup", hostile}},
		{Name: "cloud-config/ssh_authkey_fingerprints", Condition: at(status.Pending, 0)},
		{Name: "install-the-build-toolchain-and-warm-the-caches", Condition: at(status.Pending, 0)},
		{Name: "dotfiles", Condition: at(status.Pending, 0)},
	}
	s.Steps[2].Reason = "exit status 100"
}

func TestPageInChromium(t *testing.T) {
	need.Program(t, "chromium")
	c := controllertest.Start(t, controller.Config{})
	c.NodeToken("db-1")
	c.Join("web-1")
	c.Join("web-2").Stop()
	c.Machine(uplink.Options{Token: c.NodeToken("odd"), InstanceID: hostile}).Boot().Become(`"><b>`, hostile)
	m := c.Join("dev-box")
	m.Shutdown()
	c.AwaitState("dev-box", status.Stopped)
	m.Become(status.Starting, "waiting for volume home")
	m.Boot().AwaitConnected()
	m.Change(failedBoot)
	c.AwaitState("dev-box", status.Failed)
	c.AwaitState("web-2", status.Lost)
	c.Await("odd", "to report", func(node registry.Detail) bool { return node.Reason == hostile })

	token := c.Token(api.TokenRequest{Kind: "api", Allow: []string{"logs"}}).Token
	dom, log := browse(t, fmt.Sprintf("http://me:%s@%s/?node=dev-box", token, c.HTTP), "node")

	text := html.UnescapeString(strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(dom, " ")), " "))
	for _, want := range []string{
		"ready after 8s", "toolchain", "6s, 75%",
		"dev-box · Landfall", "1 expected", "never connected", "web-2 lost", "web-1 ready", "step tools failed: exit status 100",
		"came back as a different filesystem", "cloud-config/ users done earlier boot", "E: Unable to locate package rustup " + hostile,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in: %s", want, text)
		}
	}
	if strings.Contains(dom, "<script") || strings.Contains(dom, "<img") || strings.Contains(dom, "<b>") {
		t.Errorf("a node's text became markup:\n%s", dom)
	}
	if boots := strings.Count(dom, `class="boot"`); boots != 2 {
		t.Errorf("%d boots are shown", boots)
	}
	if bar := `<rect class="bad" x="49.75%" width="49.75%"`; !strings.Contains(dom, bar) {
		t.Errorf("the failed step does not fill the second half of the timeline:\n%s", dom)
	}
	if strings.Contains(log, "Content Security Policy") {
		t.Errorf("the page breaks its own policy:\n%s", log)
	}
}

func TestListOfAPoolInChromium(t *testing.T) {
	need.Program(t, "chromium")
	c := controllertest.Start(t, controller.Config{})
	runners, web := c.Members("ci", 0, 280), c.Members("web", 0, 20)
	for _, m := range runners[:11] {
		m.Stop()
		c.AwaitState(m.Name, status.Lost)
	}
	web[7].Change(failedBoot)
	web[9].Change(func(s *status.Status) {
		s.AgentVersion, s.Warnings = "1.2.3+b1", []status.Warning{{Code: "step_failed", Message: "background step cache failed"}}
	})
	c.AwaitState("web-007", status.Failed)
	c.Await("web-009", "to warn", func(node registry.Detail) bool { return len(node.Warnings) > 0 })

	base := fmt.Sprintf("http://me:%s@%s/", c.Token(api.TokenRequest{Kind: "api", ReadOnly: true}).Token, c.HTTP)
	rows := func(dom string) (names []string) {
		for _, link := range regexp.MustCompile(`\?node=([\w-]+)`).FindAllStringSubmatch(dom, -1) {
			names = append(names, link[1])
		}
		return names
	}
	dom, _ := browse(t, base, "list")
	if names := rows(dom); len(names) != 300 || strings.Join(names[:3], " ") != "web-007 web-009 ci-000" || !strings.Contains(dom, "background step cache failed") {
		t.Errorf("the list is %s", names)
	}
	versionLink := regexp.MustCompile(`href="(\?version=1[^"]*)"`).FindStringSubmatch(dom)[1]
	for query, want := range map[string]int{"?group=web": 20, "?group=ci&q=lost": 11, html.UnescapeString(versionLink): 1} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, c.URL+"/"+query, nil)
		if err != nil {
			t.Fatal(err)
		}
		response, err := c.Transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil || len(rows(string(body))) != want {
			t.Errorf("%s lists %s, %v", query, rows(string(body)), err)
		}
	}
}
