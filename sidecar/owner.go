package sidecar

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

// owner runs a subscription's membership.Machine against the clock, and is its Host.
type owner struct {
	*subscription
	// life ends the requests to Kafka that are under way when the subscription has finished.
	life context.Context //nolint:containedctx // A Host's methods take none.
	end  context.CancelFunc
	// noRequests says that the log has told of the missing permission for operator requests.
	noRequests atomic.Bool

	// mu guards the rest. It comes before the dispatcher's lock.
	mu      sync.Mutex
	machine *membership.Machine
	timer   *time.Timer
	// deliveries has the partitions that are ours, and unended those that may have calls under way.
	deliveries map[record.TopicPartition]*delivery
	unended    map[*membership.Partition]*delivery
	// pauses keeps a recreated topic paused.
	pauses start.Pauses
	// stepped is signalled after each event.
	stepped sync.Cond
}

func newOwner(s *subscription) *owner {
	o := &owner{subscription: s, deliveries: map[record.TopicPartition]*delivery{}, unended: map[*membership.Partition]*delivery{}}
	o.life, o.end = context.WithCancel(context.Background())
	o.stepped.L = &o.mu
	o.machine = membership.New(o, membership.Settings{
		DrainTimeout: s.process.DrainTimeout, ByKafkaKey: s.cfg.OrderingKey == "",
		// An app that hears of rebalances relies on having no record of a revoked partition.
		WaitForCalls: s.cfg.Target.OnRebalance != "",
	}, s.log)
	o.timer = time.AfterFunc(time.Hour, func() { o.step((*membership.Machine).Tick) })
	o.timer.Stop()
	return o
}

// step gives the machine an event.
func (o *owner) step(event func(*membership.Machine, time.Time)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	event(o.machine, now)
	if at, due := o.machine.WakeAt(now); due {
		o.timer.Reset(at.Sub(now))
	}
	o.stepped.Broadcast()
}

// await waits while the machine is busy with something. Its deadlines bound that.
func (o *owner) await(busy func(*membership.Machine) bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for busy(o.machine) {
		o.stepped.Wait()
	}
}

// owned returns the partitions' deliveries, sorted.
func (o *owner) owned() []*delivery {
	o.mu.Lock()
	defer o.mu.Unlock()
	return each(o.machine.Owned(), func(name record.TopicPartition) *delivery { return o.deliveries[name] })
}

// delivery returns nil unless the partition is ours.
func (o *owner) delivery(name record.TopicPartition) *delivery {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.deliveries[name]
}

func (o *owner) keepPauses(starts start.Starts) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, d := range o.deliveries {
		o.pauses.Remember(name, d.From.Paused)
	}
	o.pauses.Apply(starts)
}

func (o *owner) Start(p *membership.Partition) {
	d := newDelivery(o.subscription, p)
	if old := o.deliveries[p.Name]; old != nil && old.From.Topic == p.From.Topic {
		d.setEnd(old.end.Load())
	}
	o.deliveries[p.Name], o.unended[p] = d, d
}

func (o *owner) Stop(parts []*membership.Partition) { o.dispatcher.Stop(o.stopReading(parts)...) }

func (o *owner) Idle(p *membership.Partition) bool {
	return o.dispatcher.Idle(o.unended[p].lanes)
}

func (o *owner) Running(p *membership.Partition) []int64 {
	return o.dispatcher.Running(o.unended[p].lanes)
}

func (o *owner) Settle(p *membership.Partition, ended map[int64]bool) []int64 {
	return o.dispatcher.Settle(o.unended[p].lanes, ended)
}

func (o *owner) End(parts []*membership.Partition) {
	o.dispatcher.Abandon(o.stopReading(parts)...)
	for _, p := range parts {
		delete(o.unended, p)
	}
}

func (o *owner) stopReading(parts []*membership.Partition) []*dispatcher.Partition {
	return each(parts, func(p *membership.Partition) *dispatcher.Partition {
		d := o.unended[p]
		d.stopReading()
		return d.lanes
	})
}

func (o *owner) Released(parts []*membership.Partition) {
	for _, p := range parts {
		delete(o.deliveries, p.Name)
		o.pauses.Remember(p.Name, p.From.Paused)
	}
}

func (o *owner) Commit(id int, commits map[record.TopicPartition]kafkaclient.Commit) {
	// Partitions are owned only while there is a member.
	member := o.member.Load()
	go func() {
		err := member.commit(commits)
		if err != nil {
			o.commitErrors.Add(1)
		}
		if kafkaclient.Code(err) == kafka.ErrUnknownTopicOrPart {
			o.followTopicsOf(commits)
		}
		if !duringRebalance(err) && o.member.Load() == member {
			o.faults.note("commit", err)
		}
		o.step(func(m *membership.Machine, now time.Time) { m.Committed(now, id, err) })
	}()
}

// followTopicsOf finds the topic that a commit failed for, which would otherwise hold up the others' last commit.
func (o *owner) followTopicsOf(commits map[record.TopicPartition]kafkaclient.Commit) {
	ctx, cancel := context.WithTimeout(o.life, adminTimeout)
	defer cancel()
	names := map[string]bool{}
	for name := range commits {
		names[name.Topic] = true
	}
	// If this fails, the next commit leads here again.
	topics, _ := o.describe(ctx, slices.Collect(maps.Keys(names)))
	for _, topic := range topics {
		o.followTopic(topic)
	}
}

// duringRebalance reports whether a commit's error is one that rebalances cause, and cure.
func duringRebalance(err error) bool {
	code := kafkaclient.Code(err)
	return membership.Evicted(err) || code == kafka.ErrRebalanceInProgress || code == kafka.ErrIllegalGeneration || code == kafka.ErrStaleMemberEpoch
}

func (o *owner) ReadRequests(names []record.TopicPartition) {
	go func() {
		ctx, cancel := context.WithTimeout(o.life, adminTimeout)
		defer cancel()
		standing, err := requests.Read(ctx, o.cluster, o.cfg.Group, names)
		if forbidden := errors.Is(err, requests.ErrForbidden); forbidden && !o.noRequests.Swap(true) {
			o.log.Info("pushka seek, pause and resume cannot reach this sidecar", "error", err)
		} else if !forbidden && err != nil {
			o.log.Debug("reading operator requests", "error", err)
		}
		o.step(func(m *membership.Machine, now time.Time) { m.Requested(now, standing) })
	}()
}

// each maps a slice.
func each[From, To any](all []From, convert func(From) To) []To {
	converted := make([]To, len(all))
	for i, one := range all {
		converted[i] = convert(one)
	}
	return converted
}
