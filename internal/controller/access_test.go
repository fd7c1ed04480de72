package controller_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const someConfig = "landfall:\n  steps: [{name: tools, run: echo hunter2}]\n"

func TestEveryRouteAgainstEveryKindOfToken(t *testing.T) {
	c := start(t)
	bearer := func(request api.TokenRequest) string {
		request.Kind = "api"
		return "Bearer " + c.Token(request).Token
	}
	revoked := c.Token(api.TokenRequest{Kind: "api"})
	check(t, c.RevokeToken(t.Context(), revoked.ID))
	joining, _ := tunnel.ParseJoinToken(c.Token(api.TokenRequest{Kind: "group", Name: "workers"}).Token)
	joining.CA = "" // dressed as an API token
	browser := &http.Request{Header: http.Header{}}
	browser.SetBasicAuth("me", c.Token(api.TokenRequest{Kind: "api"}).Token)
	strangers := []string{"", bearer(api.TokenRequest{TTL: "1ms"}), "Bearer " + revoked.Token, "Bearer " + joining.Encode(), browser.Header.Get("Authorization")}
	tokens := map[string]string{
		"full":      bearer(api.TokenRequest{}),
		"read-only": bearer(api.TokenRequest{ReadOnly: true}),
		"viewer":    bearer(api.TokenRequest{Nodes: "db,w*"}),
		"elsewhere": bearer(api.TokenRequest{Nodes: "db-*,workers-a*,workers-", Allow: registry.ScopeWords()}),
	}
	for _, word := range registry.ScopeWords() {
		tokens[word] = bearer(api.TokenRequest{Nodes: "w*", Allow: []string{word}})
	}
	c.Join("web", tunnel.AllowWords()...)

	const readers = "full read-only viewer logs drain repair exec forward config secrets"
	routes := []struct {
		route, body string
		// code is what those in may get. Any other valid token gets 403.
		code int
		may  string
	}{
		{"GET /v1/nodes", "", 200, readers + " elsewhere"},
		{"GET /v1/nodes/{name}", "", 200, readers},
		{"GET /v1/nodes/{name}/wait", "", 200, readers},
		{"GET /v1/nodes/{name}/boots", "", 200, readers},
		{"GET /v1/nodes/{name}/logs", "", 200, "full logs"},
		{"POST /v1/nodes/{name}/retry", `{"step": "tools"}`, 204, "full repair"},
		{"POST /v1/nodes/{name}/skip", `{"step": "tools"}`, 204, "full repair"},
		{"POST /v1/nodes/{name}/drain", "", 204, "full drain"},
		{"GET /v1/nodes/{name}/drain", "", 200, readers},
		{"POST /v1/nodes/{name}/resume", "", 204, "full drain"},
		// With no Upgrade header, 400 is as far as a stream gets.
		{"GET /v1/nodes/{name}/streams", "", 400, strings.Replace(readers, "read-only", "", 1)},
		{"PUT /v1/nodes/{name}/config", someConfig, 200, "full config"},
		{"GET /v1/nodes/{name}/config", "", 200, readers},
		{"DELETE /v1/nodes/{name}/config", "", 204, "full config"},
		{"PUT /v1/groups/{group}/config", someConfig, 200, "full config"},
		{"GET /v1/groups/{group}/config", "", 200, readers},
		{"GET /v1/groups/{group}/rollout", "", 200, readers},
		{"POST /v1/groups/{group}/revert", "", 404, "full config"},
		{"DELETE /v1/groups/{group}/config", "", 204, "full config"},
		{"PUT /v1/nodes/{name}/secrets/{secret}", `{"generate": true}`, 200, "full secrets"},
		{"GET /v1/nodes/{name}/secrets/{secret}", "", 200, readers},
		{"DELETE /v1/nodes/{name}/secrets/{secret}", "", 404, "full secrets"},
		{"PUT /v1/groups/{group}/secrets/{secret}", `{"generate": true}`, 200, "full secrets"},
		{"GET /v1/groups/{group}/secrets/{secret}", "", 200, readers},
		{"DELETE /v1/groups/{group}/secrets/{secret}", "", 404, "full secrets"},
		{"GET /v1/secrets", "", 200, readers + " elsewhere"},
		{"POST /v1/nodes/{name}/readmit", "", 400, "full"},
		{"DELETE /v1/nodes/{name}", "", 204, "full"},
		{"POST /v1/nodes/{name}/release", `{"token_id": "0123456789abcdef"}`, 200, "full"},
		{"GET /v1/tokens", "", 200, "full read-only"},
		{"POST /v1/tokens", `{"kind": "api", "nodes": "web"}`, 201, "full"},
		{"GET /v1/tokens/{id}", "", 200, "full read-only"},
		{"DELETE /v1/tokens/{id}", "", 204, "full"},
		{"GET /v1/ca", "", 200, "full read-only"},
		{"POST /v1/ca/rotate", "", 200, "full"},
		{"POST /v1/ca/retire", "", 200, "full"},
		{"GET /v1/backup", "", 0, ""},
	}
	tested := []string{"GET /healthz", "GET /metrics", "GET /v1/tunnel"} // which take no token
	for kind, authorization := range tokens {
		client, err := api.NewClient("http://"+c.HTTP, strings.TrimPrefix(authorization, "Bearer "), "")
		check(t, err)
		for op, word := range map[string]string{"logs": "logs", "exec": "exec", "shell": "exec", "forward": "forward", "config": ""} {
			stream, err := client.Open(t.Context(), "web", tunnel.Request{Op: op, User: "no such user"})
			if may := word != "" && (kind == "full" || kind == word); may != (err == nil) {
				t.Errorf("%s with the token %q gave %v", op, kind, err)
			}
			if err == nil {
				check(t, stream.Close())
			} else if !slices.Contains([]string{tunnel.CodeNotAllowed, tunnel.CodeInvalid, api.CodeReadOnly}, tunnel.CodeOf(err)) {
				t.Errorf("%s with the token %q was refused with %v", op, kind, err)
			}
		}
	}
	for _, r := range routes {
		tested = append(tested, r.route)
		c.Clock.Advance(time.Minute) // so that the strangers are not rate-limited
		line := strings.NewReplacer("{name}", "web", "{id}", revoked.ID, "{group}", "workers", "{secret}", "npm").Replace(r.route)
		if r.code == 404 {
			line = strings.Replace(line, "npm", "absent", 1) // so that each token gets the same answer
		}
		for _, authorization := range strangers {
			web{t, c, authorization}.want(401, line, r.body)
		}
		for kind, authorization := range tokens {
			want := 403
			if slices.Contains(strings.Fields(r.may), kind) {
				want = r.code
			}
			if got, answer := (web{t, c, authorization}).call(line, r.body); got != want {
				t.Errorf("%s %s with the token %q gave %d, want %d: %s", line, r.body, kind, got, want, answer)
			}
		}
	}

	var spec struct{ Paths map[string]map[string]any }
	nobody := web{t: t, c: c}
	check(t, yaml.Unmarshal([]byte(nobody.want(200, "GET /openapi.yaml", "")), &spec))
	for path, operations := range spec.Paths {
		for method := range operations {
			if route := strings.ToUpper(method) + " " + path; method != "parameters" && !slices.Contains(tested, route) {
				t.Errorf("%s has no row in the table", route)
			}
		}
	}
	nobody.want(401, "GET /", "")
	web{t, c, browser.Header.Get("Authorization")}.want(200, "GET /", "")
}

func TestScopedTokenSeesOnlyWhatItMay(t *testing.T) {
	c := start(t)
	c.Join("other-secret").Become(status.Degraded, "")
	c.AwaitState("other-secret", status.Degraded)
	c.Join("dev-1", "logs", "config").Change(func(s *status.Status) { s.Steps[0].LogTail = []string{"a line of log"} })
	_, err := c.SetConfig(t.Context(), "dev-1", someConfig)
	check(t, err)
	c.AwaitState("dev-1", status.Ready)
	with := func(request api.TokenRequest) web {
		request.Kind = "api"
		return web{t, c, "Bearer " + c.Token(request).Token}
	}
	reader := with(api.TokenRequest{ReadOnly: true})
	viewer, developer := with(api.TokenRequest{Nodes: "dev-*"}), with(api.TokenRequest{Nodes: "dev-*", Allow: []string{"logs", "config"}})

	for _, path := range []string{"/", "/?q=other", "/?q=degraded", "/?node=other-secret", "/v1/nodes", "/v1/nodes?name=*", "/v1/nodes?state=degraded"} {
		answer := developer.want(200, "GET "+path, "")
		answer = strings.NewReplacer(`value="degraded"`, "", "no node named other-secret", "").Replace(answer) // its own question
		if strings.Contains(answer, "other-secret") || strings.Contains(answer, "degraded") {
			t.Errorf("%s shows another's node:\n%s", path, answer)
		}
	}
	if there, missing := developer.want(403, "GET /v1/nodes/other-secret", ""), developer.want(403, "GET /v1/nodes/nothing", ""); there != missing {
		t.Errorf("the refusals tell which node exists: %s and %s", there, missing)
	}
	for path, secret := range map[string]string{
		"/?node=dev-1": "a line of log", "/v1/nodes/dev-1": "a line of log", "/v1/nodes/dev-1/wait": "a line of log",
		"/v1/nodes/dev-1/boots": "a line of log", "/v1/nodes/dev-1/config": "hunter2",
	} {
		wantText(t, developer.want(200, "GET "+path, ""), secret)
		if strings.Contains(viewer.want(200, "GET "+path, "")+reader.want(200, "GET "+path, ""), secret) {
			t.Errorf("%s shows %q to a token that does not allow it", path, secret)
		}
	}
}

func TestIdempotencyKeyNeverGivesAWiderToken(t *testing.T) {
	c := start(t)
	seen := map[string]bool{}
	for _, request := range []api.TokenRequest{{}, {Allow: []string{}}, {Nodes: "a"}, {Nodes: "b"}, {Nodes: "b", Allow: []string{"logs"}}} {
		request.Kind, request.IdempotencyKey = "api", "the same"
		token := c.Token(request)
		if seen[token.ID] || c.Token(request).Token != token.Token {
			t.Errorf("%+v gave the token of another scope, or is not idempotent", request)
		}
		seen[token.ID] = true
	}
	for want, request := range map[string]api.TokenRequest{
		"not a pattern":     {Kind: "api", Nodes: "web-["},
		"not one of logs":   {Kind: "api", Allow: []string{"shell"}},
		"only an API token": {Kind: "node", Name: "web", Nodes: "web"},
		"cannot allow":      {Kind: "api", ReadOnly: true, Allow: []string{"logs"}},
	} {
		_, err := c.CreateToken(t.Context(), request)
		wantCode(t, err, tunnel.CodeInvalid)
		wantText(t, fmt.Sprint(err), want)
	}
}
