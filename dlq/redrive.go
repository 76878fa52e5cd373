package dlq

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/stages"
)

const (
	// Letters go to the stages and the dispatcher in chunks, and no more than maxHeld bytes are with the dispatcher.
	chunkLetters = 256
	chunkBytes   = 1 << 20
	maxHeld      = 16 << 20
	// receiptInterval is what a redrive that is killed can repeat.
	receiptInterval = 200 * time.Millisecond
	receiptTimeout  = 30 * time.Second
	// strictAttempts stands in for attempts: 0, under which a redrive would never end.
	strictAttempts = 8
)

// Redrive describes a redrive.
type Redrive struct {
	Filter
	// Overtaken sends letters too whose keys have since gone on.
	Overtaken bool
	Transport dispatcher.Transport
	// DrainTimeout is how long calls in flight may take once the redrive is interrupted.
	DrainTimeout time.Duration
	// Report is called several times a second, from one goroutine.
	Report func(Progress)
}

// Progress is how far a redrive has come.
type Progress struct {
	// Read counts the topic's records, of about Total.
	Read  int64 `json:"read"`
	Total int64 `json:"total"`
	// Acked, FailedAgain and Forwarded letters count as redriven. One that failed again is a new letter.
	Acked       int64 `json:"acked"`
	FailedAgain int64 `json:"failed_again"`
	Forwarded   int64 `json:"forwarded"`
	// Skipped letters are those that a rule or tombstones: skip would discard. They stay pending.
	Skipped int64 `json:"skipped"`
	Left
	// Released counts the letters that the keys' owners have delivered, and StillHeld the keys whose letter failed again.
	Released  int64 `json:"released"`
	StillHeld int64 `json:"still_held"`
	// Waiting says what holds the redrive up, if anything does.
	Waiting string `json:"-"`
	// Passed is set only at the end.
	Passed
}

// Redrive sends the app the pending letters that exist now and that the filter takes, and then has the owners of
// held keys send theirs. If ctx ends it waits for its calls and notes them, so that the next redrive repeats nothing.
func (q *Queue) Redrive(ctx context.Context, plan Redrive) (Progress, error) {
	var done Progress
	err := q.change(ctx, plan.Filter, func(ctx context.Context, c *change) error {
		chosen, err := c.chooseToRedrive(ctx, plan.Overtaken)
		if err != nil {
			return err
		}
		if done, err = c.send(ctx, chosen, plan); err != nil {
			return err
		}
		return c.order(ctx, chosen.keys, func(outcome orderOutcome) {
			done.Released, done.StillHeld, done.Waiting = outcome.released, outcome.stillHeld, outcome.waiting
			plan.Report(done)
		})
	})
	return done, err
}

// send redrives the chosen letters that hold no key.
func (c *change) send(ctx context.Context, chosen *choice, plan Redrive) (Progress, error) {
	if chosen.unheld > 0 {
		if err := plan.Transport.Check(ctx); err != nil {
			return Progress{}, fmt.Errorf("%w; run this where the app can be reached, or give --target", err)
		}
		if err := Check(ctx, c.cluster, c.topic.Name, nil); err != nil {
			return Progress{}, err
		}
	}
	r, err := newRedriver(c.reading, chosen, plan)
	if err != nil {
		return Progress{}, err
	}
	defer r.producer.Close()
	defer r.dispatcher.Close()
	err = r.run(ctx, c.stop)
	done := r.progress()
	done.Passed = r.passed
	return done, err
}

func (q *Queue) ensureReceipts(ctx context.Context) error {
	receipts := &destination{cluster: q.cluster, kind: forReceipts, name: q.receiptTopic(), sourceLimit: kafkaDefaultLimit}
	if err := receipts.ensure(ctx); err != nil {
		return fmt.Errorf("what has become of dead letters is noted in a second topic: %w", err)
	}
	return nil
}

// redriver is a redrive that holds the lock.
type redriver struct {
	*reading
	plan       Redrive
	chosen     *choice
	stages     *stages.Stages // nil if the subscription has none
	producer   *producer.Producer
	dispatcher *dispatcher.Dispatcher
	// sources has a Partition for each partition that letters came from, so that lanes are what they were.
	sources map[record.TopicPartition]*dispatcher.Partition
	chunk   []*Entry
	bytes   int64
	ledger  *ledger
	skipped atomic.Int64
}

func newRedriver(reading *reading, chosen *choice, plan Redrive) (*redriver, error) {
	sub := *reading.sub
	sub.MaxAge, sub.KeepLatest = 0, false
	if sub.Retry.Attempts == 0 {
		sub.Retry.Attempts = strictAttempts
	}
	policy := dispatcher.NewPolicy(&sub)
	policy.Redrive = true
	stages, err := stages.New(&sub, reading.log)
	if err != nil {
		return nil, err
	}
	r := &redriver{
		reading: reading, plan: plan, chosen: chosen, stages: stages, producer: producer.New(reading.cluster, reading.log), ledger: newLedger(),
		sources: map[record.TopicPartition]*dispatcher.Partition{},
	}
	r.dispatcher = dispatcher.New(policy, dispatcher.Options{Transport: plan.Transport, Diverter: NewWriter(r.producer, &sub, r.log), Log: r.log})
	return r, nil
}

func (r *redriver) run(ctx context.Context, stop context.CancelCauseFunc) error {
	drained := make(chan struct{})
	noted := make(chan error, 1)
	go func() {
		err := r.keepNotes(context.WithoutCancel(ctx), drained)
		if err != nil {
			stop(err)
		}
		noted <- err
	}()

	err := r.each(ctx, func(e *Entry) error {
		if e.Held() || !r.chosen.takes(e) {
			return nil
		}
		r.chunk, r.bytes = append(r.chunk, e), r.bytes+e.Record.Footprint()
		if len(r.chunk) < chunkLetters && r.bytes < chunkBytes {
			return nil
		}
		return r.send(ctx, maxHeld)
	})
	if err == nil {
		err = r.send(ctx, 0)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}

	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.plan.DrainTimeout)
	defer cancel()
	if !r.dispatcher.Drain(deadline, slices.Collect(maps.Values(r.sources))...) {
		r.log.Warn("some calls did not end in time; their letters stay pending", "drain_timeout", r.plan.DrainTimeout)
	}
	close(drained)
	return cmp.Or(<-noted, err)
}

// send hands the chunk to the dispatcher, and waits until that holds no more than limit bytes.
func (r *redriver) send(ctx context.Context, limit int64) error {
	records := make([]*record.Record, len(r.chunk))
	for i, e := range r.chunk {
		records[i] = e.Record
	}
	if r.stages != nil {
		if err := r.stages.Apply(ctx, records); err != nil {
			return err
		}
	}
	bySource := map[record.TopicPartition][]*record.Record{}
	for _, e := range r.chunk {
		// A rule on age would otherwise discard the very letters that an operator asked for.
		if plan := e.Record.Plan; plan != nil && plan.Skip != "" {
			r.skipped.Add(1)
			continue
		}
		r.ledger.hold(e)
		source := e.sourcePartition()
		bySource[source] = append(bySource[source], e.Record)
	}
	for source, records := range bySource {
		if r.sources[source] == nil {
			r.sources[source] = r.dispatcher.Open(r.ledger)
		}
		r.dispatcher.Add(r.sources[source], records)
	}
	r.chunk, r.bytes = nil, 0
	return r.ledger.await(ctx, limit)
}

// keepNotes writes receipts and reports progress, for the last time once drained is closed.
func (r *redriver) keepNotes(ctx context.Context, drained <-chan struct{}) error {
	ticker := time.NewTicker(receiptInterval)
	defer ticker.Stop()
	for last := false; !last; {
		select {
		case <-ticker.C:
			r.plan.Report(r.progress())
		case <-drained:
			last = true
		}
		deadline, cancel := context.WithTimeout(ctx, receiptTimeout)
		err := r.writeReceipts(deadline, r.producer, r.ledger.takeFinished(), false)
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *redriver) progress() Progress {
	p := Progress{Read: r.seen.Load(), Total: r.topic.size(), Skipped: r.skipped.Load(), Left: r.chosen.left}
	stats := r.dispatcher.Stats()
	p.Acked, p.Forwarded = int64(stats.Verdicts[dispatcher.Ack]), int64(stats.Forwarded)
	for _, n := range stats.DeadLetters {
		p.FailedAgain += int64(n)
	}
	switch {
	case r.stages != nil && r.stages.Outage() != "":
		p.Waiting = r.stages.Outage()
	case stats.Health != dispatcher.Healthy:
		p.Waiting = fmt.Sprintf("the app is %s: %s", stats.Health, stats.HealthReason)
	case stats.Backoff > 0:
		p.Waiting = fmt.Sprintf("%d to be retried", stats.Backoff)
	}
	return p
}
