package membership

import (
	"sync"
	"sync/atomic"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

// Partition is one stretch of delivering a partition: from an assignment, a seek or a pause until the next.
// It hears what is read and, as the dispatcher's Ledger, what is finished. Any goroutine may call its methods.
type Partition struct {
	Name record.TopicPartition
	From start.Position
	// byKafkaKey says that no ordering_key is set. With one, a filtered record that came again under other
	// rules could follow a later record of its lane.
	byKafkaKey bool
	// committed is the version that the broker holds. recommits counts the reasons for a commit that the
	// tracker does not know of. Only the Machine uses these and the next two.
	committed, recommits uint64
	outside              *outside
	forgot               bool

	// mu comes after the dispatcher's lock.
	mu      sync.Mutex
	tracker *offsets.Tracker
	// cursors is the tracker's count, to be read without the lock.
	cursors atomic.Int64
	// entriesSetAt is the tracker's version, plus one, after the last SetEntries, and entriesStoredAt that of the
	// last confirmed commit with the entries of its time.
	entriesSetAt, entriesStoredAt uint64
}

func newPartition(name record.TopicPartition, from start.Position, byKafkaKey bool) *Partition {
	return &Partition{Name: name, From: from, byKafkaKey: byKafkaKey, tracker: offsets.NewTracker(from.State, from.LeaderEpoch)}
}

// Read takes the partition's next records, which share a leader epoch, and the offset below which the log has
// no more. It returns those that no earlier owner finished, in the same array.
func (p *Partition) Read(records []*record.Record, leaderEpoch int32, next int64) []*record.Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	unfinished := records[:0]
	p.tracker.Enter(leaderEpoch)
	for _, r := range records {
		if counts, pending := p.tracker.Add(r.Offset, r.Key, leaderEpoch, r.TimestampMs); pending {
			unfinished = append(unfinished, p.inherit(r, counts))
		}
	}
	p.tracker.Pass(next)
	return unfinished
}

func (p *Partition) inherit(r *record.Record, counts offsets.Failure) *record.Record {
	r.RunsElsewhere = p.tracker.RunsElsewhere(r.Offset)
	if counts.Failures != (record.Failures{}) {
		r.Inherited = new(counts.Failures)
	}
	return r
}

// Finished says that a commit may cover r.
func (p *Partition) Finished(r *record.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byKafkaKey && r.Plan != nil && r.Plan.Skip != "" {
		p.tracker.Filter(r.Offset)
	} else {
		p.tracker.Finish(r.Offset)
	}
}

// Failed gives what r's next owner should inherit.
func (p *Partition) Failed(r *record.Record, failures record.Failures) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.Fail(offsets.Failure{Offset: r.Offset, Failures: failures})
}

// Progress is how far a partition has come.
type Progress struct {
	// Base is the lowest unfinished offset, and Next the one after the last that was read.
	Base, Next int64
	// Done counts the finished offsets above Base.
	Done int64
	// OldestTimestampMs is the timestamp of the record at Base; zero if none is held.
	OldestTimestampMs int64
}

// Progress returns a snapshot.
func (p *Partition) Progress() Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	base, _ := p.tracker.Base()
	return Progress{Base: base, Next: p.tracker.Next(), Done: p.tracker.Done(), OldestTimestampMs: p.tracker.OldestTimestampMs()}
}

// Unfinished is the offsets.Tracker's.
func (p *Partition) Unfinished(key []byte, below int64) (held int, all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tracker.Unfinished(key, below)
}

// position returns what a commit with limit characters of metadata would say now, and the value for committed.
func (p *Partition) position(limit int) (start.Position, uint64) {
	describe := (*offsets.Tracker).State
	if p.outside.pointer.Set() {
		describe = (*offsets.Tracker).StateBeside
	}
	p.mu.Lock()
	_, epoch := p.tracker.Base()
	state, exact, version := describe(p.tracker, limit), p.tracker.Exact(), p.tracker.Version()+1
	p.followTracker()
	p.mu.Unlock()
	return start.Position{State: p.pointOutside(state, exact, version, limit), LeaderEpoch: epoch}, version + p.recommits
}

// exactPosition leaves nothing out, however little of it a commit could hold.
func (p *Partition) exactPosition() start.Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, epoch := p.tracker.Base()
	exact := p.tracker.Exact()
	p.followTracker()
	exact.Outside = p.outside.pointer
	return start.Position{State: exact, LeaderEpoch: epoch}
}

func (p *Partition) truncate(offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.Truncate(offset)
	p.outside = p.outside.again(true)
}

func (p *Partition) finished(offset int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tracker.Finished(offset)
}

func (p *Partition) handovers() []offsets.Handover {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tracker.Handovers()
}

func (p *Partition) handOver(h offsets.Handover) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.HandOver(h)
}

func (p *Partition) takeOver(settled []int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tracker.TakeOver(settled)
}

func (p *Partition) changed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.committed != p.tracker.Version()+1+p.recommits
}
