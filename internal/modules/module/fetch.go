package module

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/host/fetch"
	"github.com/landfall-agent/landfall/internal/retry"
)

// Request is what Fetch asks for, and how often.
type Request struct {
	Method, URL, Body string
	Headers           map[string]string
	Tries             int
}

// Fetch reads a URL. Its errors name the host and no more, since the rest may hold a token.
func (m *Machine) Fetch(ctx context.Context, r Request) (string, error) {
	client := &fetch.Client{Limit: MaxFileSize, Root: m.Root, Authorities: strings.Join(m.Authorities, "\n")}
	defer client.Close()
	header := http.Header{}
	for name, value := range r.Headers {
		header.Set(name, value)
	}
	policy := fetch.Retry{
		Backoff: retry.Backoff{First: time.Second, Max: 3 * time.Second}, Tries: max(r.Tries, 1),
		// As in cloud-init, phone_home tries again whatever the answer.
		Temporary: func(err error) bool { return r.Method != http.MethodGet || fetch.Temporary(err) },
		Failed: func(try int, err error) {
			m.Progress(fmt.Sprintf("try %d of %d: %v", try, r.Tries, explainFetch(r.URL, err)))
		},
	}
	body, err := policy.Do(ctx, func(ctx context.Context) ([]byte, error) {
		return client.Do(ctx, fetch.Request{Method: r.Method, URL: r.URL, Header: header, Body: []byte(r.Body)})
	})
	if err != nil {
		return "", explainFetch(r.URL, err)
	}
	return string(body), nil
}

func explainFetch(address string, err error) error {
	what := strings.TrimPrefix(fetch.Describe(address), "a file at ")
	if code := fetch.Status(err); code != 0 {
		return fmt.Errorf("%s answered %d %s", what, code, http.StatusText(code))
	}
	if errors.Is(err, fetch.ErrTooLarge) {
		return fmt.Errorf("%s: %w; copy or download it in runcmd", what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}
