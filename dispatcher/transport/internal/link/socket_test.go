package link

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"
)

// pair returns a Socket and the app's end of it.
func pair(t *testing.T) (*Socket, *net.TCPConn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	l := new(Link)
	l.Network, l.Address = "tcp", listener.Addr().String()
	ours, err := l.DialSocket(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	theirs, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = ours.Close(), theirs.Close() })
	return ours.(*Socket), theirs.(*net.TCPConn)
}

func TestASocketCarriesMoreThanTheKernelBuffersBothWaysAtOnce(t *testing.T) {
	socket, app := pair(t)
	sent := bytes.Repeat([]byte("0123456789abcdefg"), 1<<20)
	var others sync.WaitGroup
	defer others.Wait()
	others.Go(func() {
		_, _ = io.CopyN(app, app, int64(len(sent)))
		_ = app.Close()
	})
	others.Go(func() {
		if n, err := socket.Write(sent); n != len(sent) || err != nil {
			t.Errorf("wrote %d bytes: %v", n, err)
		}
	})
	if got, err := io.ReadAll(socket); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back: %v", len(got), len(sent), err)
	}
}

func TestASocketFailsAsAnyConnectionDoes(t *testing.T) {
	socket, app := pair(t)
	if !socket.Quiet() {
		t.Error("an idle connection is not quiet")
	}
	_ = socket.SetDeadline(time.Now().Add(10 * time.Millisecond))
	if n, err := socket.Write(make([]byte, 64<<20)); n == 0 || n == 64<<20 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a write that nobody reads took %d bytes: %v", n, err)
	}
	if n, err := socket.Ask([]byte("?")); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past its deadline, a request took %d bytes: %v", n, err)
	}
	_ = socket.SetDeadline(time.Time{})
	_ = app.Close() // With data unread, which resets the connection.
	if _, err := socket.Read(make([]byte, 1)); !errors.As(err, new(*net.OpError)) || socket.Quiet() {
		t.Errorf("reading a connection that was reset: %v", err)
	}
}
