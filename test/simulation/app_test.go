package simulation

import (
	"flag"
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
	// outage, unless nil, is the answer to every call. With Timeout, a call that comes meanwhile is never answered.
	outage *dispatcher.Verdict
	// survives makes Broken end only the connection at hand, as when one worker of many dies.
	survives bool
	// workers, unless zero, is how many records it handles at once. The rest queue.
	workers int
	// wholeCalls makes a batch fail as a whole, without naming the records at fault.
	wholeCalls bool
	// maxBody, unless zero, is the largest request that it takes.
	maxBody int
}

var trace = flag.Bool("trace", false, "log the end of every delivery")

const restartTime = 300 * time.Millisecond

// pending is a call that the scheduler has not been told the end of.
type pending struct {
	call    *dispatcher.Call
	records []*stored
	ids     []uint64
	owners  []promise.Owner
	// answered marks the records whose end the history has heard of.
	answered []bool
	// hangs marks those that would time out by their own fault.
	hangs []bool
	ended bool
}

func verdict(kind dispatcher.Kind) dispatcher.Verdict {
	return dispatcher.Verdict{Kind: kind, Reason: kind.String()}
}

func (w *world) send(m *member, call *dispatcher.Call) {
	p := &pending{call: call, answered: make([]bool, len(call.Deliveries)), hangs: make([]bool, len(call.Deliveries))}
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
		latency := w.app.latency(s)
		p.hangs[i], latency = latency >= w.policy.Timeout, w.serve(m, latency)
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
				w.fail(m, p, verdict(dispatcher.Timeout), promise.Outage)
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
				if s.tries++; s.tries == 1 {
					s.sentAt = w.now
				}
				ids = append(ids, s.id)
			}
		}
		if len(ids) > 0 {
			w.history.Delivered(log.owner.id, ids...)
		}
	}
	inFlight := m.sched.Pulse().InFlight
	w.mostInFlight = max(w.mostInFlight, inFlight)
	if inFlight > w.policy.Concurrency.Max || size > w.policy.MaxRequest || len(p.records) > w.policy.Batch.MaxRecords ||
		w.policy.Mode == config.ModeSingle && len(p.records) != 1 {
		w.t.Fatalf("seed %d: %d records of %d bytes, with %d in flight, under %+v", w.seed, len(p.records), size, inFlight, w.policy)
	}
}

// serve returns when the app will have handled a record. It goes on with calls that have timed out.
func (w *world) serve(m *member, latency time.Duration) time.Duration {
	if w.app.outage != nil && w.app.outage.Kind == dispatcher.Timeout {
		return time.Hour
	}
	if len(m.workers) == 0 {
		return latency
	}
	slices.SortFunc(m.workers, time.Time.Compare)
	wait := max(m.workers[0].Sub(w.now), 0) + latency
	m.workers[0] = w.now.Add(wait)
	return wait
}

var outcomes = map[dispatcher.Kind]struct{ own, outage promise.Outcome }{
	dispatcher.Ack:       {own: promise.Acked},
	dispatcher.Permanent: {own: promise.Permanent},
	dispatcher.Busy:      {promise.Refused, promise.Refused},
	dispatcher.Reject:    {promise.Rejected, promise.OutageRejected},
	dispatcher.Retry:     {promise.Failed, promise.Outage},
	dispatcher.Misrouted: {promise.Failed, promise.Outage},
	dispatcher.Broken:    {promise.Failed, promise.Outage},
}

// judge returns the app's verdict on a record, and who is really at fault.
func (w *world) judge(p *pending, i int) (dispatcher.Verdict, promise.Outcome) {
	own := verdict(dispatcher.Ack)
	if w.app.answer != nil {
		own = w.app.answer(p.records[i])
	}
	switch outage := w.app.outage; {
	case outage == nil || outage.Kind == dispatcher.Timeout:
		return own, outcomes[own.Kind].own
	case own.Kind == dispatcher.Ack || own.Kind == dispatcher.Busy:
		return *outage, outcomes[outage.Kind].outage
	default:
		return *outage, outcomes[outage.Kind].own
	}
}

func (w *world) answered(p *pending, i int, outcome promise.Outcome) {
	if !p.answered[i] {
		p.answered[i] = true
		if *trace {
			w.t.Logf("%s: %v, key %q, attempt %d, owner %d: outcome %d", w.elapsed(), p.records[i].id, p.records[i].key, p.records[i].attempt, p.owners[i], outcome)
		}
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
	v, outcome := w.judge(p, i)
	if v.Kind == dispatcher.Broken {
		w.answered(p, i, outcome)
		w.breakConnection(m, p, outcome)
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
	results := make([]promise.Outcome, len(p.records))
	failedLanes := map[string]bool{}
	for i, s := range p.records {
		v, outcome := w.judge(p, i)
		switch {
		case v.Kind == dispatcher.Broken:
			w.breakConnection(m, p, outcome)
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
		if results[i] = outcome; inRun && failedLanes[lane] {
			results[i] = promise.Refused
		} else if inRun && outcome != promise.Acked {
			failedLanes[lane] = true
		}
	}
	for i, outcome := range results {
		w.answered(p, i, outcome)
	}
	w.end(m, p, reply)
}

// fail ends a call with one verdict for all that is unanswered, which blames nobody in a batch.
func (w *world) fail(m *member, p *pending, v dispatcher.Verdict, outcome promise.Outcome) {
	if p.ended {
		return
	}
	for i := range p.records {
		switch {
		case len(p.records) > 1 && w.policy.Mode == config.ModeBatch:
			w.answered(p, i, promise.Refused)
		case p.hangs[i] && outcome == promise.Outage:
			w.answered(p, i, promise.Failed)
		default:
			w.answered(p, i, outcome)
		}
	}
	w.end(m, p, dispatcher.Reply{Rest: v})
}

func (w *world) end(m *member, p *pending, reply dispatcher.Reply) {
	p.ended = true
	m.pending = slices.DeleteFunc(m.pending, func(other *pending) bool { return other == p })
	m.sched.End(w.now, p.call, reply)
	w.pump(m)
}

// breakConnection ends a call that made the app, or one of its workers, die. A stream takes all calls with it.
func (w *world) breakConnection(m *member, p *pending, outcome promise.Outcome) {
	if !w.app.survives {
		m.downUntil = w.now.Add(restartTime)
	}
	stream := w.policy.Mode == config.ModeStream
	if stream {
		outcome = promise.Outage
	}
	calls := slices.Clone(m.pending)
	if w.fail(m, p, verdict(dispatcher.Broken), outcome); stream || !w.app.survives {
		w.breakAll(m, calls)
	}
}

// killApp keeps a member's app away for a while, through no fault of any record.
func (w *world) killApp(m *member) {
	m.downUntil = w.now.Add(restartTime)
	w.breakAll(m, slices.Clone(m.pending))
}

func (w *world) breakAll(m *member, calls []*pending) {
	for _, p := range calls {
		w.fail(m, p, verdict(dispatcher.Broken), promise.Outage)
	}
}
