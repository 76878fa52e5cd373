package httptarget

import (
	"bufio"
	"crypto/tls"
	"net"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
)

// admissionWait is how long an app on this machine has to take in a new connection's first bytes. It falls
// between TCP's resends at 0.6 s and 1.4 s, after which they grow rare.
const admissionWait = time.Second

// conn is one connection to the app. It carries one call at a time.
type conn struct {
	net.Conn
	// socket is Conn, or under TLS what lies beneath it.
	socket    *link.Socket
	reader    *bufio.Reader
	idleSince time.Time
	// interrupt makes reads and writes fail from now on. It is made once, not for every call.
	interrupt func()
}

func newConn(c net.Conn) *conn {
	socket := c
	if secured, ok := c.(*tls.Conn); ok {
		socket = secured.NetConn()
	}
	return &conn{
		Conn: c, socket: socket.(*link.Socket), reader: bufio.NewReaderSize(c, maxAnswerHead),
		interrupt: func() { _ = c.SetDeadline(longAgo) },
	}
}

func (c *conn) secured() bool { return c.Conn != net.Conn(c.socket) }

func (c *conn) isNew() bool { return c.idleSince.IsZero() }

// writeSmall writes a request that the socket's buffer can take. Ask would miss an answer that is there
// already, as on a new connection to a server that refuses as it accepts.
func (c *conn) writeSmall(request []byte) (int, error) {
	if c.secured() || c.isNew() {
		return c.Write(request)
	}
	return c.socket.Ask(request)
}

// drop closes the socket itself, for TLS would first wait to say goodbye.
func (c *conn) drop() { _ = c.socket.Close() }

// abort drops the connection and what it has not yet delivered. After a plain close the kernel would go on
// sending the request, which could reach the app after its retry and after its key's later records.
func (c *conn) abort() {
	if tcp, ok := c.socket.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	c.drop()
}

// watchAdmission interrupts a new connection's call if it is unadmitted after admissionWait, and returns
// the timer, or nil. It leaves other machines alone: there the call may be running, its acknowledgement lost.
func (c *conn) watchAdmission() *time.Timer {
	if !c.isNew() {
		return nil
	}
	if peer, ok := c.RemoteAddr().(*net.TCPAddr); !ok || !peer.IP.IsLoopback() {
		return nil
	}
	return time.AfterFunc(admissionWait, func() {
		if c.unadmitted() {
			c.interrupt()
		}
	})
}
