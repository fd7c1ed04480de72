package systemd

import (
	"context"
	"errors"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// How long a connection waits for another call. Setting one up costs systemd more
// than most calls do, but it then sends the connection every change of every unit.
const (
	// afterCall covers calls that are made in a row.
	afterCall = 10 * time.Millisecond
	// afterCommand covers a short command, whose end mostly leads to another call.
	afterCommand = 250 * time.Millisecond
)

// connection serves one call at a time.
type connection struct {
	*dbus.Conn
	hangUp context.CancelFunc
	expiry *time.Timer
}

func (m *Manager) callOnce(ctx context.Context, linger time.Duration, do func(*dbus.Conn) error) (lost bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if m == nil { // which works too, but keeps no connection
		m = NewManager()
	}
	c := m.spare.Swap(nil)
	if c == nil || !c.expiry.Stop() || !c.Connected() {
		if c, err = connect(ctx); err != nil {
			return true, err
		}
	}
	stop := context.AfterFunc(ctx, c.hangUp)
	err = do(c.Conn)
	lost = err != nil && !c.Connected()
	if stop() && err == nil {
		c.expiry = time.AfterFunc(linger, c.hangUp)
		m.spare.Store(c)
	} else {
		c.hangUp()
	}
	return lost, err
}

func connect(ctx context.Context) (*connection, error) {
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	handshake, cancel := context.WithTimeout(ctx, redialFor/3)
	defer cancel()
	defer context.AfterFunc(handshake, hangUp)()
	conn, err := dbus.NewConnection(sync.OnceValues(func() (*godbus.Conn, error) { return dial(life) }))
	if err != nil {
		hangUp()
		return nil, err
	}
	return &connection{Conn: conn, hangUp: hangUp}, nil
}

// dial makes the one connection that serves for both calls and signals. The library
// would make two, and systemd sends all its signals down each. It ends with ctx.
func dial(ctx context.Context) (*godbus.Conn, error) {
	conn, err := godbus.Dial("unix:path=/run/systemd/private", godbus.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if err := conn.Auth([]godbus.Auth{godbus.AuthExternal(strconv.Itoa(os.Getuid()))}); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
