package dispatcher

import (
	"context"

	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Transport carries calls to the app. It is safe for concurrent use, and never retries a call that
// the app may have answered.
type Transport interface {
	// Send makes one call and blocks until it is answered or ctx ends; ctx carries the timeout, and need
	// not end once Send has returned.
	//
	// A transport whose answers come one by one, whatever call they belong to, gives them to answers
	// and blocks until its connection breaks or ctx ends, which it does once every record of the call
	// is answered. Such a transport clears req.Deliveries once they are written, so that a record that
	// hangs does not keep its neighbours' bytes alive.
	Send(ctx context.Context, req *Request, answers Answers) Reply
	// Size is an upper bound on the bytes that r adds to a request, the request's own framing included.
	Size(r *record.Record) int
	// Check returns nil if the app is up, and otherwise an error that names the target and the cause.
	Check(ctx context.Context) error
	// Notify tells the app about a rebalance.
	Notify(ctx context.Context, change Rebalance) error
	// Close ends the transport's connections and goroutines.
	Close() error
}

// Request is the content of one call.
type Request struct {
	// Deliveries has consecutive ids, and exactly one element in single mode.
	Deliveries []Delivery
}

// Delivery is one sending of a record.
type Delivery struct {
	*record.Record
	ID uint64
	// Attempt is one more than the failures counted against the record.
	Attempt uint32
	// Trace is the trace context for the app to continue; nil unless tracing is on.
	Trace *Trace
}

// Trace is a W3C trace context.
type Trace struct{ Parent, State string }

// Reply is the outcome of a call.
type Reply struct {
	// Acked and Failed are what the app said about single deliveries. Ids that are not the call's own
	// are ignored, and an id that is in both counts as failed.
	Acked  []uint64
	Failed []Failure
	// Rest is the verdict on the call as a whole: it stands for every delivery that is not named above.
	Rest verdict.Verdict
}

// Failure is the app's verdict on one delivery that it named.
type Failure struct {
	ID uint64
	verdict.Verdict
}

// Answers takes answers that arrive outside a call's reply. It does not keep the slices.
type Answers interface {
	Answer(acked []uint64, failed []Failure)
}

// Rebalance lists the partitions that a member gained or gave up.
type Rebalance struct {
	Assigned, Revoked, Lost []record.TopicPartition
}
