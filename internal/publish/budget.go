package publish

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// budgetBytes bounds the bodies of the requests that are being read, or that wait for the brokers. Each is in
	// memory about four times: as it came, decoded, in the producer's queue, and in a request to a broker.
	budgetBytes = 16 << 20
	// smallBody is not counted, being no more than a connection costs anyway. So small requests never wait for large
	// ones, and an upload that stalls at its start takes nothing.
	smallBody = 16 << 10
	// maxWait is how long a request waits for its part of the budget.
	maxWait = 10 * time.Second
	// maxStall is how long a request that has its part may send nothing.
	maxStall = 5 * time.Second
)

var (
	errNoRoom  = full.errorf("%d MiB of other requests are being published already; try again", budgetBytes>>20)
	errStalled = stalled.errorf("no more of the request came for %v", maxStall)
)

// budget bounds the memory that requests take: one must reserve its size before more than its start is read.
type budget struct {
	bytes      *semaphore.Weighted
	maxRequest int64
}

func newBudget(maxRequest int64) *budget {
	return &budget{bytes: semaphore.NewWeighted(max(budgetBytes, maxRequest)), maxRequest: maxRequest}
}

// upload is a request's body, and its part of the budget.
type upload struct {
	io.ReadCloser
	budget   *budget
	reserved int64

	// start holds the body's first bytes. Of those, ahead are yet to be returned, and then err.
	start *[smallBody]byte
	ahead []byte
	err   error
	// control sets the deadline for reading, as it last did at extended.
	control  *http.ResponseController
	extended time.Time
}

var starts = sync.Pool{New: func() any { return new([smallBody]byte) }}

// admit returns the body to read in place of r's. The caller releases it when it has answered, also after an error.
// size tells the body's size from its first bytes, or -1 if that is not known.
func (b *budget) admit(w http.ResponseWriter, r *http.Request, size func(start []byte) int64) (*upload, error) {
	u := &upload{ReadCloser: r.Body, budget: b}
	if r.ContentLength >= 0 && r.ContentLength <= smallBody {
		return u, nil
	}
	u.start = starts.Get().(*[smallBody]byte)
	for u.ahead = u.start[:0]; len(u.ahead) < smallBody && u.err == nil; {
		var n int
		n, u.err = r.Body.Read(u.start[len(u.ahead):])
		u.ahead = u.start[:len(u.ahead)+n]
	}
	if u.err != nil {
		return u, nil
	}
	u.control = http.NewResponseController(w)
	wanted := size(u.ahead)
	if wanted < 0 || wanted > b.maxRequest {
		wanted = b.maxRequest
	}
	if !b.acquire(r, wanted) {
		return u, errNoRoom
	}
	u.reserved = wanted
	return u, nil
}

func (b *budget) acquire(r *http.Request, size int64) bool {
	// Over HTTP/2 the server goes on taking in the body of a request that waits, which would also use up the window
	// that the connection's other requests need in order to finish.
	if r.ProtoMajor > 1 {
		return b.bytes.TryAcquire(size)
	}
	ctx, cancel := context.WithTimeout(r.Context(), maxWait)
	defer cancel()
	return b.bytes.Acquire(ctx, size) == nil
}

func (u *upload) Read(p []byte) (n int, err error) {
	if len(u.ahead) > 0 {
		n = copy(p, u.ahead)
		u.ahead = u.ahead[n:]
		return n, nil
	}
	if u.err != nil {
		return 0, u.err
	}
	// Moving the deadline for every read would cost HTTP/2 a message between goroutines.
	if u.control != nil && time.Since(u.extended) > time.Second {
		u.extended = time.Now()
		_ = u.control.SetReadDeadline(u.extended.Add(maxStall + time.Second)) // fails only on a closed connection
	}
	switch n, u.err = u.ReadCloser.Read(p); {
	case u.control == nil:
	case errors.Is(u.err, os.ErrDeadlineExceeded):
		u.err = errStalled
	case errors.Is(u.err, io.EOF):
		// The wait for the brokers is no stall.
		_ = u.control.SetReadDeadline(time.Time{})
	}
	return n, u.err
}

// keep gives back what was reserved beyond size.
func (u *upload) keep(size int64) {
	if u.reserved > size {
		u.budget.bytes.Release(u.reserved - size)
		u.reserved = size
	}
}

func (u *upload) release() {
	u.keep(0)
	if u.start != nil {
		starts.Put(u.start)
	}
}
