package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// member is one Kafka consumer in the subscription's group. It fetches nothing: it tells the owner of
// rebalances, and carries the commits. The goroutine that runs join alone polls and subscribes.
type member struct {
	*subscription
	consumer *kafkaclient.Consumer
	// life ends when the member should leave; quit ends it, and gives the reason.
	life context.Context //nolint:containedctx // The client's rebalance callback has no other way to get it.
	quit context.CancelCauseFunc

	// first is the topics that were there when the subscription began, and topics those there now.
	first  []kafkaclient.Topic
	topics atomic.Pointer[[]kafkaclient.Topic]
	// resubscribe says that the names of the topics have changed.
	resubscribe atomic.Bool

	// assigning keeps handOver from missing partitions that are being started. It guards unstarted.
	assigning sync.Mutex
	unstarted map[record.TopicPartition]*unstarted
	// inUse is held for reading by each commit, because closing the consumer during one would crash.
	inUse sync.RWMutex
	idle  atomic.Value // string
	// lostAll holds from a loss of partitions until the next assignment.
	lostAll atomic.Bool
	// polledAt and changedAt are Unix nanoseconds: of the last poll, and the last rebalance.
	polledAt, changedAt atomic.Int64
}

const (
	// A poll ends at once for a rebalance, but nothing else can end it.
	pollWait        = 400 * time.Millisecond
	leavingPollWait = 10 * time.Millisecond
	// closeTimeout is a little more than the client's own bound on closing.
	closeTimeout = 3500 * time.Millisecond
)

var errAppAbsent = rejoin(fmt.Sprintf("the app has been unreachable for %s, so other pods take over until it is back", absenceLimit))

// join takes part in the group until ctx ends, which is no error, or there is another reason to leave.
func (s *subscription) join(ctx context.Context, first []kafkaclient.Topic) error {
	topics, err := s.resolve(ctx)
	if err != nil || len(topics) == 0 {
		topics = first
	}
	consumer, err := s.cluster.Member(s.cfg.Group, s.instance, s.longestRebalance())
	if err != nil {
		return err
	}
	m := &member{subscription: s, consumer: consumer, first: first, unstarted: map[record.TopicPartition]*unstarted{}}
	m.life, m.quit = context.WithCancelCause(ctx)
	defer m.quit(nil)
	m.topics.Store(&topics)
	m.polledAt.Store(time.Now().UnixNano())
	m.changedAt.Store(time.Now().UnixNano())
	s.member.Store(m)
	defer s.member.Store(nil)

	var watchers sync.WaitGroup
	watchers.Go(func() { every(m.life, 2*time.Second, m.watchLag) })
	watchers.Go(func() { every(m.life, 2*time.Second, m.watchRetention) })
	watchers.Go(func() { every(m.life, time.Second, m.watchStanding) })
	watchers.Go(func() { every(m.life, retryPause, m.startWaiting) })
	watchers.Go(func() { every(m.life, topicsEvery(s.cfg), m.watchTopics) })

	var handedOver atomic.Bool
	watchers.Go(func() {
		<-m.life.Done()
		m.handOver()
		handedOver.Store(true)
	})

	m.settleStart(m.life, topics)
	m.resubscribe.Store(true)
	for m.life.Err() == nil {
		if m.resubscribe.Swap(false) {
			m.subscribe()
		}
		m.poll(pollWait)
	}
	// Without these polls the group's rebalances would wait for us, and refuse our last commit.
	for !handedOver.Load() {
		m.poll(leavingPollWait)
	}
	watchers.Wait()
	m.close()

	if reason := context.Cause(m.life); !errors.Is(reason, context.Cause(ctx)) {
		return reason
	}
	return nil
}

// longestRebalance is the most time that the member spends between two polls.
func (s *subscription) longestRebalance() time.Duration {
	return s.process.DrainTimeout + locateTimeout + readStatesTimeout + time.Minute
}

func (m *member) subscribe() {
	topics := kafkaclient.Names(*m.topics.Load())
	m.log.Info("subscribing", "group", m.cfg.Group, "topics", topics)
	if err := m.consumer.SubscribeTopics(topics, m.rebalance); err != nil {
		m.quit(fmt.Errorf("subscribing to %v: %w", topics, m.cluster.Explain(err)))
	}
}

func (m *member) poll(wait time.Duration) {
	m.polledAt.Store(time.Now().UnixNano())
	if e, failed := m.consumer.Poll(int(wait.Milliseconds())).(kafka.Error); failed {
		m.onError(e)
	}
}

// handOver gives up every partition, once the member's life has ended.
func (m *member) handOver() {
	m.assigning.Lock()
	owned := each(m.owner.owned(), nameOf)
	m.setUnstarted(slices.Collect(maps.Keys(m.unstarted)), nil)
	m.assigning.Unlock()
	if _, again := errors.AsType[rejoin](context.Cause(m.life)); again {
		m.phase.Store(status.Joining)
	} else {
		m.phase.Store(status.Draining)
		defer m.watchCompany()()
	}
	if !m.broken() {
		m.log.Info("draining", "partitions", len(owned))
	}
	m.giveUp(owned, m.broken())
}

// close leaves the group and releases the consumer.
func (m *member) close() {
	var lateCalls bool
	m.owner.step(func(machine *membership.Machine, _ time.Time) {
		machine.Left()
		lateCalls = machine.HasLateCalls()
	})
	if lateCalls || errors.Is(context.Cause(m.life), errAppAbsent) {
		// We will not be back soon. So even a static member, which otherwise keeps its partitions, hands them over.
		if err := m.consumer.Unsubscribe(); err != nil {
			m.log.Debug("unsubscribing", "error", err)
		}
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		// A commit that Kafka does not answer ends at the client's own timeouts, and this goroutine with it.
		m.inUse.Lock()
		defer m.inUse.Unlock()
		if err := m.consumer.Close(); err != nil {
			m.log.Warn("leaving the group", "error", err)
		}
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}

// commit waits for Kafka's answer, without a timeout.
func (m *member) commit(commits map[record.TopicPartition]kafkaclient.Commit) error {
	if !m.inUse.TryRLock() {
		return context.Canceled
	}
	defer m.inUse.RUnlock()
	err := m.explain(m.consumer.Commit(commits))
	if kafkaclient.IsFatal(err) {
		m.onFatal(err)
	} else if err == nil {
		m.faults.note(consuming, nil)
	}
	return err
}

// fatal is an error after which the client does nothing more.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

func (m *member) broken() bool {
	_, broken := errors.AsType[fatal](context.Cause(m.life))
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
		m.onFatal(err)
	case code == kafka.ErrInconsistentGroupProtocol, code == kafka.ErrInvalidSessionTimeout:
		m.quit(fmt.Errorf("cannot join %w", err))
	case !watchedFor(e) && code != kafka.ErrTopicAuthorizationFailed:
		m.faults.note(consuming, err)
	}
}

// explain names the group, topic, setting or grant that an error from the consumer is about.
func (m *member) explain(err error) error {
	return m.cluster.ExplainMember(err, m.cfg.Group, *m.topics.Load())
}

// consuming is the activity whose faults come through Poll. They are over once partitions come, or a commit passes.
const consuming = "consume"

// onFatal ends the process, unless the member has only fenced itself. It does so with a request that names
// its instance, and is sent after its session has ended.
func (m *member) onFatal(err error) {
	if code := kafkaclient.Code(err); (code == kafka.ErrFencedInstanceID || code == kafka.ErrFatal) && (m.lostAll.Load() || m.consumer.OwnInstance()) {
		err = rejoin("a request of our last session was refused")
	}
	m.quit(fatal{err})
}

// joining is the activity whose faults outlast a member. They are over once the group takes one in.
const joining = "join the group"

// live fails if the member has not polled for longer than any of its waits can last.
func (m *member) live() error {
	if still := time.Since(time.Unix(0, m.polledAt.Load())); still > m.longestRebalance() {
		return fmt.Errorf("the poll loop has not turned for %s", still.Round(time.Second))
	}
	return nil
}
