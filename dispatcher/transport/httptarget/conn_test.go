package httptarget

import (
	"context"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
)

// A server that sheds load may answer as it accepts, and then wait for us to hang up.
func TestAnAnswerThatComesBeforeTheRequestIsRead(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	p := &pool{link: new(link.Link)}
	defer p.close()
	p.link.Network, p.link.Address = "tcp", listener.Addr().String()
	c, err := p.dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	app, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer app.Close()
	// Go's poller tells of the answer once, and this wait uses that up.
	answered := false
	if err := c.socket.Raw.Read(func(fd uintptr) bool {
		if !answered {
			_, _ = app.Write([]byte("HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"))
			answered = true
			return false
		}
		n, _, _ := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		return n > 0
	}); err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	x := newExchange()
	defer x.release()
	x.head.begin(http.MethodPost, "/", "app", nil)
	x.head.end(0)
	if _, err := x.over(ctx, c, p); err != nil || x.response.StatusCode() != http.StatusServiceUnavailable {
		t.Errorf("status %d: %v", x.response.StatusCode(), err)
	}
}
