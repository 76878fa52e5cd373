package httptarget

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/pushka-sidecar/pushka/dispatcher"
)

const (
	// smallBody is the largest body that is copied behind its head and written before the answer is
	// awaited. A socket's buffer takes that much even if the app reads none of it.
	smallBody = 32 << 10
	// maxWords bounds the body of an answer that matters only as a reason.
	maxWords = 16 << 10
)

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

var errNotHTTP = errors.New("the answer is not HTTP/1.1")

// progress is how far an exchange got on one connection.
type progress int

const (
	unwritten   progress = iota // Not a byte left us.
	unadmitted                  // Not a byte reached the app.
	unanswered                  // Not a byte came back.
	headStarted                 // The answer's head was cut short, or is not HTTP.
	bodyStarted                 // The answer's body was cut short.
	answered
)

// exchange is one request and its answer. Exchanges are pooled for the sake of their buffers.
type exchange struct {
	head head
	body []byte
	// limit bounds the body of a 2xx answer.
	limit int

	response fasthttp.Response
	// answer is the response's body, or its beginning if overflowed.
	answer     []byte
	overflowed bool

	scratch []byte
	// mediaType is the last content type found valid, which the next record most likely has too.
	mediaType []byte
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func newExchange() *exchange {
	x := exchanges.Get().(*exchange)
	x.limit = maxWords
	return x
}

func (x *exchange) release() {
	x.body = nil
	exchanges.Put(x)
}

func (x *exchange) succeeded() bool { return x.response.StatusCode()/100 == 2 }

// over runs the exchange on c, and then gives c to p or drops it. The error is nil only with answered.
func (x *exchange) over(ctx context.Context, c *conn, p *pool) (progress, error) {
	interruption := dispatcher.OnEnd(ctx, &c.interrupt)
	if watch := c.watchAdmission(); watch != nil {
		defer watch.Stop()
	}
	transfer := x.transferSmall
	if len(x.body) > smallBody {
		transfer = x.transferLarge
	}
	got, writeErr, err := transfer(c)
	if got == unanswered && errors.Is(err, os.ErrDeadlineExceeded) && c.unadmitted() {
		got = unadmitted
	}
	switch uninterrupted := interruption.Stop(); {
	case err != nil:
		c.abort()
	case uninterrupted && writeErr == nil && x.leavesOpen() && c.reader.Buffered() == 0:
		p.put(c)
	default:
		c.drop()
	}
	return got, err
}

func (x *exchange) leavesOpen() bool {
	return !x.overflowed && !x.response.ConnectionClose() && x.response.StatusCode() != fasthttp.StatusSwitchingProtocols
}

// transferSmall reads even after a failed write, for the app may have answered and then hung up.
func (x *exchange) transferSmall(c *conn) (got progress, writeErr, err error) {
	wire := append(x.head, x.body...) //nolint:gocritic // The head keeps its length, and the room.
	x.head = wire[:len(x.head)]
	written, writeErr := c.writeSmall(wire)
	if written == 0 {
		return unwritten, writeErr, writeErr
	}
	got, err = x.read(c.reader)
	return got, writeErr, err
}

// transferLarge reads while it writes, for an app that refuses a large body does not read it.
func (x *exchange) transferLarge(c *conn) (got progress, writeErr, err error) {
	var written int64
	var writing sync.WaitGroup
	writing.Go(func() { written, writeErr = (&net.Buffers{x.head, x.body}).WriteTo(c.Conn) })
	got, err = x.read(c.reader)
	_ = c.SetWriteDeadline(longAgo)
	writing.Wait()
	_ = c.SetWriteDeadline(time.Time{})
	if written == 0 {
		return unwritten, writeErr, errors.Join(err, writeErr)
	}
	return got, writeErr, err
}

func (x *exchange) read(r *bufio.Reader) (progress, error) {
	if _, err := r.Peek(1); err != nil {
		return unanswered, err
	}
	start, _ := r.Peek(min(r.Buffered(), len("HTTP/")))
	if string(start) != "HTTP/"[:len(start)] {
		return headStarted, errNotHTTP
	}
	x.answer, x.overflowed = x.answer[:0], false
	x.response.StreamBody = true
	if err := x.response.Read(r); err != nil {
		return headStarted, err
	}
	body := x.response.BodyStream()
	if body == nil {
		return answered, nil
	}
	defer func() { _ = x.response.CloseBodyStream() }()
	limit := maxWords
	if x.succeeded() {
		limit = x.limit
	}
	for len(x.answer) <= limit {
		x.answer = slices.Grow(x.answer, 512)
		n, err := body.Read(x.answer[len(x.answer):min(cap(x.answer), limit+1)])
		x.answer = x.answer[:len(x.answer)+n]
		if err == io.EOF { // A wrapped EOF is a body cut short.
			return answered, nil
		}
		if err != nil {
			return bodyStarted, err
		}
	}
	x.overflowed = true
	return answered, nil
}
