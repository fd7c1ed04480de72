package controller_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

// web is a program that has only HTTP, as Terraform has.
type web struct {
	t             testing.TB
	c             *controllertest.Controller
	authorization string
}

func (w web) call(line, body string) (int, string) {
	w.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(w.t.Context(), method, "http://"+w.c.HTTP+path, strings.NewReader(body))
	check(w.t, err)
	request.Header.Set("Authorization", w.authorization)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	check(w.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	check(w.t, err)
	return response.StatusCode, string(answer)
}

func (w web) want(code int, line, body string) string {
	w.t.Helper()
	got, answer := w.call(line, body)
	if got != code {
		w.t.Errorf("%s gave %d, want %d: %s", line, got, code, answer)
	}
	return answer
}

// conforms checks an answer, or each item of it, against the served OpenAPI file.
func (w web) conforms(schema, answer string) {
	w.t.Helper()
	var spec, value any
	check(w.t, yaml.Unmarshal([]byte(w.want(200, "GET /openapi.yaml", "")), &spec))
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	check(w.t, compiler.AddResource("openapi.json", spec))
	compiled, err := compiler.Compile("openapi.json#/components/schemas/" + schema)
	check(w.t, err)
	check(w.t, json.Unmarshal([]byte(answer), &value))
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	if len(items) == 0 {
		w.t.Errorf("there is no %s in %s", schema, answer)
	}
	for _, item := range items {
		if err := compiled.Validate(item); err != nil {
			w.t.Errorf("%s is no %s: %v", answer, schema, err)
		}
	}
}

func operator(t *testing.T, c *controllertest.Controller) web {
	return web{t, c, "Bearer " + c.Token(api.TokenRequest{Kind: "api", Name: "terraform"}).Token}
}

func awaitHealth(t *testing.T, c *controllertest.Controller, want int) {
	t.Helper()
	controllertest.Eventually(t, fmt.Sprint("/healthz to say ", want), func() error {
		if got, _ := (web{t: t, c: c}).call("GET /healthz", ""); got != want {
			return fmt.Errorf("it says %d", got)
		}
		return nil
	})
}

func TestLifeOfANodeOverHTTPAlone(t *testing.T) {
	c := start(t)
	w := operator(t, c)
	const request = `{"kind": "node", "name": "web", "idempotency_key": "build-1"}`
	create := func(code int, body string) (token registry.TokenInfo) {
		t.Helper()
		answer := w.want(code, "POST /v1/tokens", body)
		w.conforms("Token", answer)
		check(t, json.Unmarshal([]byte(answer), &token))
		return token
	}
	first := create(201, request)
	w.conforms("Node", w.want(200, "GET /v1/nodes/web/wait?timeout=10ms", ""))
	c.Machine(uplink.Options{Token: first.Token, Allow: []string{"logs", "drain", "repair", "config"}}).Boot()
	wantText(t, w.want(200, "GET /v1/nodes/web/wait", ""), `"state":"ready"`)

	if again := create(200, request); again.Token != first.Token {
		t.Error("the same request gave another token")
	}
	ready := w.want(200, "GET /v1/nodes/web", "")
	wantText(t, ready, `"state":"ready"`)
	w.conforms("Node", ready)
	w.conforms("Summary", w.want(200, "GET /v1/nodes", ""))
	w.conforms("Boot", w.want(200, "GET /v1/nodes/web/boots", ""))
	tokens := w.want(200, "GET /v1/tokens", "")
	if w.conforms("Token", tokens); strings.Contains(tokens, "lf1.") {
		t.Errorf("the list holds a secret: %s", tokens)
	}

	wantText(t, w.want(200, "GET /v1/nodes/web/logs?step=tools", ""), "log of tools")
	w.want(204, "POST /v1/nodes/web/skip", `{"step": "tools"}`)
	wantText(t, w.want(502, "POST /v1/nodes/web/retry", `{"step": "tols"}`), "there is no step")
	w.want(204, "POST /v1/nodes/web/drain", "")
	w.conforms("Drain", w.want(200, "GET /v1/nodes/web/drain", ""))
	w.conforms("Config", w.want(200, "PUT /v1/nodes/web/config", someConfig))
	w.conforms("CA", w.want(200, "POST /v1/ca/rotate", ""))
	w.want(204, "DELETE /v1/nodes/web", "")
	w.conforms("Problem", w.want(404, "DELETE /v1/nodes/web", ""))
	w.want(204, "DELETE /v1/nodes/web?if_exists=true", "")
	wantText(t, c.Log.String(), "(terraform)\" action=forget node=web")

	second := create(201, request)
	if other := create(201, strings.Replace(request, "build-1", "build-2", 1)); second.Token == first.Token || other.Token == second.Token {
		t.Error("a revoked token came back, or two keys gave one token")
	}
}

func TestBadRequestsAreExplained(t *testing.T) {
	w := operator(t, start(t))
	for body, want := range map[string]string{
		`{"kind": "node", "name": "a", "tll": "1h"}`:       `unknown field \"tll\"`,
		`{"kind": "node", "name": "a", "ttl": "1 day"}`:    "not a positive duration",
		`{"kind": "node", "name": "a/b"}`:                  "a name has",
		`{"kind": "node", "name": "a", "read_only": true}`: "only an API token",
		`{"kind": "api", "forget_after": "1h"}`:            "only the nodes of a group",
		`{"kind": "root"}`:                                 "node, group or api",
		`{"kind": "` + strings.Repeat("x", 200<<10) + `"}`: "too large",
	} {
		wantText(t, w.want(400, "POST /v1/tokens", body), want)
	}
	w.want(404, "GET /v1/nodes/a%00b", "")
	w.want(404, "DELETE /v1/tokens/0123456789abcdef", "")
	wantText(t, w.want(400, "GET /v1/nodes/a/streams", ""), "Upgrade")
}

func TestMetrics(t *testing.T) {
	c := start(t)
	c.Join("secret-name")
	c.Join("odd").Become("a-state-of-its-own", "")
	c.AwaitState("odd", "a-state-of-its-own")
	wantCode(t, newPeer(t, c, c.NodeToken("later")).try(""), tunnel.CodeCertificateInvalid)
	metrics := web{t: t, c: c}.want(200, "GET /metrics", "")
	wantText(t, metrics, "landfall_tunnels 2\n", `landfall_nodes{group="",state="ready"} 1`, `landfall_nodes{group="",state="expected"} 1`, `landfall_nodes{group="",state="other"} 1`,
		`landfall_refusals_total{code="certificate_invalid"} 1`, "landfall_database_up 1")
	if strings.Contains(metrics, "secret-name") || strings.Contains(metrics, "of-its-own") {
		t.Error("the metrics hold a node's name or text")
	}
}

func TestHTTPStaysOnLoopbackWithoutTLS(t *testing.T) {
	t.Parallel()
	err := controller.Serve(t.Context(), controller.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", HTTP: "0.0.0.0:0"})
	wantText(t, fmt.Sprint(err), "--http-cert")
	if c := controllertest.Start(t, controller.Config{HTTP: ":0"}); !strings.HasPrefix(c.HTTP, "127.0.0.1:") {
		t.Errorf("with no host, it listens on %s", c.HTTP)
	}
}

// loopbackPair returns a file with a key and a certificate for 127.0.0.1.
func loopbackPair(t *testing.T) string {
	t.Helper()
	pair := selfSigned(t, &x509.Certificate{NotAfter: time.Now().Add(day), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	check(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})
	file := filepath.Join(t.TempDir(), "pair.pem")
	check(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), certPEM...), 0o600))
	return file
}

// remote returns a client with a full token.
func remote(t *testing.T, c *controllertest.Controller, url, caFile string) *api.Client {
	t.Helper()
	client, err := api.NewClient(url, c.Token(api.TokenRequest{Kind: "api"}).Token, caFile)
	check(t, err)
	t.Cleanup(client.Transport.(*http.Transport).CloseIdleConnections)
	return client
}

func TestStreamsAndTunnelsOverHTTPS(t *testing.T) {
	t.Parallel()
	file := loopbackPair(t)
	c := controllertest.Start(t, controller.Config{HTTPCert: file, HTTPKey: file})
	c.Machine(uplink.Options{Token: c.NodeToken("web"), Allow: []string{"exec"}, Addresses: []string{"https://" + c.HTTP}}).Boot()
	c.AwaitState("web", status.Ready)

	client := remote(t, c, "https://"+c.HTTP, file)
	if got := operate(t, client, "web", shell("tr a-z A-Z"), []byte("quiet")); got != (outcome{stdout: "QUIET"}) {
		t.Errorf("exec gave %+v", got)
	}
	if node, err := client.Node(t.Context(), "web"); err != nil || node.State != status.Ready {
		t.Errorf("the node is %s, %v", node.State, err)
	}
}
