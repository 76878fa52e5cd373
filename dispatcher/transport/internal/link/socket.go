package link

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// Socket is a connection to the app whose reads and writes cost one system call and nothing else. It takes
// one reader and one writer at a time.
type Socket struct {
	net.Conn
	// Raw gives the descriptor.
	Raw     syscall.RawConn
	in, out transfer
	// The steps are made once, not for every call.
	readStep, writeStep, askStep func(fd uintptr) (done bool)
}

// transfer is what a step works on, and what came of it.
type transfer struct {
	data []byte
	n    int
	err  error
}

func newSocket(conn net.Conn) (net.Conn, error) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	s := &Socket{Conn: conn, Raw: raw}
	s.readStep, s.writeStep, s.askStep = s.read, s.write, s.ask
	return s, nil
}

func (s *Socket) Read(p []byte) (int, error) {
	s.in = transfer{data: p}
	n, err := s.in.result("read", s.Raw.Read(s.readStep))
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (s *Socket) Write(p []byte) (int, error) {
	s.out = transfer{data: p}
	return s.out.result("write", s.Raw.Write(s.writeStep))
}

// Ask writes a request and waits for the answer to begin, since a read straight after the write would find
// nothing yet. The write happens inside the wait, which forgets what arrived before it began.
func (s *Socket) Ask(request []byte) (int, error) {
	s.in = transfer{data: request}
	// If the wait fails, so does the read that follows, and with the same cause.
	if err := s.Raw.Read(s.askStep); s.in.data != nil {
		return 0, err
	}
	return s.in.n, s.in.err
}

// Quiet reports whether the app has neither closed an idle connection nor written to it.
func (s *Socket) Quiet() (quiet bool) {
	err := s.Raw.Control(func(fd uintptr) {
		_, err := readNow(fd, make([]byte, 1))
		quiet = wouldBlock(err)
	})
	return quiet && err == nil
}

func (s *Socket) read(fd uintptr) bool {
	s.in.n, s.in.err = readNow(fd, s.in.data)
	return !wouldBlock(s.in.err)
}

func (s *Socket) write(fd uintptr) bool {
	t := &s.out
	for t.err = nil; t.err == nil && t.n < len(t.data); {
		var n int
		n, t.err = writeNow(fd, t.data[t.n:])
		t.n += max(n, 0)
	}
	return !wouldBlock(t.err)
}

func (s *Socket) ask(uintptr) bool {
	request := s.in.data
	if request == nil {
		return true
	}
	s.in.data = nil
	s.in.n, s.in.err = s.Write(request)
	return s.in.err != nil
}

func wouldBlock(err error) bool { return err == syscall.EAGAIN } //nolint:errorlint // An Errno is never wrapped here.

// result gives a transfer's outcome in package net's form. waitErr is why its steps could not go on.
func (t *transfer) result(op string, waitErr error) (int, error) {
	t.data = nil
	if waitErr == nil && t.err != nil {
		waitErr = &net.OpError{Op: op, Err: os.NewSyscallError(op, t.err)}
	}
	return max(t.n, 0), waitErr
}
