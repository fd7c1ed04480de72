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
	// held is what has been written and not sent. Its first whole bytes end where a frame does.
	held   []byte
	whole  int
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

// Write sends only whole frames, however they are cut, so that an answer to a ping
// can follow any of its writes.
func (c *carrier) Write(part []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.held = append(c.held, part...)
	for size := frameSize(c.held[c.whole:]); size > 0; size = frameSize(c.held[c.whole:]) {
		c.whole += size
	}
	if err := c.sendWhole(); err != nil {
		return 0, err
	}
	return len(part), nil
}

// frameSize returns the size of the frame that data starts with, or 0 if that is not all there.
func frameSize(data []byte) int {
	const headerSize = len(muxHeader{})
	if len(data) < headerSize {
		return 0
	}
	if size := int64(headerSize) + (*muxHeader)(data).bodySize(); size <= int64(len(data)) {
		return int(size)
	}
	return 0
}

// uncork sends the preamble and the frames since as one packet.
func (c *carrier) uncork() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.corked = false
	return c.sendWhole()
}

func (c *carrier) sendWhole() error {
	if c.corked || c.whole == 0 {
		return nil
	}
	// The rest is copied, so that an idle tunnel keeps no buffer.
	data := c.held[:c.whole]
	c.held, c.whole = append([]byte(nil), c.held[c.whole:]...), 0
	if err := c.SetWriteDeadline(time.Time{}); err != nil {
		return err
	}
	_, err := c.Conn.Write(data)
	return err
}

// preamble takes what goes before yamux's first frame, and corks the carrier.
type preamble struct{ *carrier }

func (p preamble) Write(data []byte) (int, error) {
	p.held = append(p.held, data...)
	p.whole, p.corked = len(p.held), true
	return len(data), nil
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
