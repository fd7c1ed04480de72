// Package page owns the controller's one read-only web page: the nodes with their
// states and reasons, and each boot of a chosen node as a timeline. It has no script.
package page

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const maxRows = 500

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string

	layout = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{
			"tone":  tone,
			"text":  status.Printable,
			"clock": func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
			"age":   func(t time.Time) string { return status.Span(time.Since(t).Truncate(time.Second)) },
		}).Parse(markup))
	})
)

type count struct {
	State status.State
	Nodes int
}

type view struct {
	Style  template.CSS
	Filter string
	Counts []count
	Nodes  []registry.Summary
	// More is how many nodes match and are not shown.
	More int

	// Chosen is the name asked for, and Node is nil if there is none by it.
	Chosen string
	Node   *registry.Detail
	Boots  []timeline
}

// Serve writes the page. If it returns an error, it has written nothing.
func Serve(w http.ResponseWriter, r *http.Request, reg *registry.Registry) error {
	v := view{Style: template.CSS(style), Filter: r.URL.Query().Get("q"), Chosen: r.URL.Query().Get("node")}
	nodes, err := reg.Nodes(r.Context())
	if err != nil {
		return err
	}
	v.list(nodes)
	if v.Chosen != "" {
		if err := v.choose(r, reg); err != nil && tunnel.CodeOf(err) != registry.CodeNotFound {
			return err
		}
	}
	var body bytes.Buffer
	if err := layout().Execute(&body, v); err != nil {
		return tunnel.Problemf(tunnel.CodeFailed, "cannot draw the page: %v", err)
	}
	digest := sha256.Sum256([]byte(style))
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(digest[:])+
		"'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = body.WriteTo(w) // the browser has gone
	return nil
}

// list puts first the nodes that need someone.
func (v *view) list(nodes []registry.Summary) {
	urgency := func(node registry.Summary) int {
		if len(node.Warnings) > 0 {
			return 0
		}
		return slices.Index([]string{"bad", "busy", "idle", "good"}, tone(node.State))
	}
	slices.SortStableFunc(nodes, func(a, b registry.Summary) int { return urgency(a) - urgency(b) })
	counts := map[status.State]int{}
	for _, node := range nodes {
		counts[node.State]++
		switch {
		case !strings.Contains(node.Name, v.Filter) && string(node.State) != v.Filter:
		case len(v.Nodes) < maxRows:
			v.Nodes = append(v.Nodes, node)
		default:
			v.More++
		}
	}
	for state, n := range counts {
		v.Counts = append(v.Counts, count{state, n})
	}
	slices.SortFunc(v.Counts, func(a, b count) int { return cmp.Compare(a.State, b.State) })
}

func (v *view) choose(r *http.Request, reg *registry.Registry) error {
	node, err := reg.Node(r.Context(), v.Chosen)
	if err != nil {
		return err
	}
	boots, err := reg.Boots(r.Context(), v.Chosen)
	if err != nil {
		return err
	}
	v.Node = &node
	for i, boot := range boots {
		var now time.Time
		if i == 0 && node.Connected {
			now = time.Now()
		}
		v.Boots = append(v.Boots, newTimeline(boot, now))
	}
	return nil
}

// tone is the CSS class of a state, which is never the node's own text.
func tone(state status.State) string {
	switch state {
	case status.Ready, status.Done, status.Mounted, status.Passing:
		return "good"
	case status.Failed, status.Degraded, status.Lost, status.Failing, status.Interrupted:
		return "bad"
	case status.Starting, status.Draining, status.Expected, status.Running, status.Waiting:
		return "busy"
	default:
		return "idle"
	}
}
