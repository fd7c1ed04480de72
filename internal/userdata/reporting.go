package userdata

import (
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// ReportKeys say who else is told of the boot's progress. A report never fails a
// boot, so one that cannot be sent is a warning, and is left out.
type ReportKeys struct {
	Reporting []Reporter `key:"reporting" doc:"Webhooks that are sent an event as each step starts and ends, by name."`
}

// Reporter is an entry of reporting.
type Reporter struct {
	Name string `key:"*"`
	Type string `key:"type" doc:"webhook. With log or print, nothing more than the journal is written."`
	// Endpoint is set only for a webhook that can be used.
	Endpoint       string `key:"endpoint" is:"line" doc:"The URL that each event is posted to."`
	Seconds        string `key:"timeout" doc:"How many seconds one request may take."`
	Retries        int    `key:"retries" doc:"How many more times an event is sent after an error."`
	ConsumerKey    string `key:"consumer_key" is:"line" doc:"For OAuth 1."`
	ConsumerSecret string `key:"consumer_secret" is:"line" doc:"For OAuth 1."`
	TokenKey       string `key:"token_key" is:"line" doc:"For OAuth 1."`
	TokenSecret    string `key:"token_secret" is:"line" doc:"For OAuth 1."`

	_ struct{} `is:"ignored" key:"level,kvp_file_path,event_types"`

	// Timeout is zero when not given.
	Timeout time.Duration
}

func (r *Reporter) finish(d *decoder) {
	switch {
	case r.Type == "log" || r.Type == "print":
	case r.Type == "hyperv":
		// Azure's own images ask for it, which their users cannot help.
		if at := d.places[&r.Type]; at.Origin != yamltree.FromCloudImage {
			d.Warnf(at, yamltree.CodeUnsupported, "cloud-init reports to Hyper-V and Landfall does not; use a webhook or a controller")
		}
	case r.Type != "webhook":
		d.Warnf(d.places[&r.Type], yamltree.CodeBadValue, "must be webhook, log, print or hyperv, so nothing is reported")
	case !isWebURL(r.Endpoint):
		d.Warnf(d.places[&r.Endpoint], yamltree.CodeBadValue, "must be an http or https URL, so nothing is reported")
	default:
		if seconds, err := strconv.ParseFloat(r.Seconds, 64); err == nil && seconds > 0 {
			r.Timeout = time.Duration(min(seconds, time.Hour.Seconds()) * float64(time.Second))
		} else if r.Seconds != "" {
			d.Warnf(d.places[&r.Seconds], yamltree.CodeBadValue, "must be a number of seconds above 0, so the default is used")
		}
		return
	}
	r.Endpoint = ""
}

// Coder is the workspace whose startup log shows the boot.
type Coder struct {
	// URL is empty unless there is also a token.
	URL       string `key:"url" is:"line" doc:"The agent reports to Coder at this access URL."`
	Token     string `key:"token" is:"line" doc:"The agent reports with this token, which is that of the workspace's coder_agent."`
	TokenFile string `key:"token_file" is:"line" doc:"In place of 'token', the token is read from this file."`
	LogTail   bool   `key:"log_tail" doc:"If true, a failed step's last lines are sent too. They hold whatever the step printed, apart from the tokens that Landfall knows."`
}

func (c *Coder) finish(d *decoder) {
	const leftOut = ", so nothing is written to Coder's log"
	c.Token = strings.TrimSpace(c.Token)
	switch {
	case *c == Coder{} && !d.given[&c.URL] && !d.given[&c.Token]:
	case !isWebURL(c.URL):
		d.Warnf(d.places[&c.URL], yamltree.CodeBadValue, "must be Coder's access URL, such as https://coder.example.com"+leftOut)
	case c.Token == "" && c.TokenFile == "":
		d.Warnf(d.places[c], yamltree.CodeMissingKey, "has no token or token_file"+leftOut)
	case c.Token != "" && c.TokenFile != "":
		d.Warnf(d.places[&c.TokenFile], yamltree.CodeBadValue, "cannot be given with token"+leftOut)
	case c.TokenFile != "" && !path.IsAbs(c.TokenFile):
		d.Warnf(d.places[&c.TokenFile], yamltree.CodeBadValue, "must be an absolute path"+leftOut)
	default:
		return
	}
	c.URL = ""
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
