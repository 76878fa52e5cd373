// Package keeper does the I/O of a subscription's held keys: it stores holds in the commits, reads their letters
// back, fetches operators' orders and writes receipts. dispatcher/holds decides what is to be done.
package keeper

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/sleep"
	"github.com/pushka-sidecar/pushka/internal/stages"
)

const (
	// Holds are looked at every busyPause while there are any, and looked for every idlePause.
	busyPause = 50 * time.Millisecond
	idlePause = 200 * time.Millisecond
	// errandPause is the wait between two rounds of orders and receipts.
	errandPause = 400 * time.Millisecond
	// Access to the dead-letter topic is checked this often, and sooner while it is missing.
	accessEvery, refusedEvery = time.Minute, 4 * time.Second
	requestTimeout            = 25 * time.Second
)

// The activities, as they complete "cannot".
const (
	readingLetters  = "read the letters of held keys"
	readingOrders   = "read the orders of pushka dlq redrive and discard"
	writingReceipts = "note released keys"
)

// Options are what a Keeper works with.
type Options struct {
	Subscription *config.Subscription
	Dispatcher   *dispatcher.Dispatcher
	Producer     *producer.Producer
	// Stages is nil if the subscription uses none.
	Stages *stages.Stages
	// Budget bounds the bytes of the letters that are in memory.
	Budget int64
	Log    *slog.Logger
	// Note takes the outcome of each try at an activity, and nil once it is not needed.
	Note func(activity string, err error)
}

// Keeper serves one subscription.
type Keeper struct {
	Options
	cluster *kafkaclient.Cluster
	queue   *dlq.Queue

	access atomic.Pointer[holds.Access]
	// Only runErrands uses toldOfReceipts.
	toldOfReceipts bool
}

// New returns a Keeper that does nothing until Run.
func New(opts Options) *Keeper {
	cluster := opts.Producer.Cluster()
	k := &Keeper{Options: opts, cluster: cluster, queue: dlq.NewQueue(cluster, opts.Subscription, nil, opts.Log)}
	k.access.Store(&holds.Access{})
	return k
}

// Run works until ctx ends. CheckAccess should come before the first partition is assigned.
func (k *Keeper) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { k.watchAccess(ctx) })
	for sleep.Beat(ctx, idlePause) {
		if k.tend() {
			k.serve(ctx)
		}
	}
}

// tend reports whether there are holds.
func (k *Keeper) tend() (active bool) {
	k.Dispatcher.Holds(func(s *dispatcher.Scheduler, now time.Time) { active = s.TendHolds(now, *k.access.Load()) })
	return active
}

// serve works for as long as there are holds.
func (k *Keeper) serve(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { k.bringLetters(ctx) })
	helpers.Go(func() { k.runErrands(ctx) })
	// This loop waits for nothing else, because the holds take a gap in it for a frozen process.
	for sleep.For(ctx, busyPause) && k.tend() {
	}
	stop()
	helpers.Wait()
	for _, activity := range []string{readingLetters, readingOrders, writingReceipts} {
		k.Note(activity, nil)
	}
}

func (k *Keeper) watchAccess(ctx context.Context) {
	for checkedAt := time.Now(); sleep.Beat(ctx, refusedEvery); {
		if time.Since(checkedAt) > accessEvery || k.access.Load().Refusal != "" {
			k.CheckAccess(ctx)
			checkedAt = time.Now()
		}
	}
}

// CheckAccess finds out whether letters can be read back. If Kafka does not say, what was known stands.
func (k *Keeper) CheckAccess(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A topic that is missing will be created by the first write.
	_, _ = k.describe(ctx)
}

// describe fails unless the dead-letter topic may be read.
func (k *Keeper) describe(ctx context.Context) (kafkaclient.Topic, error) {
	topic, err := k.cluster.TopicFor(ctx, k.Subscription.DeadLetter.Topic, kafka.ACLOperationRead)
	if err == nil {
		k.access.Store(&holds.Access{Topic: topic.Fingerprint()})
	}
	k.noteRefusal(err)
	return topic, err
}

func (k *Keeper) noteRefusal(err error) {
	if !errors.Is(err, kafkaclient.ErrNotAllowed) && kafkaclient.Code(err) != kafka.ErrTopicAuthorizationFailed {
		return
	}
	denied := kafkaclient.Denied(kafka.ACLOperationRead, "topic", k.Subscription.DeadLetter.Topic)
	before := k.access.Swap(&holds.Access{Topic: k.access.Load().Topic, Refusal: "dead letters cannot be read back: " + denied.Error()})
	if before.Refusal == "" && k.Subscription.DeadLetter.Hold != config.HoldNone {
		k.Log.Warn("dead letters cannot be read back, so a record that would hold its key waits in the source", "error", denied)
	}
}

func (k *Keeper) runErrands(ctx context.Context) {
	for sleep.For(ctx, errandPause) {
		var held []record.TopicPartition
		var closed []record.HoldID
		k.Dispatcher.Holds(func(s *dispatcher.Scheduler, _ time.Time) { held, closed = s.HeldPartitions(), s.ClosedHolds() })
		errand, cancel := context.WithTimeout(ctx, requestTimeout)
		k.note(ctx, readingOrders, k.followOrders(errand, held))
		k.note(ctx, writingReceipts, k.writeReceipts(errand, closed))
		cancel()
	}
}

// note leaves out the errors that come of stopping.
func (k *Keeper) note(ctx context.Context, activity string, err error) {
	if ctx.Err() == nil {
		k.Note(activity, err)
	}
}

func (k *Keeper) followOrders(ctx context.Context, held []record.TopicPartition) error {
	if len(held) == 0 {
		return nil
	}
	group := dlq.OrdersGroup(k.Subscription.Group)
	commits, err := k.cluster.Committed(ctx, group, held)
	if kafkaclient.Code(err) == kafka.ErrGroupAuthorizationFailed {
		return kafkaclient.Denied(kafka.ACLOperationDescribe, "group", group)
	}
	var orders []holds.Order
	for _, commit := range commits {
		orders = append(orders, holds.DecodeOrders(commit.Metadata)...)
	}
	if len(orders) > 0 {
		k.Dispatcher.Holds(func(s *dispatcher.Scheduler, now time.Time) { s.FollowOrders(now, orders) })
	}
	return err
}

func (k *Keeper) writeReceipts(ctx context.Context, closed []record.HoldID) error {
	if len(closed) == 0 {
		return nil
	}
	err := k.queue.NoteEnded(ctx, k.Producer, closed)
	if err != nil && !errors.Is(err, dlq.ErrUnusable) {
		return err
	}
	// Holds that waited for a receipt for ever would in the end leave no room for new ones.
	if err != nil && !k.toldOfReceipts {
		k.Log.Warn("keys have been released, but pushka dlq list will go on showing their letters as pending", "error", err)
	}
	k.toldOfReceipts = err != nil
	k.Dispatcher.Holds(func(s *dispatcher.Scheduler, _ time.Time) { s.ForgetHolds(closed) })
	return nil
}
