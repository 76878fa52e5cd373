// Package promise checks Pushka's six promises against a history of events. It knows nothing of Kafka,
// so the simulation, the end-to-end tests, the chaos test and the benchmark share it.
//
// Feed a History what happens, in the order in which it happens, and then call Check.
package promise

import (
	"fmt"
	"hash/crc32"
	"sync"
	"time"
)

// Partition names a partition.
type Partition struct {
	Topic string
	Index int32
}

// ID names a record.
type ID struct {
	Topic     string
	Partition int32
	Offset    int64
}

func (id ID) String() string { return fmt.Sprintf("%s/%d/%d", id.Topic, id.Partition, id.Offset) }

// Owner names whoever sends records: a process, or one assignment of one partition.
type Owner int32

// Moment is a place in a history, between two events. The zero value is its start.
type Moment int32

// Commit is what a group has stored for a partition.
type Commit struct {
	// Offset is the lowest offset that is not finished, and Marks the finished offsets above it.
	Offset int64
	Marks  []int64
	// Waiting takes records out of the marks: by the CRC-32C of their key, those from an offset on.
	Waiting map[uint32]int64
	// Partial says that marks were left out for lack of room.
	Partial bool
}

// excepts reports whether a mark at the record's offset may be meant to leave it out.
func (c Commit) excepts(r record) bool {
	from, waiting := c.Waiting[r.fingerprint]
	keyUnknown := r.producedAt == none
	return waiting && from <= r.offset || keyUnknown && len(c.Waiting) > 0
}

// Rules are the settings on which the promises depend. The zero value is the defaults.
type Rules struct {
	// PerKey is concurrency.per_key; zero means 1.
	PerKey  int
	KeyRuns bool
	// ByPartition is `ordering: partition`, and Unordered is `ordering: none`.
	ByPartition, Unordered bool
	// Attempts is retry.attempts: how many failures must count before a dead letter. With zero, no number is enough.
	Attempts int
	// Unguarded is `retry.outage_guard: false`, under which every failure counts.
	Unguarded bool
	// Trickle is how many dead letters in any three minutes may follow an OutageRejected. The promise is MaxTrickle.
	Trickle int
	// Clock times the trickle; nil for time.Now.
	Clock func() time.Time
	// MaxBytes bounds what Held reports; zero for no bound.
	MaxBytes int64
}

type eventKind uint8

const (
	delivered eventKind = iota
	answered
	deadLettered
	undecided
	discarded
	committed
	disconnected
	settled
)

// An event is 16 bytes and holds no pointer, so that millions cost the collector nothing.
type event struct {
	kind    eventKind
	outcome Outcome
	owner   Owner
	// subject indexes records, or commits for a committed event.
	subject int32
	// call numbers a delivered event's call.
	call int32
}

const none = -1

type record struct {
	offset    int64
	partition int32
	lane      int32
	// fingerprint is the CRC-32C of the key.
	fingerprint uint32
	// producedAt is the number of events before the record was produced, or none.
	producedAt int32
	bad, stuck bool
	// foundDead says that a dead letter was written at some time after deadAfter.
	foundDead bool
	deadAfter Moment
	// held says that it has a letter that decides nothing, written after heldAfter. follower says that all such
	// letters only followed their key, and lasting that the app never takes it.
	held, follower, lasting bool
	heldAfter               Moment
}

type partition struct {
	Partition
	records map[int64]int32
	lanes   map[string]int32
	full    bool
}

type commit struct {
	Commit
	partition int32
}

// History is the events of one consumer group. It is safe for concurrent use.
type History struct {
	rules Rules

	mu         sync.Mutex
	events     []event
	absences   map[Owner][]absence
	records    []record
	partitions []*partition
	byName     map[Partition]int32
	commits    []commit
	lanes      int32
	calls      int32
	peakBytes  int64
	// rejectedAt has the time of each record's latest OutageRejected.
	rejectedAt map[int32]time.Time
}

// New returns an empty history.
func New(rules Rules) *History {
	rules.PerKey = max(rules.PerKey, 1)
	rules.KeyRuns = rules.KeyRuns || rules.ByPartition
	if rules.Clock == nil {
		rules.Clock = time.Now
	}
	return &History{rules: rules, byName: map[Partition]int32{}, absences: map[Owner][]absence{}, rejectedAt: map[int32]time.Time{}}
}

// SetRetry replaces Rules.Attempts and Rules.Unguarded, for a test that learns them when it starts a sidecar.
func (h *History) SetRetry(attempts int, unguarded bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rules.Attempts, h.rules.Unguarded = attempts, unguarded
}

// Now returns the moment after the events so far.
func (h *History) Now() Moment {
	h.mu.Lock()
	defer h.mu.Unlock()
	return Moment(len(h.events))
}

// Produced notes a record that the group has to finish; a nil key is a null. It may come after the
// record's other events, as a producer's confirmation can.
func (h *History) Produced(id ID, key []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := h.record(id)
	r := &h.records[i]
	r.producedAt, r.fingerprint = int32(len(h.events)), crc32.Checksum(key, crc32.MakeTable(crc32.Castagnoli))
	if h.rules.ByPartition {
		key = []byte{}
	}
	if key == nil || h.rules.Unordered {
		return
	}
	lanes := h.partitions[r.partition].lanes
	lane, ok := lanes[string(key)]
	if !ok {
		lane = h.lanes
		lanes[string(key)] = lane
		h.lanes++
	}
	r.lane = lane
}

// Delivered notes that the app got these records in one call.
func (h *History) Delivered(owner Owner, ids ...ID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls++
	for _, id := range ids {
		h.events = append(h.events, event{kind: delivered, owner: owner, subject: h.record(id), call: h.calls})
	}
}

// Answered notes the end of a delivery. Whatever follows a failure in its run is Refused, even if the app acked it.
func (h *History) Answered(owner Owner, id ID, outcome Outcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := h.record(id)
	h.events = append(h.events, event{kind: answered, owner: owner, outcome: outcome, subject: i})
	if outcome == OutageRejected {
		h.rejectedAt[i] = h.rules.Clock()
	}
}

// DeadLettered notes that the broker has just stored the record's dead letter.
func (h *History) DeadLettered(owner Owner, id ID) {
	h.addFor(id, event{kind: deadLettered, owner: owner})
}

// FoundDeadLetter notes a dead letter that was read from its topic afterwards, and the last moment at which the
// broker was seen to lack it. Until then the record is not finished. Of several letters, the first counts.
func (h *History) FoundDeadLetter(id ID, after Moment) {
	h.mark(id, func(r *record) {
		if !r.foundDead || after < r.deadAfter {
			r.foundDead, r.deadAfter = true, after
		}
	})
}

// Undecided is DeadLettered for a letter on which nobody has decided. A commit may cover its record, but its key
// must wait, and it must be delivered in the end. follower says that it was written only because its key is held.
func (h *History) Undecided(owner Owner, id ID, follower bool) {
	h.addFor(id, event{kind: undecided, owner: owner})
	h.FoundUndecided(id, follower, h.Now())
}

// FoundUndecided is FoundDeadLetter for such a letter.
func (h *History) FoundUndecided(id ID, follower bool, after Moment) {
	h.mark(id, func(r *record) {
		if r.follower = follower && (r.follower || !r.held); !r.held || after < r.heldAfter {
			r.held, r.heldAfter = true, after
		}
	})
}

// Lasting notes a record that the app never takes, so that it and its lane may still be held when the history is Settled.
func (h *History) Lasting(id ID) { h.mark(id, func(r *record) { r.lasting = true }) }

// Discarded notes that a record was finished without the app: skipped, superseded or forwarded.
func (h *History) Discarded(owner Owner, id ID) { h.addFor(id, event{kind: discarded, owner: owner}) }

// Bad notes a record whose dead letter needs no failure: one that is too large or crashes the app, or that
// a rule or an operator gives up.
func (h *History) Bad(id ID) { h.mark(id, func(r *record) { r.bad = true }) }

// Stuck notes a record that may still be unfinished when the history is Settled, with its lane behind it.
func (h *History) Stuck(id ID) { h.mark(id, func(r *record) { r.stuck = true }) }

// Full notes that stuck lanes fill a partition's share of the buffer, and so may hold up all of it.
func (h *History) Full(p Partition) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.partitions[h.partition(p)].full = true
}

// Committed notes that the broker holds c, and keeps its lists. Commits may be sampled, and noted late.
func (h *History) Committed(p Partition, c Commit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, event{kind: committed, subject: int32(len(h.commits))})
	h.commits = append(h.commits, commit{c, h.partition(p)})
}

// Disconnected notes that owner's connections to the app broke. Its calls in flight are over, and the
// answers so far may not have reached it.
func (h *History) Disconnected(owner Owner) { h.add(event{kind: disconnected, owner: owner}) }

// Settled notes that the faults are healed and the sidecars have had their time: what was produced so far
// must now be finished, unless it is Stuck.
func (h *History) Settled() { h.add(event{kind: settled}) }

// Held notes how much memory a sidecar uses.
func (h *History) Held(bytes int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.peakBytes = max(h.peakBytes, bytes)
}

func (h *History) add(e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, e)
}

func (h *History) addFor(id ID, e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e.subject = h.record(id)
	h.events = append(h.events, e)
}

func (h *History) mark(id ID, change func(*record)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := h.record(id)
	change(&h.records[i])
}

func (h *History) partition(name Partition) int32 {
	i, ok := h.byName[name]
	if !ok {
		i = int32(len(h.partitions))
		h.byName[name] = i
		h.partitions = append(h.partitions, &partition{Partition: name, records: map[int64]int32{}, lanes: map[string]int32{}})
	}
	return i
}

func (h *History) record(id ID) int32 {
	p := h.partition(Partition{id.Topic, id.Partition})
	i, ok := h.partitions[p].records[id.Offset]
	if !ok {
		i = int32(len(h.records))
		h.partitions[p].records[id.Offset] = i
		h.records = append(h.records, record{offset: id.Offset, partition: p, lane: none, producedAt: none})
	}
	return i
}

func (h *History) id(i int32) ID {
	p := h.partitions[h.records[i].partition]
	return ID{p.Topic, p.Index, h.records[i].offset}
}
