package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

// NewClient returns a client of the controller at a URL, which may have a path. caFile
// is empty if the system trusts the server. A wrong URL or token gives a *tunnel.Problem.
func NewClient(server, token, caFile string) (*Client, error) {
	address, err := url.Parse(server)
	if err != nil || address.Host == "" || address.User != nil || (address.Scheme != "http" && address.Scheme != "https") || strings.ContainsAny(server, "?#") {
		return nil, tunnel.Problemf(tunnel.CodeInvalid, "the server's URL should be like https://HOST:PORT or https://HOST/PATH")
	}
	if host := address.Hostname(); address.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, tunnel.Problemf(tunnel.CodeInvalid, "%s would send the token over the network in the clear; use https", address)
	}
	parsed, err := tunnel.ParseAPIToken(token)
	if err != nil {
		return nil, err
	}
	// Having a TLS configuration also keeps the transport to HTTP/1.1, which streams need.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}, OnProxyConnectResponse: checkConnect}
	if caFile != "" {
		pem, err := os.ReadFile(caFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
		}
	}
	return &Client{URL: strings.TrimSuffix(address.String(), "/"), Token: parsed.Encode(), Transport: transport}, nil
}

func checkConnect(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	return tunnel.Problemf(CodeNoController, "the proxy %s, from HTTPS_PROXY, answers CONNECT with %s", proxy.Host, response.Status)
}

// Transient reports whether a call may succeed if it is simply made again.
func Transient(err error) bool {
	code := tunnel.CodeOf(err)
	return code == CodeNoController || code == tunnel.CodeUnavailable
}

// yamlText is a body that is sent as it is.
type yamlText string

// call expects a JSON answer, or none if result is nil.
func (c *Client) call(ctx context.Context, limit time.Duration, method, path string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	response, err := c.send(ctx, method, path, http.Header{}, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return c.read(response, result)
}

// read does not take a login page's 200 for success.
func (c *Client) read(response *http.Response, result any) error {
	if result == nil && response.StatusCode == http.StatusNoContent {
		return nil
	}
	if result == nil || !strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		return c.foreign(response)
	}
	if err := json.NewDecoder(response.Body).Decode(result); err != nil {
		return tunnel.Problemf(CodeNoController, "the answer is cut short, or is not a controller's: %v", err)
	}
	return nil
}

func (c *Client) send(ctx context.Context, method, path string, header http.Header, body any) (*http.Response, error) {
	var encoded []byte
	if text, ok := body.(yamlText); ok {
		encoded = []byte(text)
		header.Set("Content-Type", "application/yaml")
	} else if body != nil {
		encoded, _ = json.Marshal(body) // plain structs of this package's choosing
		header.Set("Content-Type", "application/json")
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, tunnel.AsProblem(err, tunnel.CodeInvalid)
	}
	request.Header = header
	return c.roundTrip(request)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// roundTrip adds the token, and turns every answer but a success into a *tunnel.Problem.
func (c *Client) roundTrip(request *http.Request) (*http.Response, error) {
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := c.Transport.RoundTrip(request)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, tunnel.Problemf(CodeNoController, "the controller did not answer in time")
	case tunnel.CodeOf(err) != "":
		return nil, err
	case err != nil:
		return nil, tunnel.Problemf(CodeNoController, "cannot reach the controller: %v", err)
	case response.StatusCode < http.StatusMultipleChoices:
		return response, nil
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 2*maxBody)) // what is cut short is no problem's JSON
	var problem tunnel.Problem
	if json.Unmarshal(answer, &problem) == nil && problem.Code != "" && problem.Reason != "" {
		return nil, &problem
	}
	// A controller marks its answers so, and leaves an unknown route to net/http.
	unknownRoute := string(answer) == "404 page not found\n" || string(answer) == "Method Not Allowed\n"
	if unknownRoute && response.Header.Get("Cache-Control") == "no-store" {
		return nil, tunnel.Problemf(tunnel.CodeUnsupported,
			"the controller has no route %s %s: upgrade it first, or give it --http-prefix if a proxy leaves a path in front", request.Method, request.URL.Path)
	}
	return nil, c.foreign(response)
}

// foreign explains an answer that no controller gives.
func (c *Client) foreign(response *http.Response) *tunnel.Problem {
	from := "a proxy or another server"
	if server := response.Header.Get("Server"); server != "" {
		from += " (" + tunnel.Clip(server, 60) + ")"
	}
	cure := "check the URL, and that the proxy lets these requests through"
	switch response.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		cure = "it cannot reach the controller"
	case http.StatusGatewayTimeout:
		cure = "it gave up waiting for the controller"
	case http.StatusRequestEntityTooLarge:
		cure = "raise its limit on the size of a request"
	}
	return tunnel.Problemf(CodeNoController, "%s answers %s, which comes from %s and not from the controller; %s", c.URL, response.Status, from, cure)
}
