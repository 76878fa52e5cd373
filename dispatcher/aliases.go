package dispatcher

import (
	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
)

// These names let a transport or a report use this package alone, and not its parts.
type (
	Verdict = verdict.Verdict
	Kind    = verdict.Kind
	Health  = destination.Health
)

// Their values.
const (
	Misrouted   = verdict.Misrouted
	Ack         = verdict.Ack
	Retry       = verdict.Retry
	Timeout     = verdict.Timeout
	Reject      = verdict.Reject
	Oversize    = verdict.Oversize
	Permanent   = verdict.Permanent
	Busy        = verdict.Busy
	Unreachable = verdict.Unreachable
	Broken      = verdict.Broken
	Kinds       = verdict.Kinds
	Healthy     = destination.Healthy
	Failing     = destination.Failing
	Overloaded  = destination.Overloaded
	Down        = destination.Down
)
