// Package api owns the controller's HTTP interface: its routes, who may use
// them, their description in openapi.yaml, and the client that the commands use.
package api

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/landfall-agent/landfall/internal/controller/page"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

//go:embed openapi.yaml
var openAPI []byte

const (
	maxBody     = 128 << 10
	bodyTimeout = 10 * time.Second
)

// call is one authenticated request.
type call struct {
	http.ResponseWriter
	*http.Request
	registry *registry.Registry
	caller
	body []byte
}

type route struct {
	pattern string
	access  access
	// scoped is the word that a scoped token needs in its allow list, or one of those below.
	scoped string
	serve  func(call) error
}

const (
	// anyScope is for a route that every scoped token may use, on its own nodes.
	anyScope = "any"
	noScope  = ""
)

func routes() []route {
	return []route{
		{"GET /{$}", browse, anyScope, showPage},
		{"GET /v1/nodes", read, anyScope, listNodes},
		{"GET /v1/nodes/{name}", read, anyScope, getNode},
		{"GET /v1/nodes/{name}/wait", read, anyScope, waitForNode},
		{"GET /v1/nodes/{name}/boots", read, anyScope, listBoots},
		{"DELETE /v1/nodes/{name}", write, noScope, forgetNode},
		{"POST /v1/nodes/{name}/release", write, noScope, releaseNode},
		{"POST /v1/nodes/{name}/readmit", write, noScope, readmitNode},
		{"GET /v1/nodes/{name}/logs", write, tunnel.AllowLogs, getLogs},
		{"POST /v1/nodes/{name}/retry", write, tunnel.AllowRepair, repairStep(tunnel.OpRetry)},
		{"POST /v1/nodes/{name}/skip", write, tunnel.AllowRepair, repairStep(tunnel.OpSkip)},
		{"POST /v1/nodes/{name}/drain", write, tunnel.AllowDrain, drainNode},
		{"GET /v1/nodes/{name}/drain", read, anyScope, getDrain},
		{"POST /v1/nodes/{name}/resume", write, tunnel.AllowDrain, resumeNode},
		{"GET /v1/nodes/{name}/streams", write, anyScope, openStream}, // which checks the operation
		{"GET /v1/nodes/{name}/config", read, anyScope, getConfig},
		{"PUT /v1/nodes/{name}/config", write, tunnel.AllowConfig, setConfig},
		{"DELETE /v1/nodes/{name}/config", write, tunnel.AllowConfig, clearConfig},
		{"GET /v1/groups/{group}/config", read, anyScope, getGroupConfig},
		{"PUT /v1/groups/{group}/config", write, tunnel.AllowConfig, setGroupConfig},
		{"DELETE /v1/groups/{group}/config", write, tunnel.AllowConfig, clearGroupConfig},
		{"POST /v1/groups/{group}/revert", write, tunnel.AllowConfig, revertGroupConfig},
		{"GET /v1/groups/{group}/rollout", read, anyScope, getRollout},
		{"GET /v1/secrets", read, anyScope, listSecrets},
		{"GET /v1/nodes/{name}/secrets/{secret}", read, anyScope, getSecret},
		{"PUT /v1/nodes/{name}/secrets/{secret}", write, registry.AllowSecrets, setSecret},
		{"DELETE /v1/nodes/{name}/secrets/{secret}", write, registry.AllowSecrets, deleteSecret},
		{"GET /v1/groups/{group}/secrets/{secret}", read, anyScope, getSecret},
		{"PUT /v1/groups/{group}/secrets/{secret}", write, registry.AllowSecrets, setSecret},
		{"DELETE /v1/groups/{group}/secrets/{secret}", write, registry.AllowSecrets, deleteSecret},
		{"GET /v1/tokens", read, noScope, listTokens},
		{"POST /v1/tokens", write, noScope, createToken},
		{"GET /v1/tokens/{id}", read, noScope, getToken},
		{"DELETE /v1/tokens/{id}", write, noScope, revokeToken},
		{"GET /v1/ca", read, noScope, getCA},
		{"POST /v1/ca/rotate", write, noScope, rotateCA},
		{"POST /v1/ca/retire", write, noScope, retireCA},
		{"GET /v1/backup", local, noScope, getBackup},
	}
}

// Handler serves the API, the page, tunnels over WebSocket, /healthz and /metrics.
func Handler(reg *registry.Registry) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			c := call{ResponseWriter: w, Request: r, registry: reg}
			err := c.authenticate(route.access)
			if err == nil {
				err = c.authorize(route, r.PathValue("name"), r.PathValue("group"))
			}
			if err == nil {
				err = c.readBody()
			}
			if err == nil {
				err = c.run(route)
			}
			if err != nil {
				c.fail(err, route.access)
			}
		})
	}
	mux.HandleFunc("GET "+tunnel.WebSocketPath, func(w http.ResponseWriter, r *http.Request) {
		// No token: the TLS inside has the credentials. Accept answers its own errors.
		if socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{tunnel.WebSocketProtocol}}); err == nil {
			reg.Tunnels.ServeWebSocket(tunnel.OverWebSocket(socket))
		}
	})
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics.MustRegister(reg.Collectors()...)
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !reg.Healthy() {
			http.Error(w, "the database does not answer, or takes no writes", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if r.ContentLength != 0 {
			// The server waits for a body even if no handler reads it. Its end lifts the deadline.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
		}
		mux.ServeHTTP(w, r)
	})
}

// run serves a route for as long as the caller's token holds.
func (c call) run(r route) error {
	if c.token.ID == "" {
		return r.serve(c)
	}
	ctx, stop := c.registry.Tokens.WhileValid(c.Context(), c.token)
	defer stop()
	c.Request = c.WithContext(ctx)
	err := r.serve(c)
	if cause := context.Cause(ctx); err != nil && tunnel.CodeOf(cause) != "" {
		return cause
	}
	return err
}

// problemOf keeps the details of the database to the controller's log.
func problemOf(err error) *tunnel.Problem {
	if tunnel.CodeOf(err) == "" {
		return tunnel.Problemf(tunnel.CodeUnavailable, "the controller cannot answer now; its log says if its database is down")
	}
	return tunnel.AsProblem(err, "")
}

func (c call) fail(err error, needed access) {
	problem := problemOf(err)
	code := httpStatus(problem.Code)
	if code == http.StatusUnauthorized {
		challenge := "Bearer"
		if needed == browse {
			challenge = `Basic realm="Landfall: any user name, and an API token as the password"`
		}
		c.ResponseWriter.Header().Set("WWW-Authenticate", challenge)
	}
	if code == http.StatusTooManyRequests {
		c.ResponseWriter.Header().Set("Retry-After", strconv.FormatInt(problem.RetryAfterMS/1000, 10))
	}
	_ = c.reply(code, problem)
}

func httpStatus(code string) int {
	switch code {
	case tunnel.CodeInvalid:
		return http.StatusBadRequest
	case tunnel.CodeTokenMalformed, tunnel.CodeTokenUnknown, tunnel.CodeTokenExpired, tunnel.CodeTokenRevoked:
		return http.StatusUnauthorized
	case tunnel.CodeNotAllowed, CodeReadOnly:
		return http.StatusForbidden
	case registry.CodeNotFound:
		return http.StatusNotFound
	case tunnel.CodeRateLimited:
		return http.StatusTooManyRequests
	case tunnel.CodeNotConnected, registry.CodeNodesNotMoved, registry.CodeSecretInUse, registry.CodeSecretKey:
		return http.StatusConflict
	case tunnel.CodeUnavailable:
		return http.StatusServiceUnavailable
	case CodeTimedOut:
		return http.StatusGatewayTimeout
	default:
		return http.StatusBadGateway
	}
}

func (c call) reply(code int, value any) error {
	c.ResponseWriter.Header().Set("Content-Type", "application/json")
	c.WriteHeader(code)
	_ = json.NewEncoder(c.ResponseWriter).Encode(value) // the client has gone
	return nil
}

// answer replies with a value, unless there is an error to return.
func (c call) answer(value any, err error) error {
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, value)
}

// done replies with nothing, unless there is an error to return.
func (c call) done(err error) error {
	if err == nil {
		c.WriteHeader(http.StatusNoContent)
	}
	return err
}

// readBody takes in the whole body before the route begins, which may take hours.
func (c *call) readBody() (err error) {
	c.body, err = io.ReadAll(http.MaxBytesReader(c.ResponseWriter, c.Body, maxBody))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return tunnel.Problemf(tunnel.CodeInvalid, "the request's body is too large; the limit is %d KiB", maxBody>>10)
	}
	if err != nil {
		return tunnel.Problemf(tunnel.CodeInvalid, "the request's body did not arrive whole within %s", bodyTimeout)
	}
	return nil
}

// decode parses the body, which may be empty. A field that it does not know is an
// error, since a misspelt "ttl" would otherwise pass unseen.
func (c call) decode(value any) error {
	decoder := json.NewDecoder(bytes.NewReader(c.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(value); err != nil && !errors.Is(err, io.EOF) {
		return tunnel.Problemf(tunnel.CodeInvalid, "the request's body cannot be read: %v", err)
	}
	return nil
}

func showPage(c call) error {
	return page.Serve(c.ResponseWriter, c.Request, c.registry.Nodes, c.token.Scope)
}
