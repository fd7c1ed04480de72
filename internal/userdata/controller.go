package userdata

import (
	"net/url"
	"path"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Controller says where the node reports.
type Controller struct {
	Domain    string   `key:"domain" is:"line" doc:"The node finds its controllers in the SRV record _landfall._tcp.DOMAIN."`
	Addresses []string `key:"addresses" is:"line" doc:"The node tries these when DNS gives nothing that answers. Each is 'host:port', or a URL for a tunnel over WebSocket."`
	Token     string   `key:"token" is:"line" doc:"The node joins with this token, which 'landfall-controller token create' prints."`
	TokenFile string   `key:"token_file" is:"line" doc:"In place of 'token', the token is read from this absolute path, and again whenever the file changes."`
	Allow     []string `key:"allow" enum:"logs|drain|repair|exec|forward|config" default:"[logs, drain]" doc:"A controller may only do what is listed: read logs ('logs'), drain and resume ('drain'), retry and skip steps ('repair'), run commands and shells ('exec'), forward ports ('forward'), and set steps ('config'). Both 'exec' and 'config' amount to root on the node."`
}

// IsSet reports whether the node has a controller to look for.
func (c Controller) IsSet() bool { return c.Domain != "" || len(c.Addresses) > 0 }

func (c *Controller) finish(d *decoder) {
	c.Token = strings.TrimSpace(c.Token)
	if strings.ContainsAny(c.Domain, ":/ ") {
		d.invalid(&c.Domain, "must be a DNS name alone; host:port goes in addresses")
	}
	for i, address := range c.Addresses {
		if !isControllerAddress(address) {
			d.invalid(&c.Addresses[i], "must be host:port, such as ctl.example.com:7443, or a URL with no user or query, such as https://example.com/landfall")
		}
	}
	if c.TokenFile != "" && !path.IsAbs(c.TokenFile) {
		d.invalid(&c.TokenFile, "must be an absolute path")
	}
	switch hasToken := c.Token != "" || c.TokenFile != ""; {
	case c.Token != "" && c.TokenFile != "":
		d.invalid(&c.TokenFile, "give token or token_file, not both")
	case hasToken && !c.IsSet():
		d.Warnf(d.places[c], yamltree.CodeMissingKey, "has a token but no domain or addresses, so no controller is looked for")
	case !hasToken && c.IsSet():
		d.Warnf(d.places[c], yamltree.CodeMissingKey, "has no token or token_file, so the node cannot join")
	}
}

func isControllerAddress(address string) bool {
	if !strings.Contains(address, "://") {
		return isHostPort(address)
	}
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && u.User == nil &&
		!strings.ContainsAny(address, "?#") && (u.Port() == "" || isHostPort(u.Host))
}
