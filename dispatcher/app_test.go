package dispatcher_test

import (
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// app is how every member's app behaves.
type app struct {
	// answer is nil for an app that acks everything. Broken stands for a record that kills the app.
	answer  func(*stored) dispatcher.Verdict
	latency func(*stored) time.Duration
	// outage, unless nil, is the answer to every call.
	outage *dispatcher.Verdict
	// workers, unless zero, is how many records it handles at once. The rest queue.
	workers int
	// wholeCalls makes a batch fail as a whole, without naming the records at fault.
	wholeCalls bool
	// maxBody, unless zero, is the largest request that it takes.
	maxBody int
}

const restartTime = 300 * time.Millisecond

// pending is a call that the scheduler has not been told the end of.
type pending struct {
	call    *dispatcher.Call
	records []*stored
	ids     []uint64
	owners  []promise.Owner
	// answered marks the records whose end the history has heard of.
	answered []bool
	ended    bool
}

func verdict(kind dispatcher.Kind) dispatcher.Verdict {
	return dispatcher.Verdict{Kind: kind, Reason: kind.String()}
}

func (w *world) send(m *member, call *dispatcher.Call) {
	p := &pending{call: call, answered: make([]bool, len(call.Deliveries))}
	size := 0
	for _, d := range call.Deliveries {
		s := w.find(d.Record)
		p.records, p.ids = append(p.records, s), append(p.ids, d.ID)
		p.owners = append(p.owners, w.logs[d.Partition].owner.id)
		s.attempt, size = d.Attempt, size+s.size
	}
	if w.now.Before(m.downUntil) {
		w.after(time.Millisecond, func() { w.end(m, p, dispatcher.Reply{Rest: verdict(dispatcher.Unreachable)}) })
		return
	}
	w.arrive(m, p, size)
	call.Stop = func() { w.after(0, func() { w.fail(m, p, verdict(dispatcher.Timeout), promise.Refused) }) }
	if w.app.maxBody > 0 && size > w.app.maxBody {
		w.after(time.Millisecond, func() { w.fail(m, p, verdict(dispatcher.Oversize), promise.Refused) })
		return
	}

	var slowest time.Duration
	for i, s := range p.records {
		latency := w.serve(m, s)
		slowest = max(slowest, latency)
		if w.policy.Mode == config.ModeStream && latency < w.policy.Timeout {
			w.after(latency, func() { w.answerOne(m, p, i) })
		}
	}
	switch {
	case slowest >= w.policy.Timeout:
		w.after(w.policy.Timeout, func() {
			if !p.ended {
				w.timeouts++
				w.fail(m, p, verdict(dispatcher.Timeout), promise.Failed)
			}
		})
	case w.policy.Mode != config.ModeStream:
		w.after(slowest, func() { w.answerAll(m, p) })
	}
}

// arrive notes a call that reached the app, and checks the limits on it.
func (w *world) arrive(m *member, p *pending, size int) {
	m.pending, w.calls = append(m.pending, p), append(w.calls, p.records)
	for _, log := range w.logs {
		var ids []promise.ID
		for _, s := range p.records {
			if s.id.Partition == log.index {
				s.tries++
				ids = append(ids, s.id)
			}
		}
		if len(ids) > 0 {
			w.history.Delivered(log.owner.id, ids...)
		}
	}
	inFlight := m.sched.InFlight()
	w.mostInFlight = max(w.mostInFlight, inFlight)
	if inFlight > w.policy.Concurrency.Max || size > w.policy.MaxRequest || len(p.records) > w.policy.Batch.MaxRecords ||
		w.policy.Mode == config.ModeSingle && len(p.records) != 1 {
		w.t.Fatalf("seed %d: %d records of %d bytes, with %d in flight, under %+v", w.seed, len(p.records), size, inFlight, w.policy)
	}
}

// serve returns when the app will have handled a record. It goes on with calls that have timed out.
func (w *world) serve(m *member, s *stored) time.Duration {
	if len(m.workers) == 0 {
		return w.app.latency(s)
	}
	slices.SortFunc(m.workers, time.Time.Compare)
	wait := max(m.workers[0].Sub(w.now), 0) + w.app.latency(s)
	m.workers[0] = w.now.Add(wait)
	return wait
}

// judge returns the app's verdict on a record, and what that means for the promises.
func (w *world) judge(s *stored) (dispatcher.Verdict, promise.Outcome) {
	v, outcome := verdict(dispatcher.Ack), promise.Failed
	if w.app.outage != nil {
		v, outcome = *w.app.outage, promise.Outage
	} else if w.app.answer != nil {
		v = w.app.answer(s)
	}
	switch {
	case v.Kind == dispatcher.Ack:
		return v, promise.Acked
	case v.Kind == dispatcher.Busy, v.Kind == dispatcher.Misrouted && w.app.outage != nil:
		return v, promise.Refused
	case v.Kind == dispatcher.Permanent:
		return v, promise.Permanent
	case v.Kind == dispatcher.Reject && w.app.outage != nil:
		return v, promise.OutageRejected
	case v.Kind == dispatcher.Reject:
		return v, promise.Rejected
	}
	return v, outcome
}

func (w *world) answered(p *pending, i int, outcome promise.Outcome) {
	if !p.answered[i] {
		p.answered[i] = true
		w.history.Answered(p.owners[i], p.records[i].id, outcome)
		if outcome == promise.Acked {
			p.records[i].over = true
			w.acked++
		}
	}
}

func (w *world) answerOne(m *member, p *pending, i int) {
	if p.ended || m.crashed {
		return
	}
	v, outcome := w.judge(p.records[i])
	if v.Kind == dispatcher.Broken {
		w.killApp(m)
		return
	}
	w.answered(p, i, outcome)
	if v.Kind == dispatcher.Ack {
		m.sched.Answer(w.now, []uint64{p.ids[i]}, nil)
	} else {
		m.sched.Answer(w.now, nil, []dispatcher.Failure{{ID: p.ids[i], Verdict: v}})
	}
	w.pump(m)
}

func (w *world) answerAll(m *member, p *pending) {
	if p.ended || m.crashed {
		return
	}
	reply := dispatcher.Reply{Rest: verdict(dispatcher.Misrouted)}
	outcomes := make([]promise.Outcome, len(p.records))
	failedLanes := map[string]bool{}
	for i, s := range p.records {
		v, outcome := w.judge(s)
		switch {
		case v.Kind == dispatcher.Broken:
			w.killApp(m)
			return
		case v.Kind == dispatcher.Ack:
			reply.Acked = append(reply.Acked, p.ids[i])
		case len(p.records) == 1 || w.app.wholeCalls || w.app.outage != nil:
			w.fail(m, p, v, outcome)
			return
		default:
			reply.Failed = append(reply.Failed, dispatcher.Failure{ID: p.ids[i], Verdict: v})
		}
		// The app answers for what follows a failure in a run too, and that must not count.
		lane := string(s.id.Partition)
		if w.policy.Ordering == config.OrderKey {
			lane += string(s.key)
		}
		inRun := w.runs() && w.policy.Ordering != config.OrderNone && (s.key != nil || w.policy.Ordering == config.OrderPartition)
		if outcomes[i] = outcome; inRun && failedLanes[lane] {
			outcomes[i] = promise.Refused
		} else if inRun && outcome != promise.Acked {
			failedLanes[lane] = true
		}
	}
	for i, outcome := range outcomes {
		w.answered(p, i, outcome)
	}
	w.end(m, p, reply)
}

// fail ends a call with one verdict for all that is unanswered, which blames nobody in a batch.
func (w *world) fail(m *member, p *pending, v dispatcher.Verdict, outcome promise.Outcome) {
	if p.ended {
		return
	}
	if len(p.records) > 1 && w.policy.Mode == config.ModeBatch {
		outcome = promise.Refused
	}
	for i := range p.records {
		w.answered(p, i, outcome)
	}
	w.end(m, p, dispatcher.Reply{Rest: v})
}

func (w *world) end(m *member, p *pending, reply dispatcher.Reply) {
	p.ended = true
	m.pending = slices.DeleteFunc(m.pending, func(other *pending) bool { return other == p })
	m.sched.End(w.now, p.call, reply)
	w.pump(m)
}

// killApp breaks every call of a member, and keeps its app away for a while.
func (w *world) killApp(m *member) {
	m.downUntil = w.now.Add(restartTime)
	for _, p := range slices.Clone(m.pending) {
		w.fail(m, p, verdict(dispatcher.Broken), promise.Refused)
	}
}
