package registry

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	// forgotten is the state, in an Alert, of a node that is no longer there.
	forgotten status.State = "forgotten"

	// webhookTimeout is inside the lease, so that no other replica sends the same meanwhile.
	webhookTimeout = 10 * time.Second
	keepAlerts     = 24 * time.Hour
	// maxRaised keeps a transaction short when a whole fleet is in trouble.
	maxRaised = 500
)

// Alert is the body of a POST to the webhook.
type Alert struct {
	// ID is the same in each attempt.
	ID    string `json:"id"`
	Node  string `json:"node"`
	Group string `json:"group"`
	status.Condition
	// Was is the state in the node's last alert, if that was failed, degraded or lost.
	Was status.State `json:"was,omitempty"`
}

func alarming(state status.State) bool {
	return state == status.Failed || state == status.Degraded || state == status.Lost
}

// isNews takes the state of a node's open alert, if it has one. A node that is on its way
// elsewhere is not out of trouble yet.
func isNews(was, now status.State) bool {
	return now != was && (alarming(now) || was != "" && now != status.Starting && now != status.Draining)
}

// alerts tells the webhook of each node that gets into trouble or out of it. One replica at
// a time does so, from a queue in the database, which another takes over.
type alerts struct {
	*replica
	queued chan struct{}
}

// onDuty runs change unless another replica has the duty.
func (al *alerts) onDuty(ctx context.Context, change func(context.Context, store.Queries) error) error {
	return al.edit(ctx, "alerts", func(ctx context.Context, q store.Queries) error {
		if mine, err := q.ClaimDuty(ctx, "alerts", al.id); err != nil || !mine {
			return err
		}
		return change(ctx, q)
	})
}

func (al *alerts) watchLoop(ctx context.Context) {
	for took := time.Duration(0); retry.Sleep(ctx, max(al.options.Upkeep, 10*took)) == nil; {
		began := time.Now()
		if !al.Healthy() {
			continue
		}
		if err := al.raise(ctx); err != nil && ctx.Err() == nil {
			al.log.Warn("cannot look for nodes in trouble; will try again", "error", err)
		}
		// However large the fleet, reading it takes a small share of the time.
		took = min(time.Since(began), databaseTimeout)
		retry.Wake(al.queued)
	}
}

// raise queues an alert for each node whose trouble is not what the webhook was last told.
func (al *alerts) raise(ctx context.Context) error {
	var told map[string]store.Alarm
	err := al.onDuty(ctx, func(ctx context.Context, q store.Queries) error {
		alarms, err := q.Alarms(ctx)
		told = map[string]store.Alarm{}
		for _, alarm := range alarms {
			told[alarm.Node] = alarm
		}
		return err
	})
	if err != nil || told == nil {
		return err
	}
	var news []Alert
	err = al.eachNode(ctx, "", func(node *store.Node) bool {
		now, was := summarize(node, al.connected(node), al.now()).Condition, told[node.Name].State
		delete(told, node.Name)
		// A replica's restart, or an agent's, makes nodes lost for a moment.
		if isNews(was, now.State) && (now.State != status.Lost || !al.mayReturn(node)) {
			news = append(news, Alert{Node: node.Name, Group: node.Group, Condition: now, Was: was})
		}
		return true
	})
	for _, gone := range told {
		news = append(news, Alert{Node: gone.Node, Group: gone.Group, Was: gone.State, Condition: status.Condition{State: forgotten, Since: al.now(), Code: string(forgotten), Reason: "the node has been forgotten"}})
	}
	for chunk := range slices.Chunk(news, maxRaised) {
		if err == nil {
			err = al.onDuty(ctx, func(ctx context.Context, q store.Queries) error { return al.queue(ctx, q, chunk) })
		}
	}
	return err
}

func (al *alerts) queue(ctx context.Context, q store.Queries, news []Alert) error {
	for _, alert := range news {
		alert.ID = rand.Text()
		body, err := json.Marshal(alert)
		if err = errors.Join(err, q.QueueAlert(ctx, string(body), al.now()), q.DeleteAlarm(ctx, alert.Node)); err == nil && alarming(alert.State) {
			err = q.PutAlarm(ctx, store.Alarm{Node: alert.Node, Group: alert.Group, State: alert.State})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (al *alerts) sendLoop(ctx context.Context) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	defer transport.CloseIdleConnections()
	// A redirect would turn the POST into a GET, and pass for success.
	client := &http.Client{Transport: transport, Timeout: webhookTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	pause := retry.Backoff{First: al.options.Upkeep / 2, Max: upkeepsPerSweep * al.options.Upkeep}
	for ctx.Err() == nil {
		sent, err := al.sendFirst(ctx, client)
		switch {
		case err != nil && ctx.Err() == nil:
			al.metrics.webhookFailures.Inc()
			al.log.Warn("cannot send an alert to the webhook; will try again", "error", err)
			_ = pause.Sleep(ctx) // the loop sees the end
		case sent:
			pause.Reset()
		default:
			select {
			case <-al.queued:
			case <-ctx.Done():
			}
		}
	}
}

// sendFirst reports whether it took an alert off the queue.
func (al *alerts) sendFirst(ctx context.Context, client *http.Client) (bool, error) {
	var alert *store.Alert
	err := al.onDuty(ctx, func(ctx context.Context, q store.Queries) (err error) {
		alert, err = q.FirstAlert(ctx)
		return err
	})
	if err != nil || alert == nil {
		return false, err
	}
	// A shutdown lets it finish, or the next replica would send it again.
	ctx = context.WithoutCancel(ctx)
	if al.now().Sub(alert.CreatedAt) > keepAlerts {
		al.log.Error("gave up on an alert that the webhook has not taken for a day", "alert", alert.Body)
	} else if err := post(ctx, client, al.options.Webhook, alert.Body); err != nil {
		return false, err
	}
	return true, al.edit(ctx, "alerts", func(ctx context.Context, q store.Queries) error { return q.DeleteAlert(ctx, alert) })
}

// post keeps the URL, which is often the webhook's secret, out of its error.
func post(ctx context.Context, client *http.Client, address, body string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(body))
	if err != nil {
		return errors.New("its URL cannot be read")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("it answers %s", response.Status)
	}
	return nil
}
