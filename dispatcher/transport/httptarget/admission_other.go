//go:build !linux

package httptarget

// unadmitted needs Linux's count of acknowledged bytes.
func (c *conn) unadmitted() bool { return false }
