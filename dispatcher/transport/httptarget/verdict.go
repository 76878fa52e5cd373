package httptarget

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	"github.com/pushka-sidecar/pushka/internal/record/httpwire"
)

// maxRetryAfter keeps an absurd wait from overflowing a Duration.
const maxRetryAfter = 365 * 24 * time.Hour

const queueFull = "the app did not take the connection, as when its listen queue is full; raise its backlog, or lower concurrency.max"

// call makes the request in x, and returns Ack for any 2xx but a web page.
func (c *client) call(ctx context.Context, x *exchange) dispatcher.Verdict {
	if verdict, ok := c.roundTrip(ctx, x); !ok {
		return verdict
	}
	switch {
	case !x.succeeded():
		return c.refusal(x)
	case link.IsPage(x.answer):
		return c.link.Misrouted(c.words(x), c.pageFix())
	}
	return dispatcher.Verdict{Kind: dispatcher.Ack}
}

// roundTrip reports whether x got an answer, and returns the verdict if not.
func (c *client) roundTrip(ctx context.Context, x *exchange) (dispatcher.Verdict, bool) {
	x.head.end(len(x.body))
	// The app may have closed a reused connection as idle just as we wrote to it, or crashed on the call.
	// Only a fresh connection can tell.
	var suspect error
	if reused := c.pool.take(); reused != nil {
		got, err := x.over(ctx, reused, c.pool)
		if got > unanswered || ctx.Err() != nil {
			return c.outcome(ctx, x, got, err)
		}
		c.pool.flush()
		if got == unanswered {
			suspect = err
		}
	}
	got := unwritten
	fresh, err := c.pool.dial(ctx)
	if err == nil {
		got, err = x.over(ctx, fresh, c.pool)
	}
	if got < unanswered && suspect != nil {
		got, err = unanswered, suspect
	}
	return c.outcome(ctx, x, got, err)
}

func (c *client) outcome(ctx context.Context, x *exchange, got progress, err error) (dispatcher.Verdict, bool) {
	// A failure stands without the rest of its words, but a 2xx that was cut short acks nothing.
	if got == answered || got == bodyStarted && !x.succeeded() {
		return dispatcher.Verdict{}, true
	}
	var netErr *net.OpError
	fromSocket := errors.As(err, &netErr)
	switch {
	case got <= unanswered && fromSocket && netErr.Op == "remote error":
		// In TLS 1.3 this alert is the first that a client hears of a refused certificate.
		return c.link.Verdict(dispatcher.Unreachable, link.HandshakeError(err).Error()), false
	case got == unwritten:
		return c.link.Verdict(dispatcher.Unreachable, err.Error()), false
	case got == unadmitted:
		return c.link.Verdict(dispatcher.Busy, queueFull), false
	case ctx.Err() != nil:
		return link.Timeout, false
	case errors.Is(err, errNotHTTP):
		return c.link.Misrouted(err.Error(), "check the scheme of "+c.link.Name+": the port may serve gRPC or TLS"), false
	case got == headStarted && !fromSocket && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		// The parser's error is not quoted, for it quotes the headers.
		return c.link.Misrouted("the answer's headers cannot be read", "keep them valid and under 16 KiB"), false
	}
	return c.link.Verdict(dispatcher.Broken, "the connection broke: "+err.Error()), false
}

// refusal returns the verdict on an answer that is not a 2xx.
func (c *client) refusal(x *exchange) dispatcher.Verdict {
	status, words := x.response.StatusCode(), c.words(x)
	if bytes.EqualFold(x.response.Header.Peek(httpwire.Permanent), []byte("true")) {
		return c.link.Verdict(dispatcher.Permanent, words)
	}
	switch status {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return c.link.Verdict(dispatcher.Reject, words)
	case http.StatusRequestEntityTooLarge:
		return c.link.Oversize(words, len(x.body), "the app's limit on request bodies")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return c.link.Failure(words, false, true, retryAfter(string(x.response.Header.Peek("Retry-After"))))
	}
	if status/100 == 5 || status == http.StatusRequestTimeout || status == http.StatusConflict {
		return c.link.Verdict(dispatcher.Retry, words)
	}
	return c.link.Misrouted(words, c.likelyFix(status, x.body == nil))
}

func (c *client) likelyFix(status int, tombstone bool) string {
	switch {
	case status/100 == 3:
		return "redirects are never followed: change " + c.link.Name + " to the handler's own URL (mind a trailing slash)"
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return link.CredentialsFix
	case status == http.StatusRequestHeaderFieldsTooLarge:
		return "let the app take 8 KiB of request headers, and more if target.token and target.headers are that large"
	case status == http.StatusUnsupportedMediaType && tombstone:
		return "the record is a tombstone, which has no body: look for " + httpwire.Tombstone + " in the app, or set tombstones: skip"
	case status == http.StatusUnsupportedMediaType:
		return "set target.content_type to a type that the app accepts"
	}
	return "check that the app takes a POST at " + c.link.Name
}

// words returns the answer's status and body.
func (c *client) words(x *exchange) string {
	status := x.response.StatusCode()
	words := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
	if body := c.link.Readable(string(bytes.TrimSpace(x.answer))); body != "" {
		words += ": " + body
	}
	return words
}

// retryAfter reads a number of seconds or a date. Anything else is no wait.
func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseFloat(value, 64); err == nil {
		return duration(seconds, time.Second)
	}
	if date, err := http.ParseTime(value); err == nil {
		return duration(time.Until(date).Seconds(), time.Second)
	}
	return 0
}

func duration(count float64, unit time.Duration) time.Duration {
	if count > 0 { // Which NaN is not.
		return time.Duration(min(count*float64(unit), float64(maxRetryAfter)))
	}
	return 0
}
