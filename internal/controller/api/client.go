package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// CodeNoController is the code of the problem of a controller that cannot be reached.
const CodeNoController = "no_controller"

// answerTimeout is longer than any of the controller's own deadlines for an answer.
const answerTimeout = 20 * time.Second

// Client calls a controller. Every call has a deadline, and its errors are
// *tunnel.Problem.
type Client struct {
	// URL is the controller's, with no slash at the end.
	URL   string
	Token string
	// Transport must not negotiate HTTP/2, which cannot carry a stream.
	Transport http.RoundTripper
}

func nodePath(name, rest string) string { return "/v1/nodes/" + url.PathEscape(name) + rest }

// Nodes lists the nodes.
func (c *Client) Nodes(ctx context.Context) (nodes []registry.Summary, err error) {
	err = c.call(ctx, answerTimeout, http.MethodGet, "/v1/nodes", nil, &nodes)
	return nodes, err
}

// Node returns one node.
func (c *Client) Node(ctx context.Context, name string) (node registry.Detail, err error) {
	err = c.call(ctx, answerTimeout, http.MethodGet, nodePath(name, ""), nil, &node)
	return node, err
}

// Wait returns a node once its state is settled, or as it is after the timeout.
func (c *Client) Wait(ctx context.Context, name string, timeout time.Duration) (node registry.Detail, err error) {
	err = c.call(ctx, timeout+answerTimeout, http.MethodGet, nodePath(name, "/wait?timeout="+url.QueryEscape(timeout.String())), nil, &node)
	return node, err
}

// Forget removes a node and revokes its credentials.
func (c *Client) Forget(ctx context.Context, name string, ifExists bool) error {
	return c.call(ctx, answerTimeout, http.MethodDelete, nodePath(name, fmt.Sprintf("?if_exists=%t", ifExists)), nil, nil)
}

// Drain returns nil once the node has drained.
func (c *Client) Drain(ctx context.Context, name string, timeout time.Duration, force bool) error {
	return c.call(ctx, timeout+DrainGrace+time.Second, http.MethodPost, nodePath(name, "/drain"), drainRequest{Timeout: timeout.String(), Force: force}, nil)
}

// Repair retries or skips a step; op is tunnel.OpRetry or tunnel.OpSkip.
func (c *Client) Repair(ctx context.Context, name, op, step string) error {
	return c.call(ctx, repairTimeout+answerTimeout, http.MethodPost, nodePath(name, "/"+op), stepRequest{Step: step}, nil)
}

// Tokens lists the tokens.
func (c *Client) Tokens(ctx context.Context) (tokens []registry.TokenInfo, err error) {
	err = c.call(ctx, answerTimeout, http.MethodGet, "/v1/tokens", nil, &tokens)
	return tokens, err
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, request TokenRequest) (token registry.TokenInfo, err error) {
	err = c.call(ctx, answerTimeout, http.MethodPost, "/v1/tokens", request, &token)
	return token, err
}

// RevokeToken revokes the token with an ID.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.call(ctx, answerTimeout, http.MethodDelete, "/v1/tokens/"+url.PathEscape(id), nil, nil)
}

// Open starts logs, exec or forward on a node. The stream is the caller's to close.
func (c *Client) Open(ctx context.Context, name string, request tunnel.Request) (*tunnel.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	upgrade := http.Header{"Connection": {"Upgrade"}, "Upgrade": {streamProtocol}}
	response, err := c.send(ctx, http.MethodPost, nodePath(name, "/streams"), upgrade, request)
	if err != nil {
		return nil, err
	}
	conn, ok := response.Body.(io.ReadWriteCloser)
	if !ok || response.StatusCode != http.StatusSwitchingProtocols {
		_ = response.Body.Close()
		return nil, tunnel.Problemf(tunnel.CodeProtocol, "a proxy in front of the controller does not pass on Upgrade: %s", streamProtocol)
	}
	return tunnel.NewStream(conn), nil
}

func (c *Client) call(ctx context.Context, limit time.Duration, method, path string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	response, err := c.send(ctx, method, path, http.Header{}, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if result == nil {
		return nil
	}
	if err := json.NewDecoder(response.Body).Decode(result); err != nil {
		return tunnel.Problemf(CodeNoController, "the answer is not a controller's: %v", err)
	}
	return nil
}

func (c *Client) send(ctx context.Context, method, path string, header http.Header, body any) (*http.Response, error) {
	var encoded []byte
	if body != nil {
		encoded, _ = json.Marshal(body) // plain structs of this package's choosing
		header.Set("Content-Type", "application/json")
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, tunnel.AsProblem(err, tunnel.CodeInvalid)
	}
	if request.Header = header; c.Token != "" {
		header.Set("Authorization", "Bearer "+c.Token)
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
	var problem tunnel.Problem
	if json.NewDecoder(io.LimitReader(response.Body, maxBody)).Decode(&problem) != nil || problem.Code == "" {
		return nil, tunnel.Problemf(CodeNoController, "%s answers %s, and is not a controller or cannot reach one", c.URL, response.Status)
	}
	return nil, &problem
}
