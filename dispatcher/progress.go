package dispatcher

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// place is where the scheduler keeps a record. A record is in exactly one.
type place uint8

const (
	gone      place = iota // not added yet, or let go with its partition
	waiting                // in its lane's list
	ready                  // in one of the ready queues
	inFlight               // in a call
	backoff                // in the backoff queue
	doubted                // a dead letter, unless the app turns out to be failing
	diverting              // on its way to a topic
	stuck                  // can be neither sent nor dead-lettered
	finished
)

var placeNames = [...]string{"gone", "waiting", "ready", "in flight", "backoff", "doubted", "diverting", "stuck", "finished"}

// underWay reports whether a record that is set aside holds up its partition's drain.
func (p place) underWay() bool { return p == doubted || p == diverting }

// entry is a record, and what the scheduler knows of it.
type entry struct {
	*record.Record
	part *Partition
	// lane is nil for a record that has no order to keep.
	lane       *lane
	prev, next *entry
	// trouble is nil until something goes wrong, which keeps the common record small.
	trouble *trouble
	// seq is the order of arrival.
	seq int64
	// size is what the record adds to a request.
	size  int32
	place place
	// superseded says that keep_latest drops the record at its next turn.
	superseded bool
}

// trouble is what has gone wrong with a record.
type trouble struct {
	// attempts and crashes outlive this owner, through the Ledger.
	attempts, crashes int
	// kinds has a bit for each Kind of failure that the record itself has had under this owner.
	kinds uint16
	// waits is the number of backoffs so far, and sets the length of the next.
	waits int
	// batchCap, unless zero, is the most records in a batch that holds this one.
	batchCap int
	lastID   uint64
	since    time.Duration
	reason   string

	diversion record.Diversion
	// doubtedAt is the last delivery id given out when the record came into doubt.
	doubtedAt uint64
	// stopWrite, once a diversion is under way, abandons it.
	stopWrite func()
}

func (r *entry) troubled() *trouble {
	if r.trouble == nil {
		r.trouble = new(trouble)
	}
	return r.trouble
}

func (r *entry) attempts() int {
	if r.trouble == nil {
		return 0
	}
	return r.trouble.attempts
}

func (r *entry) hasFailed() bool { return r.trouble != nil && r.trouble.kinds != 0 }

func (r *entry) hasFailedWith(k Kind) bool { return r.trouble != nil && r.trouble.kinds&(1<<k) != 0 }
