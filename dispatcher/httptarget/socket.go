package httptarget

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// plainSocket makes a small call on a connection without TLS in two system calls.
type plainSocket struct {
	net.Conn
	raw syscall.RawConn
	// The steps are made once, not for every call. They take data and give n and err.
	readStep, writeStep func(fd uintptr) (done bool)
	data                []byte
	n                   int
	err                 error
}

func newPlainSocket(socket net.Conn) (*plainSocket, error) {
	raw, err := socket.(syscall.Conn).SyscallConn()
	s := &plainSocket{Conn: socket, raw: raw}
	s.readStep, s.writeStep = s.readOnce, s.writeOnce
	return s, err
}

// writeAndWait writes a request and waits for the answer to begin, since a read straight after the write
// would find nothing yet. The write happens inside the wait, which forgets what arrived before it began.
func (s *plainSocket) writeAndWait(request []byte) (int, error) {
	s.data = request
	// If the wait fails, so does the read that follows, and with the same cause.
	if err := s.raw.Read(s.writeStep); s.data != nil {
		return 0, err
	}
	return s.n, s.err
}

func (s *plainSocket) writeOnce(fd uintptr) bool {
	if s.data == nil {
		return true
	}
	if s.n, s.err = writeNow(fd, s.data); s.n < len(s.data) {
		// Write waits for room, or meets the failure again.
		written := max(s.n, 0)
		s.n, s.err = s.Write(s.data[written:])
		s.n += written
	}
	s.data = nil
	return s.err != nil
}

func (s *plainSocket) Read(p []byte) (int, error) {
	s.data = p
	switch err := s.raw.Read(s.readStep); {
	case err != nil:
		return 0, err
	case s.err != nil:
		return 0, &net.OpError{Op: "read", Net: s.RemoteAddr().Network(), Addr: s.RemoteAddr(), Err: os.NewSyscallError("read", s.err)}
	case s.n == 0 && len(p) > 0:
		return 0, io.EOF
	}
	return s.n, nil
}

func (s *plainSocket) readOnce(fd uintptr) bool {
	s.n, s.err = readNow(fd, s.data)
	return !errors.Is(s.err, syscall.EAGAIN)
}
