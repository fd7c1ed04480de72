package tunnel

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

// Frames as yamux's specification lays them out.
func pingFrame(flags, id byte) []byte { return []byte{0, 2, 0, flags, 0, 0, 0, 0, 0, 0, 0, id} }

func dataFrame(body []byte) []byte {
	return append([]byte{0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, byte(len(body))}, body...)
}

var windowFrame = []byte{0, 1, 0, 0, 0, 0, 0, 1, 0, 4, 0, 0}

// tape is a connection that plays some input, and keeps each write.
type tape struct {
	net.Conn
	input  io.Reader
	writes [][]byte
}

func (c *tape) Read(p []byte) (int, error) { return c.input.Read(p) }

func (c *tape) Write(p []byte) (int, error) {
	c.writes = append(c.writes, slices.Clone(p))
	return len(p), nil
}

func (*tape) SetReadDeadline(time.Time) error  { return nil }
func (*tape) SetWriteDeadline(time.Time) error { return nil }

func answering(conn net.Conn) *carrier {
	c := newCarrier(conn, conn, time.Second)
	c.answersPings = true
	return c
}

func TestPingsAreAnsweredAndAllElsePassesHoweverItIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	others := [][]byte{dataFrame(nil), dataFrame([]byte("text")), dataFrame(pingFrame(1, 9)), windowFrame, pingFrame(2, 9)}
	cuts := []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, func(r io.Reader) io.Reader { return r }}
	for range 200 {
		var input, wantPassed []byte
		var wantAnswers [][]byte
		for id := range byte(20) {
			if i := random.IntN(len(others) + 1); i < len(others) {
				input, wantPassed = append(input, others[i]...), append(wantPassed, others[i]...)
			} else {
				input, wantAnswers = append(input, pingFrame(1, id)...), append(wantAnswers, pingFrame(2, id))
			}
		}
		conn := &tape{input: cuts[random.IntN(len(cuts))](bytes.NewReader(input))}
		passed, err := io.ReadAll(cuts[random.IntN(len(cuts))](answering(conn)))
		if err != nil || !bytes.Equal(passed, wantPassed) || !slices.EqualFunc(conn.writes, wantAnswers, bytes.Equal) {
			t.Fatalf("%x\npassed %x, answered %x, %v", input, passed, conn.writes, err)
		}
	}
}

func TestFrameIsOneWriteThatNoAnswerSplits(t *testing.T) {
	conn := &tape{input: bytes.NewReader(pingFrame(1, 7))}
	c := answering(conn)
	write := func(part []byte) {
		if n, err := c.Write(part); n != len(part) || err != nil {
			t.Fatalf("wrote %d of %x: %v", n, part, err)
		}
	}
	body := dataFrame([]byte("x"))[:12] // which looks like a header
	frame := dataFrame(body)
	write(frame[:12])
	if passed, err := io.ReadAll(c); len(passed) > 0 || err != nil {
		t.Errorf("passed %x, %v", passed, err)
	}
	write(body)
	write(windowFrame)
	if want := [][]byte{pingFrame(2, 7), frame, windowFrame}; !slices.EqualFunc(conn.writes, want, bytes.Equal) {
		t.Errorf("wrote %x, want %x", conn.writes, want)
	}
}

func TestOnlyWholeFramesAreWrittenHoweverTheyAreCut(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	frames := [][]byte{dataFrame(nil), dataFrame([]byte("text")), dataFrame(dataFrame([]byte("x"))[:12]), windowFrame}
	for range 200 {
		var output []byte
		ends := map[int]bool{}
		for range 10 {
			output = append(output, frames[random.IntN(len(frames))]...)
			ends[len(output)] = true
		}
		conn := &tape{}
		c := answering(conn)
		for rest := output; len(rest) > 0; {
			n, err := c.Write(rest[:1+random.IntN(min(len(rest), 40))])
			if err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		var sent []byte
		for _, write := range conn.writes {
			if sent = append(sent, write...); !ends[len(sent)] {
				t.Fatalf("a write ends within a frame, where an answer could follow it: %x", conn.writes)
			}
		}
		if !bytes.Equal(sent, output) {
			t.Fatalf("sent %x of %x", sent, output)
		}
	}
}

func TestPeerThatDoesNotReadHoldsNoReaderForLong(t *testing.T) {
	for name, busy := range map[string]bool{"behind a frame": true, "idle": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				c, began := answering(near), time.Now()
				var writers sync.WaitGroup
				defer writers.Wait()
				defer c.Close()
				if busy {
					writers.Go(func() { _, _ = c.Write(windowFrame) })
					synctest.Wait()
				}
				writers.Go(func() { _, _ = far.Write(pingFrame(1, 7)) })
				got := make([]byte, 12)
				_, err := io.ReadFull(c, got)
				if took := time.Since(began); busy && (err != nil || took != 0 || !bytes.Equal(got, pingFrame(1, 7))) {
					t.Errorf("got %x, %v after %s, want the ping at once", got, err, took)
				} else if !busy && (!errors.Is(err, os.ErrDeadlineExceeded) || took != 3*time.Second || !c.silent.Load()) {
					t.Errorf("got %v after %s, want silence after three heartbeats", err, took)
				}
			})
		})
	}
}

func TestSlowFrameOutlastsTheDeadlineOfAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		c := answering(near)
		var peer sync.WaitGroup
		defer peer.Wait()
		defer c.Close()
		peer.Go(func() {
			_, _ = far.Write(pingFrame(1, 7))
			_, _ = io.ReadFull(far, make([]byte, 12))
			_, _ = far.Write(windowFrame)
			time.Sleep(time.Minute)
			_, _ = io.Copy(io.Discard, far)
		})
		if _, err := io.ReadFull(c, make([]byte, 12)); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Write(windowFrame); err != nil {
			t.Error(err)
		}
	})
}
