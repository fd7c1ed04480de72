package steplog

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLogIsCappedAndKeepsItsEnd(t *testing.T) {
	log := For(filepath.Join(t.TempDir(), "deleted"), "script/"+strings.Repeat("long", 100))
	chunk := bytes.Repeat([]byte("x"), Limit/4) // one endless line
	for range 21 {
		_, _ = log.Write(chunk)
	}
	_, _ = log.Write([]byte("\nthe end\n"))
	var kept bytes.Buffer
	if err := log.Copy(t.Context(), &kept, func() bool { return false }); err != nil {
		t.Fatal(err)
	}
	if kept.Len() < Limit || kept.Len() > 2*Limit || !bytes.HasSuffix(kept.Bytes(), []byte("the end\n")) {
		t.Errorf("kept %d bytes", kept.Len())
	}
	if info, err := os.Stat(string(log)); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("stat = %v, %v", info, err)
	}
}

func TestTailIsOfTheLastAttempt(t *testing.T) {
	log := For(t.TempDir(), "s")
	log.Divide(time.Now())
	for i := range 12 {
		_, _ = fmt.Fprintf(log, "\n%d", i)
	}
	if got := strings.Join(log.Tail(), " "); got != "2 3 4 5 6 7 8 9 10 11" {
		t.Errorf("tail = %q", got)
	}
	log.Divide(time.Now())
	_, _ = log.Write([]byte("again\r\n"))
	if got := log.Tail(); !slices.Equal(got, []string{"again"}) {
		t.Errorf("tail = %q", got)
	}
}

func TestFollowGoesOnAcrossCreationAndRotation(t *testing.T) {
	log := For(t.TempDir(), "s")
	writes := [][]byte{nil, []byte("first\n"), nil, make([]byte, Limit), []byte("last\n")}
	want := bytes.Join(writes, nil)
	var got bytes.Buffer
	err := log.Copy(t.Context(), &got, func() bool {
		if len(writes) == 0 {
			return false
		}
		if len(writes[0]) > 0 {
			_, _ = log.Write(writes[0])
		}
		writes = writes[1:]
		return true
	})
	if err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("followed %d of %d bytes: %v", got.Len(), len(want), err)
	}
}

func TestEachLineHasTheTimeAtWhichItWasBegun(t *testing.T) {
	log := For(t.TempDir(), "s")
	synctest.Test(t, func(t *testing.T) {
		if err := os.WriteFile(string(log), []byte("without a time\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, _ = log.Write([]byte("one\ntw"))
		time.Sleep(1500 * time.Millisecond)
		var got bytes.Buffer
		pending := []string{"", "o\n", "three\n"}
		err := log.CopyTimed(t.Context(), &got, func() bool {
			_, _ = log.Write([]byte(pending[0]))
			pending = pending[1:]
			return len(pending) > 0
		})
		want := "without a time\n2000-01-01T00:00:00.000Z one\n2000-01-01T00:00:00.000Z two\n2000-01-01T00:00:01.600Z three\n"
		if err != nil || got.String() != want {
			t.Errorf("got %q, %v", &got, err)
		}
	})
}
