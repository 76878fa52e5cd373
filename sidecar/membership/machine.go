// Package membership decides what a member does with its partitions: when each starts and stops, what is
// committed and when, and how an operator's request is followed.
//
// Machine is a state machine. It takes events and the time, does no I/O, starts no goroutine, and acts
// through a Host. Each partition goes its own way through these states, so none waits for another:
//
//	assigned → running → draining → drained ─┬→ running again, after an operator's request or a truncation
//	                                         ├→ committed, and released to the next owner
//	                                         └→ released without a commit, because it was lost
package membership

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
)

// Host does what a Machine decides. Its methods are called in the middle of an event, so they must neither
// block nor call the Machine.
type Host interface {
	// Start delivers a partition's records from p.From on, unless that is paused.
	Start(p *Partition)
	// Stop starts no more calls on these partitions. Those under way still count.
	Stop(parts []*Partition)
	// Idle reports whether a stopped partition has nothing under way.
	Idle(p *Partition) bool
	// Running returns the offsets that a stopped partition has under way, ascending.
	Running(p *Partition) []int64
	// End gives up whatever is under way on these partitions.
	End(parts []*Partition)
	// Released says that these partitions are no longer ours to commit.
	Released(parts []*Partition)
	// Commit stores commits for the group, and is answered by Committed with the same id.
	Commit(id int, commits map[record.TopicPartition]kafkaclient.Commit)
	// ReadRequests reads the operators' requests, and is answered by Requested.
	ReadRequests(names []record.TopicPartition)
	// WriteStates writes to the state topic, and is answered by StatesWritten.
	WriteStates(updates map[record.TopicPartition]statetopic.Update)
	// DiscardSeries removes series from the state topic, or tries to.
	DiscardSeries(dead map[record.TopicPartition][]uint64)
	// WriteReports stores reports on long calls, and is answered by ReportsWritten.
	WriteReports(reports map[Slot]string)
	// ReadReports reads other members' reports, and is answered by ReportsRead.
	ReadReports(slots []Slot)
	// Settle takes records that no longer run elsewhere, each with whether it is finished. It returns the
	// offsets of those that the dispatcher has, ascending.
	Settle(p *Partition, ended map[int64]bool) []int64
}

// Settings are a subscription's.
type Settings struct {
	DrainTimeout time.Duration
	// ByKafkaKey says that no ordering_key is set.
	ByKafkaKey bool
	// WaitForCalls keeps a partition until its calls have ended, however long they take.
	WaitForCalls bool
}

// Machine is one subscription's side of its group. It outlasts the Kafka consumers that drive it. It is not
// safe for concurrent use.
type Machine struct {
	host     Host
	settings Settings
	log      *slog.Logger

	owned map[record.TopicPartition]*assignment
	// draining is those of owned that are not running.
	draining []*assignment
	// missing is the assigned partitions that do not exist.
	missing map[record.TopicPartition]bool
	// uncommitted has the partitions that were released before their last commit.
	uncommitted map[record.TopicPartition]memory

	commits  committer
	states   stateWriter
	requests requestReader
	reports  reportWriter
	awaited  reportReader
}

// assignment is one stretch of owning a partition.
type assignment struct {
	// part is replaced whenever the partition starts again.
	part *Partition
	goal goal
	// drained says that nothing is under way. deadline is for the drain, and then for the last commit.
	drained  bool
	deadline time.Time
	// offerAt is when the partition may next try to move without waiting for its calls.
	offerAt time.Time
	// ours has the commits that the group may hold if nobody else has made one: the last that Kafka
	// confirmed, and those sent since.
	ours commitSet
	// writeBy is how long the last commit waits for the state topic. unused is the series there that the next
	// commit leaves dead.
	writeBy time.Time
	unused  []uint64
}

// goal is why a partition is drained. A higher one replaces a lower.
type goal int

const (
	keepRunning goal = iota
	startAgain
	handOver
	drop
)

// memory is what we knew of a partition that we could not commit.
type memory struct {
	position start.Position
	ours     commitSet
}

// New returns a Machine that owns nothing.
func New(host Host, settings Settings, log *slog.Logger) *Machine {
	return &Machine{
		host: host, settings: settings, log: log, commits: committer{limit: offsets.DefaultLimit},
		owned: map[record.TopicPartition]*assignment{}, missing: map[record.TopicPartition]bool{},
		uncommitted: map[record.TopicPartition]memory{},
	}
}

// Assigned starts partitions that the group has given us. One that has no start does not exist.
func (m *Machine) Assigned(now time.Time, names []record.TopicPartition, starts start.Starts) {
	var started, paused []*Partition
	for _, name := range names {
		s, exists := starts[name]
		if !exists {
			m.missing[name] = true
			continue
		}
		a, outside := &assignment{ours: commitSet{}}, outsideOf(s.Position().State)
		if known, ok := m.uncommitted[name]; ok && s.Reason == start.Committed && known.position.Topic == s.Stored.Topic && known.ours.has(s.Commit) {
			s.Stored, a.ours, outside = known.position, known.ours, outside.resumed(known.position.Outside)
			m.log.Info("nobody else has committed the partition; going on from where we were", "partition", name.String())
		}
		delete(m.uncommitted, name)
		if s.HasCommit() {
			a.ours.add(s.Commit)
		}
		m.owned[name] = a
		m.start(a, name, s.Position(), outside)
		if started = append(started, a.part); a.part.From.Paused {
			paused = append(paused, a.part)
		}
	}
	if len(started) > 0 {
		m.log.Info("partitions assigned", "partitions", labels(started), "owned", len(m.owned))
	}
	if len(paused) > 0 {
		m.log.Warn("partitions are paused; pushka resume starts them", "partitions", labels(paused))
	}
	m.Tick(now)
}

func (m *Machine) start(a *assignment, name record.TopicPartition, from start.Position, stored *outside) {
	a.part, a.goal, a.drained = newPartition(name, from, m.settings.ByKafkaKey), keepRunning, false
	a.part.outside = stored
	m.draining = slices.DeleteFunc(m.draining, func(other *assignment) bool { return other == a })
	m.host.Start(a.part)
}

// Revoked drains and commits partitions that we are to give up. The caller must keep them from the next
// owner for as long as Owns says so.
func (m *Machine) Revoked(now time.Time, names []record.TopicPartition) {
	m.giveUp(now, names, handOver)
}

// Lost gives up partitions that another member may own already, so that no commit can be made.
func (m *Machine) Lost(now time.Time, names []record.TopicPartition) { m.giveUp(now, names, drop) }

func (m *Machine) giveUp(now time.Time, names []record.TopicPartition, why goal) {
	var held []*assignment
	for _, name := range names {
		delete(m.missing, name)
		if a := m.owned[name]; a != nil {
			held = append(held, a)
		}
	}
	if len(held) > 0 {
		m.log.Info("giving up partitions", "partitions", labels(partsOf(held)))
	}
	m.drain(now, held, why)
	m.Tick(now)
}

// Left says that the consumer has gone, having given up every partition. The next need not wait for its commit.
func (m *Machine) Left() {
	m.commits.sent, m.reports.alone = nil, false
	clear(m.missing)
}

// Owns reports whether any of these partitions has yet to be released.
func (m *Machine) Owns(names ...record.TopicPartition) bool {
	return slices.ContainsFunc(names, func(name record.TopicPartition) bool { return m.owned[name] != nil })
}

// Owned returns the partitions that have not been released, sorted.
func (m *Machine) Owned() []record.TopicPartition {
	return slices.SortedFunc(maps.Keys(m.owned), func(a, b record.TopicPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
}

// Tick does what has become due. Call it at WakeAt.
func (m *Machine) Tick(now time.Time) {
	m.endDrains(now)
	m.writeReports(now)
	m.withdrawUnnamed(now)
	m.releaseDrained(now)
	m.commit(now)
	m.writeStates(now)
	m.readRequests(now)
	m.readReports(now)
}

// WakeAt returns when Tick is next due, and false while there is nothing to do.
func (m *Machine) WakeAt(now time.Time) (time.Time, bool) {
	if len(m.draining) > 0 {
		return now.Add(drainCheck), true
	}
	at := m.commits.dueAt
	if !at.After(now) {
		// A commit is late in coming back.
		at = now.Add(commitEvery)
	}
	return at, len(m.owned) > 0 || m.HasLateCalls()
}

func partsOf(assignments []*assignment) []*Partition {
	parts := make([]*Partition, len(assignments))
	for i, a := range assignments {
		parts[i] = a.part
	}
	return parts
}

func labels(parts []*Partition) []string {
	all := make([]string, len(parts))
	for i, p := range parts {
		all[i] = p.Name.String()
	}
	return all
}

// filter returns the assignments that match.
func filter(assignments []*assignment, match func(*assignment) bool) (matching []*assignment) {
	for _, a := range assignments {
		if match(a) {
			matching = append(matching, a)
		}
	}
	return matching
}
