package cloud

import (
	"crypto/rand"
	"net/http"
	"strconv"
	"sync"
)

// tokens puts a service behind session tokens.
type tokens struct {
	path, lifeHeader, header string
	longestLife              int
	next                     http.Handler
	// uses is how many requests the first token lasts for, so that a client must
	// renew it. Zero means no limit.
	uses int

	mu    sync.Mutex
	valid map[string]bool
}

func (t *tokens) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	life, err := strconv.Atoi(r.Header.Get(t.lifeHeader))
	switch {
	case r.URL.Path != t.path && t.valid[r.Header.Get(t.header)]:
		if t.uses--; t.uses == 0 {
			clear(t.valid)
		}
		t.next.ServeHTTP(w, r)
	case r.URL.Path != t.path:
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method != http.MethodPut:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case err != nil || life < 1 || life > t.longestLife:
		w.WriteHeader(http.StatusBadRequest)
	default:
		token := rand.Text()
		if t.valid == nil {
			t.valid = map[string]bool{}
		}
		t.valid[token] = true
		_, _ = w.Write([]byte(token))
	}
}

// ExpireToken makes the session token lapse after some requests. It must be called
// before the first, on a cloud that has tokens.
func (c *Cloud) ExpireToken(requests int) { c.handler.(*tokens).uses = requests }
