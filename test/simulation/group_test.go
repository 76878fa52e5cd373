package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// This file plays the group's coordinator, and is the Host of each member's membership.Machine.

func (log *partitionLog) name() record.TopicPartition {
	return record.TopicPartition{Topic: "t", Partition: log.index}
}

// assign gives a partition that nobody has to a member.
func (w *world) assign(log *partitionLog, m *member) {
	group := start.Group{Commits: map[record.TopicPartition]kafkaclient.Commit{
		log.name(): {Offset: log.base, Metadata: log.metadata},
	}, Requests: w.requests}
	starts := group.Decide([]kafkaclient.Topic{{Name: "t", Partitions: len(w.logs)}})
	from := starts[log.name()]
	from.Stored.State = w.complete(from.Stored.State)
	m.machine.Assigned(w.now, []record.TopicPartition{log.name()}, start.Starts{log.name(): from})
	w.pump(m)
}

// revoke moves the partition to whomever next names, once its member has released it.
func (a *assignment) revoke(next func() *member) {
	if a.log.next == nil {
		a.log.next = next
		a.member.machine.Revoked(a.now, []record.TopicPartition{a.log.name()})
		a.pump(a.member)
	}
}

// endSession takes a member's partitions away, with no commit. They go to whomever next names. The history
// excuses repeats only where that is another member.
func (w *world) endSession(m *member, next func() *member) {
	m.session++
	var lost []record.TopicPartition
	moved := map[*partitionLog]*member{}
	for _, log := range w.logs {
		if log.owner.member != m || !m.machine.Owns(log.name()) {
			continue
		}
		lost = append(lost, log.name())
		// A consumer gets no assignment before it has given up the last.
		if to := next(); to == m || to.machine.Owns(log.name()) {
			log.next = func() *member { return to }
		} else {
			log.next, moved[log] = nil, to
		}
		if log.next == nil || log.next() != m {
			w.forget(log)
		}
	}
	for _, log := range w.logs {
		if to := moved[log]; to != nil {
			w.assign(log, to)
		}
	}
	m.machine.Lost(w.now, lost)
	w.pump(m)
}

// forget has the history excuse what was never committed, once no member remembers it.
func (w *world) forget(log *partitionLog) {
	for _, owner := range log.uncommitted {
		w.history.Lost(owner)
	}
}

// wake ticks a member's machine when it asks for that. A machine that has nothing to do asks five times a
// second, which is left out, and so are periodic commits in a world that is not committing.
func (w *world) wake(m *member) {
	busy := m.machine.HasLateCalls() || w.committing && w.now.Sub(m.activeAt) < 2*time.Second ||
		slices.ContainsFunc(m.assignments, func(a *assignment) bool { return a.waits() })
	at, due := m.machine.WakeAt(w.now)
	if !due || !busy || m.tickAt.After(w.now) && !at.Before(m.tickAt) {
		return
	}
	m.tickAt = at
	w.after(at.Sub(w.now), func() {
		if !m.crashed && m.tickAt.Equal(at) {
			m.machine.Tick(w.now)
			w.pump(m)
		}
	})
}

// waits reports whether the assignment waits for its machine.
func (a *assignment) waits() bool {
	if !a.member.machine.Owns(a.log.name()) || a.replaced {
		return false
	}
	return a.closing || a.part.From.Request < a.requests[a.log.name()].ID || len(a.part.From.Handovers) > 0 &&
		slices.ContainsFunc(slices.Collect(maps.Keys(a.held)), func(r *record.Record) bool { return r.RunsElsewhere })
}

// host is a member as its machine sees it.
type host struct {
	*world
	m *member
}

// reply has Kafka take a request after a while, unless the member has crashed.
func (h host) reply(answer func()) {
	h.after(h.kafkaDelay(), func() {
		if !h.m.crashed {
			answer()
			h.pump(h.m)
		}
	})
}

func (h host) assignment(p *membership.Partition) *assignment {
	return h.m.assignments[slices.IndexFunc(h.m.assignments, func(a *assignment) bool { return a.part == p })]
}

func (h host) lanes(parts []*membership.Partition) (lanes []*dispatcher.Partition) {
	for _, p := range parts {
		a := h.assignment(p)
		a.closing, lanes = true, append(lanes, a.lanes)
	}
	return lanes
}

func (h host) Start(p *membership.Partition) {
	h.owners++
	log := h.logs[p.Name.Partition]
	for _, earlier := range h.m.assignments {
		earlier.replaced = earlier.replaced || earlier.log == log
	}
	a := &assignment{world: h.world, id: h.owners, log: log, member: h.m, part: p, held: map[*record.Record]*stored{}}
	if a.lanes = h.m.sched.Open(a); !p.From.Paused {
		a.keepHolds()
	}
	log.uncommitted = append(log.uncommitted, a.id)
	if log.owner != nil {
		h.after(0, func() { a.fetch(len(log.records)) })
	}
	log.owner, h.m.assignments, h.m.activeAt = a, append(h.m.assignments, a), h.now
}

func (h host) Stop(parts []*membership.Partition) { h.m.sched.Close(h.lanes(parts)...) }
func (h host) Idle(p *membership.Partition) bool  { return h.assignment(p).lanes.Idle() }

func (h host) Running(p *membership.Partition) []int64 {
	return h.m.sched.Running(h.assignment(p).lanes)
}

func (h host) Settle(p *membership.Partition, ended map[int64]bool) []int64 {
	settled := h.m.sched.Settle(h.now, h.assignment(p).lanes, ended)
	h.settled += len(settled)
	return settled
}

func (h host) End(parts []*membership.Partition) {
	for _, p := range parts {
		a := h.assignment(p)
		if a.ended = true; !a.lanes.Idle() {
			h.history.Lost(a.id)
		}
	}
	h.m.sched.Abandon(h.lanes(parts)...)
}

func (h host) Released(parts []*membership.Partition) {
	for _, p := range parts {
		if log := h.logs[p.Name.Partition]; log.owner.part == p {
			h.after(0, func() { h.moveOn(log) })
		}
	}
}

// moveOn assigns a released partition, once its next member has let go of it too.
func (w *world) moveOn(log *partitionLog) {
	if log.next == nil || !log.owner.member.crashed && log.owner.member.machine.Owns(log.name()) {
		return
	}
	to := log.next()
	if to.crashed {
		w.forget(log)
		to = to.successor
	}
	if to.crashed || to.machine.Owns(log.name()) {
		log.next = func() *member { return to }
		w.after(100*time.Millisecond, func() { w.moveOn(log) })
		return
	}
	log.next = nil
	w.assign(log, to)
}

func (h host) Commit(id int, commits map[record.TopicPartition]kafkaclient.Commit) {
	session, lastOwner, partial := h.m.session, h.owners, map[record.TopicPartition]bool{}
	for name, commit := range commits {
		partial[name] = h.logs[name.Partition].owner.leavesOut(commit)
	}
	h.reply(func() {
		refusal := h.commitFault()
		for _, commit := range commits {
			if len(commit.Metadata) > h.metadataLimit {
				refusal = kafka.ErrOffsetMetadataTooLarge
			}
		}
		if session != h.m.session {
			refusal = kafka.ErrUnknownMemberID
		}
		// A commit that times out has landed all the same.
		for _, log := range h.logs {
			if commit, ok := commits[log.name()]; ok && (refusal == kafka.ErrNoError || refusal == kafka.ErrRequestTimedOut) {
				h.store(log, commit, partial[log.name()])
				// With a state topic, a commit that leaves something out is only one that has yet to catch up.
				if log.owner.id <= lastOwner && (h.states == nil || !partial[log.name()]) {
					log.uncommitted = []promise.Owner{log.owner.id}
				}
			}
		}
		var err error
		if refusal != kafka.ErrNoError {
			err = kafka.NewError(refusal, "refused", false)
		}
		h.m.machine.Committed(h.now, id, err)
	})
}

func (w *world) store(log *partitionLog, stored kafkaclient.Commit, partial bool) {
	log.base, log.metadata, log.partial = stored.Offset, stored.Metadata, log.partial || partial && w.states == nil
	read, _ := offsets.Decode(log.base, log.metadata)
	read = w.complete(read)
	commit := promise.Commit{Offset: read.Base, Partial: log.partial, Waiting: map[uint32]int64{}}
	for _, k := range read.Waiting {
		commit.Waiting[k.Fingerprint] = k.From
	}
	for _, m := range read.Marks {
		for offset := m.From; offset < m.To; offset++ {
			commit.Marks = append(commit.Marks, offset)
		}
	}
	w.history.Committed(promise.Partition{Topic: "t", Index: log.index}, commit)
}

// leavesOut reports whether a commit misses a record that is finished, by us or as our start says.
func (a *assignment) leavesOut(commit kafkaclient.Commit) bool {
	now, _ := offsets.Decode(commit.Offset, commit.Metadata)
	now = a.complete(now)
	unfinished, next := map[*stored]bool{}, a.part.Progress().Next
	for _, s := range a.held {
		unfinished[s] = true
	}
	return slices.ContainsFunc(a.log.records[a.log.search(now.Base):], func(s *stored) bool {
		finished := s.id.Offset < next && !unfinished[s] || a.part.From.Covers(s.id.Offset, s.key)
		return finished && !s.filtered() && !now.Covers(s.id.Offset, s.key)
	})
}

// request has an operator pause or resume a partition.
func (w *world) request(log *partitionLog, paused bool) {
	w.requests[log.name()] = requests.Request{ID: w.requests[log.name()].ID + 1, Paused: paused}
	w.pump(log.owner.member)
}

func (h host) ReadRequests([]record.TopicPartition) {
	h.reply(func() { h.m.machine.Requested(h.now, h.requests) })
}

func (h host) WriteReports(reports map[membership.Slot]string) {
	h.reply(func() {
		if h.noReports {
			h.m.machine.ReportsWritten(h.now, kafkaclient.ErrNotAllowed)
			return
		}
		maps.Copy(h.reports, reports)
		h.m.machine.ReportsWritten(h.now, nil)
	})
}

func (h host) ReadReports([]membership.Slot) {
	h.reply(func() { h.m.machine.ReportsRead(h.now, h.reports, nil) })
}
