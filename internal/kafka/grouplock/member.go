package grouplock

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
)

const (
	pollMs = 20
	// joinWithin covers the session of a member that was killed, which a join waits for.
	joinWithin = time.Minute
	// leaveWithin bounds the wait for a commit that Kafka does not answer.
	leaveWithin = 5 * time.Second
)

// member is a membership of the lock's group.
type member struct {
	cluster  *kafkaclient.Cluster
	group    string
	consumer *kafkaclient.Consumer
	// id is the member id that the group gave us. It is set before join returns.
	id   string
	lost chan struct{}

	stop    context.CancelFunc
	stopped chan struct{}
	// commits counts those in flight, during which the consumer must stay open.
	commits sync.WaitGroup
}

// join returns once the group has taken the member in. The member outlives ctx.
func join(ctx context.Context, c *kafkaclient.Cluster, group, topic, clientID string) (*member, error) {
	consumer, err := c.UntunedConsumer(kafka.ConfigMap{
		"group.id": group, "client.id": clientID,
		"session.timeout.ms": 10_000, "heartbeat.interval.ms": 200, "max.poll.interval.ms": 30_000,
		// An eager member may decline the partitions that it is given.
		"partition.assignment.strategy": "range",
	})
	if err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	m := &member{cluster: c, group: group, consumer: consumer, lost: make(chan struct{}), stop: stop, stopped: make(chan struct{})}
	joined := make(chan error, 1)
	go func() {
		defer close(m.stopped)
		defer consumer.Close()
		defer m.commits.Wait()
		err := m.subscribe(life, topic)
		if joined <- err; err == nil {
			m.stay(life)
		}
	}()
	select {
	case err = <-joined:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(joinWithin):
		err = fmt.Errorf("no answer for %v", joinWithin)
	}
	if err != nil {
		m.leave()
		return nil, err
	}
	return m, nil
}

// subscribe polls until the first assignment.
func (m *member) subscribe(life context.Context, topic string) error {
	assigned := false
	err := m.consumer.Subscribe(topic, func(c *kafka.Consumer, event kafka.Event) error {
		if _, ok := event.(kafka.AssignedPartitions); ok {
			assigned = true
			return c.Assign([]kafka.TopicPartition{})
		}
		return c.Unassign()
	})
	for ; err == nil && !assigned; err = life.Err() {
		// A broker may not know yet of a topic that has just been created.
		if e, ok := m.consumer.Poll(pollMs).(kafka.Error); ok && !kafkaclient.IsConnection(e) && e.Code() != kafka.ErrUnknownTopicOrPart {
			return e
		}
	}
	m.id = m.consumer.MemberID()
	return err
}

// stay polls until life ends. A member that the group has dropped gets another id when it joins again.
func (m *member) stay(life context.Context) {
	for life.Err() == nil {
		m.consumer.Poll(pollMs)
		if m.consumer.MemberID() != m.id {
			close(m.lost)
			// The consumer stays open, since its owner may still use it.
			_ = m.consumer.Unsubscribe()
			<-life.Done()
		}
	}
}

func (m *member) leave() {
	m.stop()
	select {
	case <-m.stopped:
	case <-time.After(leaveWithin):
	}
}

// members returns the group's members, or ErrLost if we are not among them.
func (m *member) members(ctx context.Context) ([]kafka.MemberDescription, error) {
	description, err := m.cluster.Group(ctx, m.group)
	if err == nil && !slices.ContainsFunc(description.Members, func(d kafka.MemberDescription) bool { return d.ConsumerID == m.id }) {
		return nil, ErrLost
	}
	return description.Members, err
}

// commit may return at the end of ctx while the commit goes on, since the client's commits have no timeout.
func (m *member) commit(ctx context.Context, commits map[kafkaclient.TP]kafkaclient.Commit) error {
	result := make(chan error, 1)
	m.commits.Go(func() { result <- m.consumer.Commit(commits) })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
