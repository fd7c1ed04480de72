package report

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/landfall-agent/landfall/internal/host/fetch"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// webhook posts events as cloud-init's handler of that name does.
type webhook struct {
	settings userdata.Reporter
	http     *fetch.Client
	// failures are those of the event in hand.
	failures int
}

type webhookEvent struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	EventType   string   `json:"event_type"`
	Origin      string   `json:"origin"`
	Timestamp   float64  `json:"timestamp"`
	Result      string   `json:"result,omitempty"`
	Duration    *float64 `json:"duration,omitempty"`
	// cloud-init has neither of these, so its receivers must tell machines apart by the URL.
	Node       string `json:"node"`
	InstanceID string `json:"instance_id"`
}

var results = map[level]string{levelInfo: "SUCCESS", levelWarn: "WARN", levelError: "FAIL"}

func (*webhook) batch() int { return 1 }

func (w *webhook) send(ctx context.Context, events []event) error {
	e := events[0]
	// Receivers such as MAAS choose what to do by the origin.
	body := webhookEvent{Name: e.name, Description: e.text, EventType: "start", Origin: "cloudinit", Timestamp: float64(e.at.UnixMicro()) / 1e6}
	body.Node, body.InstanceID = e.node, e.instanceID
	if e.finish {
		body.EventType, body.Result, body.Duration = "finish", results[e.level], new(e.duration.Seconds())
	}
	header := http.Header{}
	if s := w.settings; s.ConsumerKey+s.ConsumerSecret+s.TokenKey+s.TokenSecret != "" {
		header.Set("Authorization", oauth(s, rand.Text(), time.Now()))
	}
	// Events begin before the network is up, so retries counts only those that may have arrived.
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	switch err := sendJSON(ctx, w.http, fetch.Request{Method: http.MethodPost, URL: w.settings.Endpoint, Header: header}, body, w.settings.Timeout); {
	case err == nil:
		w.failures = 0
		return nil
	case !connected.Load():
		return err
	case w.failures < w.settings.Retries:
		w.failures++
		return err
	default:
		w.failures = 0
		return dropped{err}
	}
}

// oauth returns the header of RFC 5849's PLAINTEXT method, which cloud-init uses.
func oauth(s userdata.Reporter, nonce string, now time.Time) string {
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	header := fmt.Sprintf(`OAuth oauth_nonce="%s", oauth_timestamp="%d", oauth_version="1.0", oauth_signature_method="PLAINTEXT", oauth_consumer_key="%s"`,
		nonce, now.Unix(), escape(s.ConsumerKey))
	if s.TokenKey != "" {
		header += `, oauth_token="` + escape(s.TokenKey) + `"`
	}
	return header + `, oauth_signature="` + escape(escape(s.ConsumerSecret)+"&"+escape(s.TokenSecret)) + `"`
}
