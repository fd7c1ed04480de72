//go:build e2e || vm

package bake

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	packagesStep = "cloud-config/package_update_upgrade_install"
	aptStep      = "cloud-config/apt_configure"
	repoPassword = "Repo4Password7Xq"
)

// mirror is the rig's repository, which counts its requests. Under /private it wants a password.
type mirror struct {
	public, private string
	requests        atomic.Int64
}

func program(name string) rig.Package {
	return rig.Package{Name: name, Files: map[string]string{"/usr/bin/" + name: "#!/bin/sh\necho " + name + "\n"}}
}

func newMirror(t *testing.T, r *rig.Rig, packages ...rig.Package) *mirror {
	t.Helper()
	origin, err := url.Parse(r.Publish(packages...))
	if err != nil {
		t.Fatal(err)
	}
	m, proxy := &mirror{}, httputil.NewSingleHostReverseProxy(origin)
	proxy.Transport = r.HTTPClient().Transport
	m.public = r.Serve(rig.Host+":0", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		m.requests.Add(1)
		var private bool
		if request.URL.Path, private = strings.CutPrefix(request.URL.Path, "/private"); private {
			if _, password, _ := request.BasicAuth(); password != repoPassword {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
		}
		proxy.ServeHTTP(w, request)
	}))
	m.private = strings.Replace(m.public, "://", "://builder:"+repoPassword+"@", 1) + "/private"
	return m
}

func wantResult(t *testing.T, got rig.Result, code int, texts ...string) {
	t.Helper()
	if got.Code != code {
		t.Fatalf("want exit code %d, got %s", code, got)
	}
	wantIn(t, got.Output(), texts...)
}

func wantIn(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("want %q in:\n%s", text, output)
		}
	}
}

func wantBaked(t *testing.T, s status.Status, want bool, names ...string) {
	t.Helper()
	for _, name := range names {
		if step := rig.StepOf(s, name); step.State != status.Done || (step.Code == bootstrap.CodeBaked) != want {
			t.Errorf("want %s done, and baked to be %t; got %+v", name, want, step)
		}
	}
}

// startBake runs in the rig's namespace, which is then "the host's network".
func startBake(r *rig.Rig, userData string, arguments ...string) (*rig.Process, *rig.Traces) {
	cmd := exec.Command(r.Binary("agent"), append([]string{"bake", "-"}, arguments...)...)
	cmd.Stdin = strings.NewReader(userData)
	traces := r.Trace(cmd)
	return r.SpawnCommand(cmd), traces
}
