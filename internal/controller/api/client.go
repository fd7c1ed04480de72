package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// CodeNoController is the code of the problem of a controller that cannot be reached.
const CodeNoController = "no_controller"

const (
	// answerTimeout is longer than any of the controller's own deadlines for an answer.
	answerTimeout = 20 * time.Second
	// fleetTimeout is for an answer that reads every node.
	fleetTimeout  = 2 * time.Minute
	backupTimeout = time.Hour
	drainPoll     = 10 * time.Second
	retryPause    = 250 * time.Millisecond
	pageSize      = 5000
)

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

// Nodes lists the nodes by name.
func (c *Client) Nodes(ctx context.Context) ([]registry.Summary, error) {
	return c.FindNodes(ctx, nil, nil)
}

// FindNodes lists the nodes that match one of the patterns, if there are any, and are
// in one of the states, if there are any.
func (c *Client) FindNodes(ctx context.Context, patterns, states []string) ([]registry.Summary, error) {
	return c.FindMembers(ctx, "", patterns, states)
}

// FindMembers is FindNodes among the members of a group, or among all nodes for "".
func (c *Client) FindMembers(ctx context.Context, group string, patterns, states []string) ([]registry.Summary, error) {
	nodes := []registry.Summary{}
	query := url.Values{"name": patterns, "state": states, "group": {group}, "limit": {strconv.Itoa(pageSize)}}
	for more := true; more; {
		var page []registry.Summary
		if err := c.call(ctx, answerTimeout, http.MethodGet, "/v1/nodes?"+query.Encode(), nil, &page); err != nil {
			return nil, err
		}
		if nodes, more = append(nodes, page...), len(page) == pageSize; more {
			query.Set("after", page[pageSize-1].Name)
		}
	}
	slices.SortFunc(nodes, func(a, b registry.Summary) int { return strings.Compare(a.Name, b.Name) })
	return nodes, nil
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

// Release is Forget for whoever made one node token. If a newer token has claimed the
// name, it only revokes the older. A node that does not exist counts as forgotten.
func (c *Client) Release(ctx context.Context, name, tokenID string) (forgotten bool, err error) {
	var answer releaseAnswer
	err = c.call(ctx, answerTimeout, http.MethodPost, nodePath(name, "/release"), releaseRequest{TokenID: tokenID}, &answer)
	return answer.Forgotten, err
}

// Readmit lets in the machine that won a name after the backup that was restored.
func (c *Client) Readmit(ctx context.Context, name string) error {
	return c.call(ctx, answerTimeout, http.MethodPost, nodePath(name, "/readmit"), nil, nil)
}

// Drain returns nil once the node has drained. It asks once, and then polls, so a proxy
// that cuts long requests costs nothing.
func (c *Client) Drain(ctx context.Context, name string, timeout time.Duration, force bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout+DrainGrace+time.Second)
	defer cancel()
	response, err := c.send(ctx, http.MethodPost, nodePath(name, "/drain"), http.Header{"Prefer": {respondAsync}}, drainRequest{Timeout: timeout.String(), Force: force})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var drain registry.DrainInfo
	if err := c.read(response, &drain); err != nil {
		return err
	}
	for drain.State == status.Running {
		err := c.call(ctx, answerTimeout, http.MethodGet, nodePath(name, "/drain?timeout="+drainPoll.String()), nil, &drain)
		if err != nil && (!Transient(err) || retry.Sleep(ctx, retryPause) != nil) {
			return err
		}
	}
	if drain.State != status.Drained {
		return cmp.Or(drain.Problem, c.foreign(response))
	}
	return nil
}

// Resume undoes a drain.
func (c *Client) Resume(ctx context.Context, name string) error {
	return c.call(ctx, repairTimeout+answerTimeout, http.MethodPost, nodePath(name, "/resume"), nil, nil)
}

// SetConfig gives a node steps, checks and teardown.
func (c *Client) SetConfig(ctx context.Context, name, text string) (config registry.ConfigInfo, err error) {
	err = c.call(ctx, answerTimeout, http.MethodPut, nodePath(name, "/config"), yamlText(text), &config)
	return config, err
}

// Config returns what SetConfig gave a node.
func (c *Client) Config(ctx context.Context, name string) (config registry.ConfigInfo, err error) {
	err = c.call(ctx, answerTimeout, http.MethodGet, nodePath(name, "/config"), nil, &config)
	return config, err
}

// ClearConfig undoes SetConfig.
func (c *Client) ClearConfig(ctx context.Context, name string) error {
	return c.call(ctx, answerTimeout, http.MethodDelete, nodePath(name, "/config"), nil, nil)
}

// CA says how far a rotation has come.
func (c *Client) CA(ctx context.Context) (ca registry.CAStatus, err error) {
	err = c.call(ctx, fleetTimeout, http.MethodGet, "/v1/ca", nil, &ca)
	return ca, err
}

// RotateCA makes a new CA.
func (c *Client) RotateCA(ctx context.Context) (ca registry.CAStatus, err error) {
	err = c.call(ctx, fleetTimeout, http.MethodPost, "/v1/ca/rotate", nil, &ca)
	return ca, err
}

// RetireCA deletes the key of every CA but the newest.
func (c *Client) RetireCA(ctx context.Context, force bool) (ca registry.CAStatus, err error) {
	err = c.call(ctx, fleetTimeout, http.MethodPost, "/v1/ca/retire", retireRequest{Force: force}, &ca)
	return ca, err
}

// Backup copies a backup to w. Only reading it to its end shows that it is whole.
func (c *Client) Backup(ctx context.Context, w io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, backupTimeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodGet, "/v1/backup", http.Header{}, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(w, response.Body); err != nil {
		return tunnel.Problemf(tunnel.CodeFailed, "the backup was cut short: %v", err)
	}
	return nil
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

// TokenInfo describes the token with an ID.
func (c *Client) TokenInfo(ctx context.Context, id string) (token registry.TokenInfo, err error) {
	err = c.call(ctx, answerTimeout, http.MethodGet, "/v1/tokens/"+url.PathEscape(id), nil, &token)
	return token, err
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

// Open starts logs, exec, shell or forward on a node. The stream is the caller's to close.
func (c *Client) Open(ctx context.Context, name string, request tunnel.Request) (*tunnel.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	socket, response, err := websocket.Dial(ctx, c.URL+nodePath(name, "/streams"), &websocket.DialOptions{ //nolint:bodyclose // Dial does
		HTTPClient: &http.Client{Transport: roundTripper(c.roundTrip)}, Subprotocols: []string{streamProtocol},
	})
	switch {
	case err != nil && response != nil:
		return nil, tunnel.Problemf(tunnel.CodeProtocol, "a proxy in front of the controller does not pass on Upgrade: websocket; it answers %s", response.Status)
	case err != nil:
		return nil, tunnel.AsProblem(err, CodeNoController)
	}
	stream := tunnel.NewStream(tunnel.OverWebSocket(socket))
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	if err = stream.Ask(request); !stop() {
		err = ctx.Err()
	}
	if err == nil {
		return stream, nil
	}
	_ = stream.Close()
	if tunnel.CodeOf(err) == "" {
		err = tunnel.Problemf(CodeNoController, "the controller did not answer the request for a stream: %v", err)
	}
	return nil, err
}
