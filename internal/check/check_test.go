package check

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestTry(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/500")
		w.WriteHeader(code)
	}))
	defer server.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	refused := fmt.Sprintf("dial tcp %s: connect: connection refused", closed.Listener.Addr())
	for _, test := range []struct {
		check userdata.Check
		want  string
	}{
		{userdata.Check{HTTP: server.URL + "/204"}, "<nil>"},
		{userdata.Check{HTTP: server.URL + "/302"}, "<nil>"},
		{userdata.Check{HTTP: server.URL + "/503"}, "HTTP status 503"},
		{userdata.Check{HTTP: closed.URL + "/?token=secret"}, refused},
		{userdata.Check{TCP: server.Listener.Addr().String()}, "<nil>"},
		{userdata.Check{TCP: closed.Listener.Addr().String()}, refused},
		{userdata.Check{Run: userdata.Command{Script: "echo secret; exit 2"}}, "exit status 2"},
		{userdata.Check{Run: userdata.Command{Argv: []string{"true"}}}, "<nil>"},
		{userdata.Check{Run: userdata.Command{Script: "sleep 600"}, Timeout: 50 * time.Millisecond}, "no answer within 50ms"},
	} {
		if got := fmt.Sprint(Try(t.Context(), test.check, bootstrap.Secrets{}, nil)); got != test.want {
			t.Errorf("%+v: %s, want %s", test.check, got, test.want)
		}
	}
}

func TestAFailingCommandKeepsItsLastLines(t *testing.T) {
	err := Try(t.Context(), userdata.Check{Run: userdata.Command{Script: "seq 100000; echo refused >&2; exit 2"}}, bootstrap.Secrets{}, nil)
	failure, ok := errors.AsType[*Failure](err)
	if !ok || len(failure.Output) != 10 || failure.Output[8] != "100000" || failure.Output[9] != "refused" {
		t.Errorf("got %#v", err)
	}
}

func TestWatchForgivesOneFailureOfACheckThatHasPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		tries, reports := "F.F.FF.", ""
		Watch(ctx, func(context.Context) (err error) {
			if tries == "" {
				cancel()
				return nil
			}
			if tries[0] == 'F' {
				err = errors.New("fails")
			}
			tries = tries[1:]
			return err
		}, func(err error) { reports += map[bool]string{true: ".", false: "F"}[err == nil] })
		if reports != "F..F." {
			t.Errorf("reports = %s", reports)
		}
	})
}

func TestACheckGetsItsSecretsAndShowsNone(t *testing.T) {
	secrets := bootstrap.Secrets{Env: []string{"TOKEN=open-sesame"}, Masked: []string{"open-sesame"}}
	err := Try(t.Context(), userdata.Check{Run: userdata.Command{Script: `echo "bad token $TOKEN"; exit 1`}}, secrets, nil)
	if failure, ok := errors.AsType[*Failure](err); !ok || fmt.Sprint(failure.Output) != "[bad token [redacted]]" {
		t.Errorf("got %#v", err)
	}
}
