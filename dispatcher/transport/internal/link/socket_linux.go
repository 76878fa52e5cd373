package link

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A socket never blocks, so these leave Go's scheduler out of it. Told of each call, the scheduler would
// take the processor away whenever the kernel ran the app in the middle of one.

func readNow(fd uintptr, p []byte) (int, error)  { return transferNow(unix.SYS_READ, fd, p) }
func writeNow(fd uintptr, p []byte) (int, error) { return transferNow(unix.SYS_WRITE, fd, p) }

func transferNow(call, fd uintptr, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno == unix.EINTR {
		return transferNow(call, fd, p)
	}
	if errno != 0 {
		return -1, errno
	}
	return int(n), nil //nolint:gosec // At most len(p).
}
