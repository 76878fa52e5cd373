package harness

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pushka-sidecar/pushka/test/promise"
)

// ownerHeader is set in each sidecar's target.headers, so that the app can tell them apart.
const ownerHeader = "x-sidecar"

// App is the service behind the sidecars. It acks everything until it is given a Handler, and notes what
// happens in the scene's history.
type App struct {
	listener
	options Options
	history *promise.History

	mu         sync.Mutex
	handler    Handler
	unhealthy  bool
	owners     map[promise.Owner]bool
	deliveries []*Record
	acked      map[promise.ID]bool
	rebalances []Rebalance
	counts     Counts
}

// Counts are an app's totals.
type Counts struct {
	// Deliveries and Acks count repeats too; Repeats is the acks of records that were acked before.
	Calls, Deliveries, Acks, Repeats int
	// Abandoned counts the calls that the sidecar gave up before their answer, and Oversize those past MaxBody.
	Abandoned, Oversize int
	// InFlight and Peak count calls, or records in stream mode.
	InFlight, Peak int
}

// Rebalance is one rebalance event.
type Rebalance struct {
	Assigned, Revoked, Lost []struct {
		Topic     string
		Partition int32
	}
	Owner promise.Owner `json:"-"`
	// Deliveries is how many the app had had by then.
	Deliveries int `json:"-"`
}

// Handle replaces the app's logic; nil acks everything.
func (a *App) Handle(handler Handler) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.handler = handler
}

// SetHealthy sets what the health check, which Scene.Health names, answers.
func (a *App) SetHealthy(healthy bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unhealthy = !healthy
}

func (a *App) healthy() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.unhealthy
}

// Counts returns the totals so far.
func (a *App) Counts() Counts {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.counts
}

// Acked returns the number of different records acked.
func (a *App) Acked() int {
	counts := a.Counts()
	return counts.Acks - counts.Repeats
}

// Deliveries returns every delivery so far, in order of arrival.
func (a *App) Deliveries() []*Record {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.deliveries)
}

// DeliveriesOf returns the deliveries of one record.
func (a *App) DeliveriesOf(id promise.ID) []*Record {
	return slices.DeleteFunc(a.Deliveries(), func(r *Record) bool { return r.ID != id })
}

// Rebalances returns the rebalance events so far.
func (a *App) Rebalances() []Rebalance {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.rebalances)
}

func (a *App) noteRebalance(event Rebalance, metadata http.Header) {
	a.mu.Lock()
	defer a.mu.Unlock()
	event.Owner, event.Deliveries = ownerOf(metadata), a.counts.Deliveries
	a.rebalances = append(a.rebalances, event)
}

func ownerOf(metadata http.Header) promise.Owner {
	n, _ := strconv.Atoi(metadata.Get(ownerHeader)) // a caller that the scene did not start is owner 0
	return promise.Owner(n)
}

// A call is one request, or one record of a stream.
type call struct {
	ctx          context.Context
	subscription string
	metadata     http.Header
	records      []*Record
}

// outcome is what an answer to the whole call says of each record. In a batch it blames none.
func (c call) outcome(whole Answer) promise.Outcome {
	if len(c.records) > 1 {
		return promise.Refused
	}
	return whole.outcome()
}

// serve runs the handler over a call. It returns an answer for each record, and the one that ends the
// call in their place, if there is any. Hang and Crash return only once the caller is gone, so nothing is sent.
func (s *server) serve(c call) (answers []Answer, whole Answer) {
	handler, ok := s.begin(c)
	if !ok {
		<-c.ctx.Done()
		return nil, Crash
	}
	answers = make([]Answer, len(c.records))
	for i := 0; handler != nil && i < len(answers) && !whole.endsCall(); i++ {
		if answers[i] = handler(c.records[i]); answers[i].endsCall() {
			whole = answers[i]
		}
	}
	if whole.kind == disconnect && s.app.options.Mode.Scheme == "grpc" {
		whole.kind = crash
	}
	if whole = s.end(c, answers, whole); whole.kind == crash {
		s.app.restart(s)
	}
	if whole.kind == hang || whole.kind == crash {
		<-c.ctx.Done()
	}
	return answers, whole
}

func (s *server) begin(c call) (Handler, bool) {
	a, owner, now := s.app, ownerOf(c.metadata), time.Now()
	ids := make([]promise.ID, len(c.records))
	for i, r := range c.records {
		r.ended, r.Subscription, r.Metadata, r.Owner, r.CallSize, r.At = c.ctx.Done(), c.subscription, c.metadata, owner, len(ids), now
		ids[i] = r.ID
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if s.dead || c.ctx.Err() != nil {
		return nil, false
	}
	a.owners[owner] = true
	a.counts.Calls++
	a.counts.Deliveries += len(ids)
	a.counts.InFlight++
	a.counts.Peak = max(a.counts.Peak, a.counts.InFlight)
	if !a.options.Unchecked {
		a.history.Delivered(owner, ids...)
	}
	if !a.options.Unchecked && !a.options.Forget {
		a.deliveries = append(a.deliveries, c.records...)
	}
	return a.handler, true
}

// end notes the answers before they are sent, so that the history never has the sidecar act on one too soon.
// It returns whole, or what takes its place if the call is over already.
func (s *server) end(c call, answers []Answer, whole Answer) Answer {
	a := s.app
	a.mu.Lock()
	defer a.mu.Unlock()
	a.counts.InFlight--
	if s.dead {
		return Crash
	}
	if c.ctx.Err() != nil && !whole.endsCall() {
		a.counts.Abandoned++
		whole = Outage(Hang)
	}
	failedRuns := map[lane]bool{}
	for i, r := range c.records {
		outcome := answers[i].outcome()
		if whole.endsCall() {
			outcome = c.outcome(whole)
		} else if lane, inRun := a.runOf(r); inRun {
			if failedRuns[lane] {
				outcome = promise.Refused
			}
			failedRuns[lane] = outcome != promise.Acked
		}
		a.noteAnswer(r, outcome)
	}
	return whole
}

func (a *App) noteAnswer(r *Record, outcome promise.Outcome) {
	if outcome == promise.Acked {
		a.counts.Acks++
	}
	if a.options.Unchecked {
		return
	}
	a.history.Answered(r.Owner, r.ID, outcome)
	if outcome == promise.Acked {
		if a.acked[r.ID] {
			a.counts.Repeats++
		}
		a.acked[r.ID] = true
	}
}

type lane struct {
	promise.Partition
	key string
}

// runOf names the run that a record is part of, if its call may hold runs.
func (a *App) runOf(r *Record) (lane, bool) {
	l, rules := lane{Topic: r.Topic, Index: r.Partition}, a.options.Rules
	if rules.ByPartition {
		return l, true
	}
	if !rules.KeyRuns || r.Key == nil {
		return l, false
	}
	l.key = string(r.Key)
	return l, true
}

// cut notes that s will answer no more.
func (s *server) cut() {
	a := s.app
	a.mu.Lock()
	defer a.mu.Unlock()
	s.dead = true
	for owner := range a.owners {
		a.history.Disconnected(owner)
	}
}
