// Package verdict owns the meaning of the app's answers, in terms that every transport shares.
package verdict

import "time"

// Kind is what an answer, or the lack of one, means.
type Kind uint8

// The zero Kind is Misrouted, so that a verdict nobody filled in can never pass for an ack.
const (
	// Misrouted: the answer suggests that the call never reached a working handler.
	Misrouted Kind = iota
	// Ack: the app processed the record.
	Ack
	// Retry: the app failed, and another attempt may succeed.
	Retry
	// Timeout is a Retry for which the app did not answer in time.
	Timeout
	// Reject: a status code blamed the record. A broken app can give the same code for every record.
	Reject
	// Oversize is a Reject because the request was larger than the app accepts.
	Oversize
	// Permanent: the app said in so many words that the record can never succeed.
	Permanent
	// Busy: the app asked for time.
	Busy
	// Unreachable: there was no connection, so the app never saw the call.
	Unreachable
	// Broken: the connection ended while the app had the call.
	Broken

	// Kinds is the number of kinds.
	Kinds = int(iota)
)

var kindNames = [Kinds]string{
	"misrouted", "ack", "retry", "timeout", "reject", "oversize", "permanent", "busy", "unreachable", "broken",
}

func (k Kind) String() string { return kindNames[k] }

// Verdict is the meaning of one answer.
type Verdict struct {
	Kind Kind
	// Reason is the status and the app's words, for logs and dead letters. For Misrouted it ends
	// with the likely fix.
	Reason string
	// RetryAfter is how long a Busy app asked to be left alone; zero if it did not say.
	RetryAfter time.Duration
}
