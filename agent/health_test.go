package agent

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestHealthIsGoodOnlyWhileReadyAndTellsNothingElse(t *testing.T) {
	inWorld(t, func(w *world) {
		want := func(code int, state string) {
			t.Helper()
			answer := httptest.NewRecorder()
			healthHandler(w.d.tracker)(answer, httptest.NewRequest(http.MethodGet, "/any", nil))
			if body := `{"ApplicationHealthState":"` + state + "\"}\n"; answer.Code != code || answer.Body.String() != body {
				t.Errorf("got %d %s, want %d %s", answer.Code, answer.Body, code, body)
			}
		}
		w.hold("tools")
		w.start()
		want(503, "Unhealthy")
		w.let("tools")
		want(200, "Healthy")
		w.hold("editor")
		w.settle()
		want(503, "Unhealthy")
		w.let("editor")
		w.must(drain)
		want(503, "Unhealthy")
	})
}
