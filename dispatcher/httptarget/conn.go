package httptarget

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net"
	"syscall"
	"time"
)

// admissionWait is how long an app on this machine has to take in a new connection's first bytes. It falls
// between TCP's resends at 0.6 s and 1.4 s, after which they grow rare.
const admissionWait = time.Second

// conn is one connection to the app. It carries one call at a time.
type conn struct {
	net.Conn
	reader    *bufio.Reader
	idleSince time.Time
	// interrupt makes reads and writes fail from now on. It is made once, not for every call.
	interrupt func()
	// plain is nil under TLS.
	plain *plainSocket
}

// writeSmall writes a request that the socket's buffer can take.
func (c *conn) writeSmall(request []byte) (int, error) {
	if c.plain == nil {
		return c.Write(request)
	}
	return c.plain.writeAndWait(request)
}

// drop closes the socket itself, for TLS would first wait to say goodbye.
func (c *conn) drop() { _ = c.socket().Close() }

// abort drops the connection and what it has not yet delivered. After a plain close the kernel would go on
// sending the request, which could reach the app after its retry and after its key's later records.
func (c *conn) abort() {
	if tcp, ok := c.socket().(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	c.drop()
}

// watchAdmission interrupts a new connection's call if it is unadmitted after admissionWait, and returns
// the timer, or nil. It leaves other machines alone: there the call may be running, its acknowledgement lost.
func (c *conn) watchAdmission() *time.Timer {
	if !c.idleSince.IsZero() {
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

func (c *conn) socket() net.Conn {
	if secured, ok := c.Conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return c.Conn
}

// quiet reports whether the app has neither closed the idle connection nor written to it, as some
// servers do to announce a 408.
func (c *conn) quiet() bool {
	raw, err := c.socket().(syscall.Conn).SyscallConn()
	if err != nil {
		return false
	}
	var readErr error
	err = raw.Read(func(fd uintptr) bool {
		_, readErr = readNow(fd, make([]byte, 1))
		return true
	})
	return err == nil && errors.Is(readErr, syscall.EAGAIN)
}
