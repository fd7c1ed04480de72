package tunnel

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// muxHeader begins a yamux frame: version, type, flags, stream and length.
type muxHeader [12]byte

const (
	muxData = 0
	muxPing = 2
	muxSYN  = 1
	muxACK  = 2
)

func (h *muxHeader) bodySize() int64 {
	if h[1] != muxData {
		return 0
	}
	return int64(binary.BigEndian.Uint32(h[8:]))
}

func (h *muxHeader) isPing() bool { return [4]byte(h[:]) == [4]byte{0, muxPing, 0, muxSYN} }

// carrier is the connection under yamux. It knows where frames begin, which makes a
// frame one packet and an idle tunnel cheap.
type carrier struct {
	watchedConn
	// answersPings spares each ping the two goroutines through which yamux would pass it.
	answersPings bool

	// Only the reader uses these: the frame's header, and what yamux has yet to get of it and its body.
	header     muxHeader
	headerLeft []byte
	bodyLeft   int64

	writing sync.Mutex
	// held is a header that waits for its body, or all that has been written while corked.
	held   []byte
	corked bool
}

func newCarrier(conn, raw net.Conn, heartbeat time.Duration) *carrier {
	c := &carrier{watchedConn: watchedConn{Conn: conn, raw: raw, idleLimit: MissedHeartbeats * heartbeat}}
	c.heard.Store(time.Now().UnixMilli())
	return c
}

func (c *carrier) Read(buffer []byte) (int, error) {
	for len(c.headerLeft) == 0 && c.bodyLeft == 0 {
		if _, err := io.ReadFull(&c.watchedConn, c.header[:]); err != nil {
			return 0, err
		}
		if answered, err := c.answerPing(); err != nil {
			return 0, err
		} else if !answered {
			c.headerLeft, c.bodyLeft = c.header[:], c.header.bodySize()
		}
	}
	if len(c.headerLeft) > 0 {
		n := copy(buffer, c.headerLeft)
		c.headerLeft = c.headerLeft[n:]
		return n, nil
	}
	n, err := c.watchedConn.Read(buffer[:min(int64(len(buffer)), c.bodyLeft)])
	c.bodyLeft -= int64(n)
	return n, err
}

// answerPing leaves a ping to yamux while a frame is being written, so that reading goes on.
func (c *carrier) answerPing() (answered bool, err error) {
	if !c.answersPings || !c.header.isPing() || !c.writing.TryLock() {
		return false, nil
	}
	defer c.writing.Unlock()
	// Nothing reads meanwhile, so this must notice a silent peer.
	if err := c.SetWriteDeadline(time.Now().Add(c.idleLimit)); err != nil {
		return false, err
	}
	c.header[3] = muxACK
	_, err = c.Conn.Write(c.header[:])
	return true, c.noteSilence(err)
}

// Write takes from yamux a header, and then its body if it has one. It sends them as one.
func (c *carrier) Write(part []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.corked || c.held == nil && len(part) == len(muxHeader{}) && (*muxHeader)(part).bodySize() > 0 {
		c.held = append(c.held, part...)
		return len(part), nil
	}
	if err := c.sendWithHeld(part); err != nil {
		return 0, err
	}
	return len(part), nil
}

// uncork sends what has been written as one packet. That must end with a whole frame.
func (c *carrier) uncork() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.corked = false
	return c.sendWithHeld(nil)
}

func (c *carrier) sendWithHeld(data []byte) error {
	if c.held != nil {
		data, c.held = append(c.held, data...), nil
	}
	if err := c.SetWriteDeadline(time.Time{}); err != nil {
		return err
	}
	_, err := c.Conn.Write(data)
	return err
}

// watchedConn fails once the peer has sent nothing for too long.
type watchedConn struct {
	net.Conn
	// raw is beneath TLS.
	raw       net.Conn
	idleLimit time.Duration
	heard     atomic.Int64
	silent    atomic.Bool
}

func (c *watchedConn) Read(buffer []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.idleLimit)); err != nil {
		return 0, err
	}
	n, err := c.Conn.Read(buffer)
	if n > 0 {
		c.heard.Store(time.Now().UnixMilli())
	}
	return n, c.noteSilence(err)
}

func (c *watchedConn) noteSilence(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.silent.Store(true)
	}
	return err
}

// Close skips TLS's closing alert, which can block on a dead link.
func (c *watchedConn) Close() error { return c.raw.Close() }
