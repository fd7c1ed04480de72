package provider

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	server "github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink/uplinktest"
)

// TestMain makes the test program the provider too, when OpenTofu starts it.
func TestMain(m *testing.M) {
	if os.Getenv("TF_PLUGIN_MAGIC_COOKIE") == "" {
		os.Exit(m.Run())
	}
	if err := Serve(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// project is a folder that real OpenTofu works in, and a real controller behind a
// proxy. Its machines are real uplinks in front of stand-ins for the agent.
type project struct {
	*controllertest.Controller
	t   *testing.T
	dir string
	env []string
	// behind is the address that the proxy passes requests to.
	behind atomic.Pointer[string]
	// intercept, if set, answers in the proxy's place.
	intercept atomic.Pointer[func(w http.ResponseWriter, r *http.Request, controller http.Handler)]

	// prepare, if set, sees each machine before it boots.
	prepare   func(*machine)
	machines  []*machine
	destroyed int
}

var machineDestroyed = regexp.MustCompile(`terraform_data\.machine.*: Destroying`)

type machine struct {
	*controllertest.Machine
	drains atomic.Int64
	// teardown, if set, is run by each drain.
	teardown func(force bool) error
}

type drainer struct {
	*uplinktest.Node
	machine *machine
}

func (d drainer) Drain(ctx context.Context, timeout time.Duration, force bool) error {
	d.machine.drains.Add(1)
	if d.machine.teardown != nil {
		if err := d.machine.teardown(force); err != nil {
			return err
		}
	}
	return d.Node.Drain(ctx, timeout, force)
}

// workspace is the usual configuration. Its machine boots when its token is written to a file.
const workspace = `
variable "build" { default = "1" }

resource "landfall_node" "ws" {
  name     = "ws"
  triggers = { build = var.build }
}

data "landfall_user_data" "ws" {
  content = "#cloud-config\n${yamlencode({ landfall = { controller = { domain = "example.com", token = landfall_node.ws.token } } })}"
}

resource "terraform_data" "machine" {
  triggers_replace = sha256(data.landfall_user_data.ws.content)
  provisioner "local-exec" {
    command     = "echo $TOKEN >token && mv token boot"
    environment = { TOKEN = landfall_node.ws.token }
  }
}

resource "landfall_ready" "ws" {
  node     = landfall_node.ws.name
  triggers = { machine = terraform_data.machine.id }
}

output "host_keys" { value = join(",", landfall_ready.ws.host_keys) }
`

func newProject(t *testing.T, config string) *project {
	need.Program(t, "tofu")
	t.Parallel()
	p := &project{t: t, dir: t.TempDir(), Controller: controllertest.Start(t, server.Config{})}
	p.behind.Store(new(p.HTTP))
	behind := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: *p.behind.Load()}) }}
	behind.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusGatewayTimeout) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept := p.intercept.Load(); intercept != nil {
			(*intercept)(w, r, behind)
		} else {
			behind.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)

	program, err := os.Executable()
	p.check(err)
	p.check(os.Symlink(program, filepath.Join(p.dir, "terraform-provider-landfall")))
	p.write("tofurc", fmt.Sprintf("provider_installation {\n dev_overrides { \"landfall-agent/landfall\" = %q }\n}", p.dir))
	p.write("provider.tf", "terraform {\n required_providers {\n landfall = { source = \"landfall-agent/landfall\" }\n}\n}")
	p.write("main.tf", config)
	p.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + p.dir, "TF_CLI_CONFIG_FILE=" + filepath.Join(p.dir, "tofurc"), "TF_CLI_ARGS=-no-color", "TF_INPUT=false",
		"GORACE=atexit_sleep_ms=0", "LANDFALL_SERVER=" + proxy.URL, "LANDFALL_API_TOKEN=" + p.Token(api.TokenRequest{Kind: "api"}).Token,
	}
	return p
}

func (p *project) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *project) write(name, content string) {
	p.t.Helper()
	p.check(os.WriteFile(filepath.Join(p.dir, name), []byte(content), 0o600))
}

// override changes settings of a resource of main.tf.
func (p *project) override(kind, settings string) {
	p.write(kind+"_override.tf", fmt.Sprintf("resource %q \"ws\" {\n%s\n}", kind, settings))
}

func (p *project) boot(token string) *machine {
	m := &machine{Machine: p.Machine(uplink.Options{Token: token, Allow: []string{"logs", "drain", "config"}})}
	m.Options.Node = drainer{m.Node, m}
	m.Change(func(s *status.Status) { s.HostKeys = []string{fmt.Sprint("ssh-ed25519 KEY", len(p.machines))} })
	if p.prepare != nil {
		p.prepare(m)
	}
	p.machines = append(p.machines, m)
	m.Boot()
	return m
}

// run runs tofu to its end, and boots machines meanwhile. Words of the form NAME=VALUE
// that begin with a capital are for its environment. It sends SIGINT once the output
// holds interruptAt, if that is set.
func (p *project) run(command, interruptAt string) (output string, code int) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), 3*controllertest.Timeout)
	defer cancel()
	words := strings.Fields(command)
	first := slices.IndexFunc(words, func(word string) bool { return word[0] >= 'a' })
	if verb := words[first]; verb == "apply" || verb == "destroy" {
		words = append(words, "-auto-approve")
	}
	cmd := exec.CommandContext(ctx, "tofu", words[first:]...)
	var out controllertest.Buffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.dir, slices.Concat(p.env, words[:first]), &out, &out
	p.check(cmd.Start())
	ended := make(chan struct{})
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() { _ = cmd.Wait(); close(ended) }) // the exit code is read below
	for {
		select {
		case <-ended:
			p.destroyed += len(machineDestroyed.FindAllString(out.String(), -1))
			return out.String(), cmd.ProcessState.ExitCode()
		case <-time.After(25 * time.Millisecond):
		}
		if token, err := os.ReadFile(filepath.Join(p.dir, "boot")); err == nil {
			p.check(os.Remove(filepath.Join(p.dir, "boot")))
			p.boot(string(bytes.TrimSpace(token)))
		}
		if interruptAt != "" && strings.Contains(out.String(), interruptAt) {
			interruptAt = ""
			p.check(cmd.Process.Signal(syscall.SIGINT))
		}
	}
}

// tofu runs a command that must end with a code and print some phrases, however they are wrapped.
func (p *project) tofu(command string, wantCode int, phrases ...string) string {
	p.t.Helper()
	output, code := p.run(command, "")
	if code != wantCode {
		p.t.Fatalf("tofu %s: exit code %d, want %d:\n%s", command, code, wantCode, output)
	}
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), phrase) {
			p.t.Fatalf("tofu %s does not say %q:\n%s", command, phrase, output)
		}
	}
	return output
}

const (
	noChanges  = 0
	hasChanges = 2
)

// plan plans with a read-only token.
func (p *project) plan(want int, phrases ...string) string {
	p.t.Helper()
	return p.tofu("LANDFALL_API_TOKEN="+p.Token(api.TokenRequest{Kind: "api", ReadOnly: true}).Token+" plan -detailed-exitcode", want, phrases...)
}

// stored returns an attribute of a resource in the state.
func (p *project) stored(kind, attribute string) string {
	p.t.Helper()
	var state struct {
		Resources []struct {
			Type      string
			Instances []struct{ Attributes map[string]any }
		}
	}
	data, err := os.ReadFile(filepath.Join(p.dir, "terraform.tfstate"))
	p.check(err)
	p.check(json.Unmarshal(data, &state))
	for _, resource := range state.Resources {
		if resource.Type == kind {
			return fmt.Sprint(resource.Instances[0].Attributes[attribute])
		}
	}
	p.t.Fatalf("the state has no %s", kind)
	return ""
}

// wantDrains checks how often each machine has been asked to drain.
func (p *project) wantDrains(want ...int64) {
	p.t.Helper()
	var got []int64
	for _, m := range p.machines {
		got = append(got, m.drains.Load())
	}
	if !slices.Equal(got, want) {
		p.t.Fatalf("the machines were drained %v times, want %v", got, want)
	}
}

// wantDestroyed checks how many machines have been destroyed.
func (p *project) wantDestroyed(want int) {
	p.t.Helper()
	if p.destroyed != want {
		p.t.Fatalf("%d machines were destroyed, want %d", p.destroyed, want)
	}
}

func (p *project) wantNoNodes() {
	p.t.Helper()
	if nodes, err := p.Nodes(p.t.Context()); err != nil || len(nodes) > 0 {
		p.t.Errorf("nodes are left: %+v, %v", nodes, err)
	}
}
