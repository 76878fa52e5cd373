package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// member is one membership of a group, with one Kafka consumer. The goroutine that runs join is the poll
// goroutine: it alone polls, assigns, pauses and seeks, and others ask it to through do.
type member struct {
	*subscription
	consumer *kafkaclient.Consumer
	// staying ends when the member should leave; quit ends it, and gives the reason.
	staying context.Context //nolint:containedctx // The client's rebalance callback has no other way to get it.
	quit    context.CancelCauseFunc
	tasks   chan func()

	// parts is the poll goroutine's own, and published its sorted copy for everyone.
	parts     map[record.TopicPartition]*partition
	published atomic.Pointer[[]*partition]
	chunk     chunk
	// missing is the assigned partitions that do not exist, and so are not among parts.
	missing map[record.TopicPartition]bool
	// anyHeld says that some partition waits for room in the buffer, or for its next turn.
	anyHeld bool
	staging *staging

	// first is the topics that were there when the subscription began, and topics those there now.
	first  []kafkaclient.Topic
	topics atomic.Pointer[[]kafkaclient.Topic]

	// committing is held for the whole of a commit, and guards metadataLimit.
	committing    chan struct{}
	metadataLimit int
	// noRequests says that the log has told of the missing permission for operator requests.
	noRequests atomic.Bool
	idle       atomic.Value // string
	// lostAll holds from a loss of partitions until the next assignment.
	lostAll atomic.Bool
	// polledAt and changedAt are Unix nanoseconds: of the poll loop's last pass, and the last rebalance.
	polledAt, changedAt atomic.Int64
}

var errAppAbsent = rejoin(fmt.Sprintf("the app has been unreachable for %s, so other pods take over until it is back", absenceLimit))

// join takes part in the group until ctx ends, which is no error, or there is another reason to leave.
func (s *subscription) join(ctx context.Context, first []kafkaclient.Topic) error {
	topics, err := s.resolve(ctx)
	if err != nil || len(topics) == 0 {
		topics = first
	}
	consumer, err := s.cluster.Consumer(consumerDefaults(s.cfg.Group, s.buffer, partitionsOf(topics)))
	if err != nil {
		return err
	}
	m := &member{
		subscription: s, consumer: consumer, first: first, staging: newStaging(s.stages, s.dispatcher),
		tasks: make(chan func()), parts: map[record.TopicPartition]*partition{}, missing: map[record.TopicPartition]bool{},
		committing: make(chan struct{}, 1), metadataLimit: offsets.DefaultLimit,
	}
	m.staying, m.quit = context.WithCancelCause(ctx)
	defer m.quit(nil)
	m.topics.Store(&topics)
	m.polledAt.Store(time.Now().UnixNano())
	m.changedAt.Store(time.Now().UnixNano())
	s.member.Store(m)
	defer s.member.Store(nil)

	var helpers sync.WaitGroup
	// Commits go on through the drain, in case the process is killed before that ends.
	committing, stopCommitting := context.WithCancel(context.WithoutCancel(ctx))
	helpers.Go(func() { every(committing, commitEvery, m.commitChanges) })
	helpers.Go(func() { every(m.staying, time.Second, m.watchRequests) })
	helpers.Go(func() { every(m.staying, 2*time.Second, m.watchLag) })
	helpers.Go(func() { every(m.staying, time.Second, m.watchStanding) })
	helpers.Go(func() { every(m.staying, topicsEvery(s.cfg), m.watchTopics) })
	helpers.Go(func() { m.staging.run(m.staying) })

	m.settleStart(m.staying, topics)
	m.subscribe(topics)
	for m.staying.Err() == nil {
		m.burst()
	}
	m.handOver()
	stopCommitting()
	helpers.Wait()
	m.close()

	if reason := context.Cause(m.staying); !errors.Is(reason, context.Cause(ctx)) {
		return reason
	}
	return nil
}

func (m *member) subscribe(topics []kafkaclient.Topic) {
	m.log.Info("subscribing", "group", m.cfg.Group, "topics", kafkaclient.Names(topics))
	if err := m.consumer.SubscribeTopics(kafkaclient.Names(topics), m.rebalance); err != nil {
		m.quit(fmt.Errorf("subscribing to %v: %w", kafkaclient.Names(topics), m.cluster.Explain(err)))
	}
}

// handOver drains and commits while it goes on polling, so that the group's rebalances do not wait
// for us, and our commit is not refused for a generation that we never joined.
func (m *member) handOver() {
	if _, again := errors.AsType[rejoin](context.Cause(m.staying)); again {
		m.phase.Store(status.Joining)
	} else {
		m.phase.Store(status.Draining)
	}
	parts := m.owned()
	if m.broken() {
		m.release(parts, true)
		return
	}
	m.log.Info("draining", "partitions", len(parts))
	done := make(chan struct{})
	go func() {
		defer close(done)
		m.drain(parts)
	}()
	m.pollUntil(done)
	parts = m.owned()
	m.forget(parts)
	m.notify(dispatcher.Rebalance{Revoked: each(parts, nameOf)})
}

// pollUntil serves rebalances and drops records until done is closed.
func (m *member) pollUntil(done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		default:
		}
		m.polledAt.Store(time.Now().UnixNano())
		if _, record := m.consumer.Poll(10).(*kafka.Message); record {
			// With the client's queue left full, nothing more is fetched.
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// close leaves the group and releases the consumer.
func (m *member) close() {
	if errors.Is(context.Cause(m.staying), errAppAbsent) {
		// Even a static member, which otherwise keeps its partitions, hands them over.
		if err := m.consumer.Unsubscribe(); err != nil {
			m.log.Debug("unsubscribing", "error", err)
		}
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		// Closing during a commit would crash. A commit that Kafka does not answer ends at the client's
		// own timeouts, and this goroutine with it.
		m.committing <- struct{}{}
		if err := m.consumer.Close(); err != nil {
			m.log.Warn("leaving the group", "error", err)
		}
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}

// closeTimeout is a little more than the client's own bound on closing.
const closeTimeout = 3500 * time.Millisecond

// fatal is an error after which the client does nothing more.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

func (m *member) broken() bool {
	_, broken := errors.AsType[fatal](context.Cause(m.staying))
	return broken
}

// onError handles an error that the client reports through Poll.
func (m *member) onError(e kafka.Error) {
	err := m.explain(e)
	switch code := e.Code(); {
	case code == kafka.ErrUnreleasedInstanceID:
		// After a crash, our own earlier membership holds the id until its session times out.
		m.faults.note(joining, err)
		m.quit(fatal{rejoin(err.Error())})
	case code == kafka.ErrGroupIDNotFound:
		// The group was deleted after our session had timed out. A new member creates it again.
		m.quit(fatal{rejoin(err.Error())})
	case e.IsFatal():
		m.quit(fatal{err})
	case code == kafka.ErrInconsistentGroupProtocol, code == kafka.ErrInvalidSessionTimeout:
		m.quit(fmt.Errorf("cannot join %w", err))
	case kafkaclient.IsConnection(e), code == kafka.ErrUnknownTopicOrPart, code == kafka.ErrUnknownTopic, code == kafka.ErrUnknownPartition:
		// The watchers find these too, and also see when they are over.
	default:
		m.chunk.afterError = true
		m.faults.note(consuming, err)
		if code == kafka.ErrBadMsg || code == kafka.ErrNotImplemented {
			m.refetch()
		}
	}
}

// explain names the group, topic, setting or grant that an error from the consumer is about.
func (m *member) explain(err error) error {
	return m.cluster.ExplainMember(err, m.cfg.Group, *m.topics.Load())
}

// consuming is the activity whose faults come through Poll. They are over once records or partitions come.
const consuming = "consume"

// joining is the activity whose faults outlast a member. They are over once the group takes one in.
const joining = "join the group"

// do runs task on the poll goroutine, unless ctx ends first.
func (m *member) do(ctx context.Context, task func()) {
	done := make(chan struct{})
	select {
	case m.tasks <- func() { defer close(done); task() }:
		<-done
	case <-ctx.Done():
	}
}

// owned returns the assigned partitions, sorted. A nil member has none.
func (m *member) owned() []*partition {
	if m == nil {
		return nil
	}
	if parts := m.published.Load(); parts != nil {
		return *parts
	}
	return nil
}

func (m *member) publish() {
	parts := slices.SortedFunc(maps.Values(m.parts), func(a, b *partition) int {
		return cmp.Or(cmp.Compare(a.name.Topic, b.name.Topic), cmp.Compare(a.name.Partition, b.name.Partition))
	})
	m.published.Store(&parts)
	m.chunk.part = nil
}

// drainTimeout is the configured one, unless the group would give up on us sooner.
func (m *member) drainTimeout() time.Duration {
	pollInterval := 5 * time.Minute
	if ms, err := strconv.Atoi(m.process.Kafka.Properties["max.poll.interval.ms"]); err == nil {
		pollInterval = time.Duration(ms) * time.Millisecond
	}
	return min(m.process.DrainTimeout, pollInterval-pollInterval/10)
}

// live fails if the poll loop has stood still for longer than any of its waits can last.
func (m *member) live() error {
	if still := time.Since(time.Unix(0, m.polledAt.Load())); still > m.process.DrainTimeout+locateTimeout+time.Minute {
		return fmt.Errorf("the poll loop has not turned for %s", still.Round(time.Second))
	}
	return nil
}
