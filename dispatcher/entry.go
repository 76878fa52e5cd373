package dispatcher

import (
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/blame"
	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/dispatcher/lanes"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Ledger hears what becomes of a partition's records. It is called in the middle of a scheduler's
// step, so it must neither block nor call back.
type Ledger interface {
	// Finished says that a commit may cover r.
	Finished(r *record.Record)
	// Failed gives what r's next owner should inherit.
	Failed(r *record.Record, failures record.Failures)
}

// Partition is one assignment of a partition.
type Partition struct {
	ledger Ledger
	lanes  lanes.Partition[*entry]
	// latest has each key's newest record, under keep_latest.
	latest map[string]*entry
	// keySkips has the keys whose records an operator has skipped.
	keySkips []*KeySkip
	// elsewhere has the records that wait for Settle, by offset.
	elsewhere map[int64]*entry
	// holding is nil unless its dead letters may hold their keys.
	holding *holding
	// active counts the records that are in flight or diverting.
	active int
	closed bool
}

// Idle reports whether none of the partition's records is with the app or on its way to a topic.
func (p *Partition) Idle() bool { return p.active == 0 }

// state is where a record is once its turn has come.
type state uint8

const (
	queued    state = iota // with the app's destination, or still in its lane
	inFlight               // in a call
	diverting              // on its way to a topic
	slowed                 // undecodable, and waiting to become a dead letter
	stuck                  // can be neither sent nor dead-lettered
	elsewhere              // an earlier owner may still have it with its app
	parked                 // waits for its key's hold, or for one to be had
	finished
)

// entry is a record, and what the scheduler knows of it.
type entry struct {
	*record.Record
	part  *Partition
	place lanes.Place[*entry]
	// trouble is nil until something goes wrong, which keeps the common record small.
	trouble *trouble
	// seq is the order of arrival.
	seq int64
	// size is what the record adds to a request.
	size  int32
	state state
	// superseded says that keep_latest drops the record at its next turn.
	superseded bool
}

// trouble is what has gone wrong with a record.
type trouble struct {
	history blame.History
	// retry is how it is queued, once retry.Tries is above zero.
	retry destination.Retry
	// batchCap, unless zero, is the most records in a batch that holds this one.
	batchCap int
	// since is when the trouble began, and reason is its latest.
	since  time.Duration
	reason string

	// skip is nil unless an operator has skipped the record with its key.
	skip *KeySkip

	diversion record.Diversion
	// write is nil unless the diversion has begun.
	write *Write

	// hold is the one that decides on a source record, and letter is set if the record comes from a hold.
	hold   *holds.Hold
	letter *holds.Letter
	// awaits is the hold that a barrier waits for.
	awaits *holds.Hold
	// unheld says that it would be a dead letter, if a hold could be had.
	unheld bool
}

func (r *entry) troubled() *trouble {
	if r.trouble == nil {
		r.trouble = new(trouble)
	}
	return r.trouble
}

// letter returns nil for a record that comes from the source.
func (r *entry) letter() *holds.Letter {
	if r.trouble == nil {
		return nil
	}
	return r.trouble.letter
}

func (r *entry) attempts() int {
	if r.trouble == nil {
		return 0
	}
	return r.trouble.history.Stored().Attempts
}

func (r *entry) hasFailed() bool { return r.trouble != nil && r.trouble.retry.Tries > 0 }

// latestSeq is the seq of the last record in r's lane.
func latestSeq(r *entry) int64 {
	if last, ok := r.place.Last(); ok {
		return last.seq
	}
	return r.seq
}
