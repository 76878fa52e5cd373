package grpctarget

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

// gRPC gives one code to several causes that call for different verdicts, and tells them apart only in
// words. The conformance suite and the examples' check pin these.
var (
	// What grpc-go says of a call that it could not place, or that the server turned away unread.
	neverReadWords = []string{"Error while dialing", "handshake failed", "server preface", "is draining"}
	// What it says when a connection ends under a call.
	connectionEndedWords = []string{"error reading from server", "closing transport due to", "connection error: desc", "transport is closing"}
	// What it says of an answer that is not one gRPC message.
	notGRPCWords = []string{"unexpected HTTP status code", "malformed header", "cardinality violation", "Decompressor is not installed"}
	// What servers say of a request over their limit: Go, C-core and grpc-js; Java; .NET.
	tooLargeWords = []string{"eceived message larger than max", "message exceeds maximum size", "exceeds the maximum configured message size"}

	gracefulWords       = "received prior goaway: code: NO_ERROR"
	answerTooLargeWords = fmt.Sprintf(" vs. %d)", maxAnswer)
)

// deadlineSlack covers a server that rounds the deadline down, and so gives up just before we do.
const deadlineSlack = 10 * time.Millisecond

func mentions(st *status.Status, phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(st.Message(), phrase) })
}

func describe(st *status.Status) string {
	return strings.TrimSuffix(code.Code(st.Code()).String()+": "+st.Message(), ": ") //nolint:gosec // Only printed.
}

// timedOut tells the end of our own time from a DEADLINE_EXCEEDED that the app got from elsewhere.
func timedOut(ctx context.Context, err error) bool {
	deadline, ok := ctx.Deadline()
	return endedByContext(err) && (ctx.Err() != nil || ok && time.Until(deadline) < deadlineSlack)
}

func endedByContext(err error) bool {
	return status.Code(err) == codes.DeadlineExceeded || status.Code(err) == codes.Canceled
}

// unsent returns the verdict on a call that could not be started.
func (c *client) unsent(err error) dispatcher.Verdict {
	st := status.Convert(err)
	switch {
	case st.Code() == codes.Internal:
		return c.link.Misrouted(describe(st), "check that target.headers are valid gRPC metadata")
	case endedByContext(err) && c.conn.GetState() == connectivity.Ready:
		return c.link.Verdict(dispatcher.Busy, "the app is at its limit of concurrent streams")
	}
	fix := ""
	if mentions(st, []string{"handshake failed", "server preface", "tls: "}) {
		fix = "check that this port serves gRPC, and that the URL's scheme and target.tls match the app's TLS"
	}
	return dispatcher.Verdict{Kind: dispatcher.Unreachable, Reason: c.link.Reason(st.Message(), fix)}
}

// failed returns the verdict on a call with a request of size bytes that was started and ended in err.
func (c *client) failed(trailer metadata.MD, err error, size int) dispatcher.Verdict {
	if errors.Is(err, io.EOF) {
		// gRPC sends a refused call once more, and gives no status if that is refused while it writes. An app that
		// ends a call without an answer causes a cardinality violation instead.
		return c.refused()
	}
	st := status.Convert(err)
	// Trailers prove that the status is the app's own, whatever it quotes from its own dependencies.
	if len(trailer) == 0 {
		if verdict, ok := c.localFailure(st); ok {
			return verdict
		}
	}
	words := describe(st)
	switch st.Code() {
	case codes.InvalidArgument:
		return c.link.Verdict(dispatcher.Reject, words)
	case codes.ResourceExhausted:
		if mentions(st, tooLargeWords) {
			return c.link.Oversize(words, size, "the app's maximum gRPC receive message size")
		}
		return c.link.Verdict(dispatcher.Busy, words)
	case codes.Unavailable:
		return c.link.Verdict(dispatcher.Busy, words)
	case codes.Unimplemented:
		return c.link.Misrouted(words, fmt.Sprintf(
			"check that the app at %s serves the method of pushka.v1.HandlerService for target.mode: %s", c.link.Name, c.sub.Target.Mode))
	case codes.Unauthenticated, codes.PermissionDenied:
		return c.link.Misrouted(words, link.CredentialsFix)
	default:
		return c.link.Verdict(dispatcher.Retry, words)
	}
}

// localFailure returns the verdict on a status that our side of the connection made up.
func (c *client) localFailure(st *status.Status) (dispatcher.Verdict, bool) {
	switch {
	case strings.HasSuffix(st.Message(), answerTooLargeWords):
		return c.link.Misrouted(describe(st), "keep an answer under 16 MiB"), true
	case st.Code() != codes.Unavailable && mentions(st, notGRPCWords):
		return c.link.Misrouted(describe(st), "check that "+c.link.Name+" serves pushka.v1.HandlerService"), true
	case st.Code() != codes.Unavailable || mentions(st, notGRPCWords): // Such as a proxy's 503.
		return dispatcher.Verdict{}, false
	case strings.Contains(st.Message(), gracefulWords):
		return c.link.Verdict(dispatcher.Busy, "the app shut down before it answered"), true
	case strings.Contains(st.Message(), "REFUSED_STREAM"):
		return c.refused(), true
	case mentions(st, neverReadWords):
		return c.unsent(st.Err()), true
	case mentions(st, connectionEndedWords):
		return c.link.Verdict(dispatcher.Broken, "the connection broke: "+st.Message()), true
	}
	// After its headers, an app's own status need not come with any trailer that we can see.
	return dispatcher.Verdict{}, false
}

func (c *client) refused() dispatcher.Verdict {
	return c.link.Verdict(dispatcher.Busy, "the app turned the call away unread, as at its limit of concurrent streams")
}

func (c *client) garbled(err error) dispatcher.Verdict {
	return c.link.Misrouted("the answer cannot be read: "+err.Error(), "build the app from this version's handler.proto")
}

func (c *client) failure(f *pushkav1.Failure) dispatcher.Verdict {
	return c.link.Failure(f.GetReason(), f.GetPermanent(), f.GetRetryAfter() != nil, f.GetRetryAfter().AsDuration())
}

func (c *client) failures(list []*pushkav1.Failure) []dispatcher.Failure {
	var out []dispatcher.Failure
	for _, f := range list {
		out = append(out, dispatcher.Failure{ID: f.GetDeliveryId(), Verdict: c.failure(f)})
	}
	return out
}
