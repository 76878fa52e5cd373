package dispatcher

import "time"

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

// progress is the scheduler's own part of a Record.
type progress struct {
	part *Partition
	// lane is nil for a record that has no order to keep.
	lane       *lane
	prev, next *Record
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

	diversion Diversion
	// doubtedAt is the last delivery id given out when the record came into doubt.
	doubtedAt uint64
	// stopWrite, once a diversion is under way, abandons it.
	stopWrite func()
}

func (r *Record) troubled() *trouble {
	if r.trouble == nil {
		r.trouble = new(trouble)
	}
	return r.trouble
}

// Inherit sets what earlier owners counted against a record. Call it before adding the record.
func (r *Record) Inherit(attempts, crashes int) {
	t := r.troubled()
	t.attempts, t.crashes = attempts, crashes
}

func (r *Record) attempts() int {
	if r.trouble == nil {
		return 0
	}
	return r.trouble.attempts
}

func (r *Record) hasFailed() bool { return r.trouble != nil && r.trouble.kinds != 0 }

func (r *Record) hasFailedWith(k Kind) bool { return r.trouble != nil && r.trouble.kinds&(1<<k) != 0 }

// Footprint is the memory that holding r takes, bookkeeping included.
func (r *Record) Footprint() int64 {
	if r.footprint > 0 {
		return int64(r.footprint)
	}
	// The Record, its lane with a map slot, and its entries in a queue and the offset tracker.
	const perRecord, perHeader, perPlan = 344, 48, 144
	n := perRecord + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += perHeader + len(h.Key) + len(h.Value)
	}
	if p := r.Plan; p != nil {
		n += perPlan + ownBytes(p.Key, r.Key) + ownBytes(p.Value, r.Value) + len(p.OrderingKey)
	}
	return int64(n)
}

// ownBytes is the length of decoded, unless it is the original passed through.
func ownBytes(decoded, original []byte) int {
	if len(decoded) > 0 && len(original) > 0 && &decoded[0] == &original[0] {
		return 0
	}
	return len(decoded)
}
