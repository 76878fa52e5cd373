package httptarget

import "golang.org/x/sys/unix"

// unadmitted reports whether the app's kernel has taken none of what was written to c. A listener whose
// queue is full does that: it lets the client believe in the connection, and drops all that comes on it.
func (c *conn) unadmitted() (yes bool) {
	if c.secured() {
		return false // A TLS handshake has been answered.
	}
	_ = c.socket.Raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) //nolint:gosec // A descriptor fits in an int.
		// The one byte is the SYN. A kernel that does not count, such as gVisor's, says 0.
		yes = err == nil && info.Bytes_acked == 1 && info.Unacked > 0
	})
	return yes
}
