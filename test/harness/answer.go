package harness

import (
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/promise"
)

// Mode is a protocol and a way of calling over it.
type Mode struct{ Scheme, Name string }

// The modes.
var (
	GRPCSingle = Mode{"grpc", "single"}
	GRPCBatch  = Mode{"grpc", "batch"}
	GRPCStream = Mode{"grpc", "stream"}
	HTTPSingle = Mode{"http", "single"}
	HTTPBatch  = Mode{"http", "batch"}

	Modes   = []Mode{GRPCSingle, GRPCBatch, GRPCStream, HTTPSingle, HTTPBatch}
	Singles = []Mode{GRPCSingle, HTTPSingle}
	Batches = []Mode{GRPCBatch, HTTPBatch}
)

func (m Mode) String() string { return m.Scheme + "-" + m.Name }

// Record is one delivery, as the app got it.
type Record struct {
	promise.ID
	Subscription string
	Key, Value   []byte
	Headers      []kgo.RecordHeader
	TimestampMs  int64
	Attempt      int
	Redriven     bool
	// Metadata is the call's HTTP headers or gRPC metadata.
	Metadata http.Header
	// Owner is the sidecar that sent the record, and CallSize the number of records that came with it, itself included.
	Owner    promise.Owner
	CallSize int
	At       time.Time

	deliveryID uint64
	ended      <-chan struct{}
}

// Sleep takes time over a record, unless the call ends first.
func (r *Record) Sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ended:
	}
}

// Wait holds a record until released is closed or the call ends.
func (r *Record) Wait(released <-chan struct{}) {
	select {
	case <-released:
	case <-r.ended:
	}
}

// Handler is the app's logic. It may block. A batch's records come to it in turn, and all others at once.
type Handler func(*Record) Answer

// Answer is what the app does with a record, in whatever way its mode has to say so.
type Answer struct {
	kind       answerKind
	reason     string
	retryAfter time.Duration
	status     int
	outage     bool
}

type answerKind int

// The kinds from failCall on end the whole call.
const (
	ack answerKind = iota
	retry
	reject
	busy
	failCall
	hang
	crash
	disconnect
)

var (
	// Ack accepts the record.
	Ack = Answer{kind: ack}
	// Hang never answers.
	Hang = Answer{kind: hang}
	// Crash breaks all of the app's connections, as if it had died and were restarted.
	Crash = Answer{kind: crash}
	// Disconnect breaks the call's connection, as if one worker of many had died. gRPC has only one, so there it is Crash.
	Disconnect = Answer{kind: disconnect}
)

// Retry fails the record.
func Retry(reason string) Answer { return Answer{kind: retry, reason: reason} }

// Reject fails the record as permanent.
func Reject(reason string) Answer { return Answer{kind: reject, reason: reason} }

// Busy asks for time. HTTP's Retry-After has only whole seconds.
func Busy(retryAfter time.Duration) Answer {
	return Answer{kind: busy, reason: "busy", retryAfter: retryAfter}
}

// Status fails the whole call, or the stream, with an HTTP status or the gRPC code that means the same.
// A redirect leads to a page that answers 200. The fault is the app's, unless the answer goes through Fault.
func Status(code int) Answer {
	return Answer{kind: failCall, reason: http.StatusText(code), status: code, outage: true}
}

// Outage tells the checkers that the app is at fault for an answer: the record may be good.
func Outage(a Answer) Answer {
	a.outage = true
	return a
}

// Fault tells the checkers that the record is at fault for an answer, as it is by default for Retry and Hang.
func Fault(a Answer) Answer {
	a.outage = false
	return a
}

func (a Answer) endsCall() bool { return a.kind >= failCall }

// outcome is what an answer says of a record that it names, or that was alone in its call.
func (a Answer) outcome() promise.Outcome {
	rejects := slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, a.status)
	switch {
	case a.kind == ack:
		return promise.Acked
	case a.kind == reject:
		return promise.Permanent
	case a.kind == busy || a.status == http.StatusServiceUnavailable || a.status == http.StatusTooManyRequests:
		return promise.Refused
	case rejects && a.outage:
		return promise.OutageRejected
	case rejects:
		return promise.Rejected
	case a.outage:
		return promise.Outage
	default:
		return promise.Failed
	}
}
