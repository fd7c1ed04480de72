// Package page owns the controller's one read-only web page: the nodes with their
// states and reasons, and each boot of a chosen node as a timeline. It has no script.
package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"strconv"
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
			"state": func(text string) status.State { return status.State(text) },
			"parts": func(name string) []string { return strings.SplitAfter(status.Printable(name), "/") },
			"text":  status.Printable,
			"join":  strings.Join,
			"clock": func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
			"age":   func(t time.Time) string { return status.Span(time.Since(t).Truncate(time.Second)) },
		}).Parse(markup))
	})
)

// count is how many nodes have one state, group or version.
type count struct {
	Value string
	Nodes int
}

func sortedCounts(counts map[string]int) (sorted []count) {
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		sorted = append(sorted, count{value, counts[value]})
	}
	return sorted
}

type view struct {
	Style                  template.CSS
	Filter, Group, Version string
	// States counts the nodes of the chosen group and version, and the others count all.
	States, Groups, Versions []count
	Nodes                    []registry.Summary
	// From is how many nodes that match come before those shown, and More how many after.
	From, More int

	// Chosen is the name asked for, and Node is nil if there is none by it.
	Chosen string
	Node   *registry.Detail
	Boots  []timeline
}

// Serve writes the page, with the nodes of a scope. If it returns an error, it has written nothing.
func Serve(w http.ResponseWriter, r *http.Request, nodes *registry.Nodes, scope registry.Scope) error {
	v := view{Style: template.CSS(style), Filter: r.URL.Query().Get("q"), Chosen: r.URL.Query().Get("node")}
	v.Group, v.Version = r.URL.Query().Get("group"), r.URL.Query().Get("version")
	if from, err := strconv.ParseUint(r.URL.Query().Get("from"), 10, 30); err == nil {
		v.From = int(from)
	}
	if err := v.list(r, nodes, scope); err != nil {
		return err
	}
	if v.Chosen != "" && scope.Covers(v.Chosen) {
		if err := v.choose(r, nodes, scope); err != nil && tunnel.CodeOf(err) != registry.CodeNotFound {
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

// list puts first the nodes that need someone. It keeps only those that may be shown.
func (v *view) list(r *http.Request, nodes *registry.Nodes, scope registry.Scope) error {
	var byUrgency [fine + 1][]registry.Summary
	states, groups, versions, matching := map[string]int{}, map[string]int{}, map[string]int{}, 0
	err := nodes.Walk(r.Context(), registry.Query{Scope: scope}, func(node registry.Summary) bool {
		groups[node.Group]++
		versions[node.AgentVersion]++
		if v.Group != "" && node.Group != v.Group || v.Version != "" && node.AgentVersion != v.Version {
			return true
		}
		states[string(node.State)]++
		if !strings.Contains(node.Name, v.Filter) && string(node.State) != v.Filter {
			return true
		}
		matching++
		if u := urgency(node); len(byUrgency[u]) < v.Next() {
			byUrgency[u] = append(byUrgency[u], node)
		}
		return true
	})
	kept := slices.Concat(byUrgency[:]...)
	v.Nodes, v.More = kept[min(v.From, len(kept)):min(v.Next(), len(kept))], max(matching-v.Next(), 0)
	delete(groups, "")
	delete(versions, "")
	v.States, v.Groups, v.Versions = sortedCounts(states), sortedCounts(groups), sortedCounts(versions)
	return err
}

// The order of the list. A pool loses machines all the time, so those that are lost come after those that are there and unwell.
const (
	failed = iota
	degraded
	warned
	lost
	busy
	idle
	fine
)

func urgency(node registry.Summary) int {
	switch {
	case node.State == status.Failed:
		return failed
	case node.State == status.Degraded:
		return degraded
	case len(node.Warnings) > 0:
		return warned
	case node.State == status.Lost:
		return lost
	case tone(node.State) == "busy":
		return busy
	case node.State == status.Ready:
		return fine
	}
	return idle
}

// Next is the From of the following page.
func (v view) Next() int { return v.From + maxRows }

func (v *view) choose(r *http.Request, nodes *registry.Nodes, scope registry.Scope) error {
	node, err := nodes.Get(r.Context(), v.Chosen)
	if err != nil {
		return err
	}
	boots, err := nodes.Boots(r.Context(), v.Chosen)
	if err != nil {
		return err
	}
	v.Node = &node
	for i, boot := range boots {
		var now time.Time
		if i == 0 && node.Connected {
			now = time.Now()
		}
		boot.Status = scope.Redact(boot.Status)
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
