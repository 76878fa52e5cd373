package dlq

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
)

// A redrive holds its lock by being the only member of a consumer group. Kafka then frees the lock of one
// that was killed, and a newcomer's join waits for that.
var lockProperties = kafka.ConfigMap{
	"session.timeout.ms":    10_000,
	"heartbeat.interval.ms": 1000,
	"max.poll.interval.ms":  30_000,
	// A cooperative member that owns nothing does not leave when it is closed.
	"partition.assignment.strategy": "range",
}

func (q *Queue) lockGroup() string { return q.sub.Group + ".pushka.redrive" }

// lock waits for the lock, or fails if a live redrive has it. lost is called if Kafka takes it away.
func (q *Queue) lock(ctx context.Context, lost func(error)) (unlock func(), err error) {
	properties := maps.Clone(lockProperties)
	properties["group.id"], properties["auto.offset.reset"] = q.lockGroup(), "latest"
	consumer, err := q.cluster.Consumer(properties)
	if err != nil {
		return nil, err
	}
	// The member outlives ctx, because the lock must be held while the redrive drains.
	life, leave := context.WithCancel(context.WithoutCancel(ctx))
	joined := make(chan error, 1)
	var member sync.WaitGroup
	member.Go(func() {
		defer consumer.Close()
		q.stayMember(life, consumer, joined, lost)
	})
	unlock = func() {
		leave()
		member.Wait()
	}
	select {
	case err = <-joined:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(patience):
		err = fmt.Errorf("no answer for %v", patience)
	}
	if err != nil {
		err = q.cluster.Explain(fmt.Errorf("joining group %q, which keeps two redrives from running at once: %w", q.lockGroup(), err))
	} else {
		err = q.checkAlone(ctx)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// stayMember polls until life ends, and sends joined the outcome of joining.
func (q *Queue) stayMember(life context.Context, consumer *kafkaclient.Consumer, joined chan<- error, lost func(error)) {
	var once sync.Once
	report := func(err error) { once.Do(func() { joined <- err }) }
	err := consumer.Subscribe(q.receiptTopic(), func(c *kafka.Consumer, event kafka.Event) error {
		if _, assigned := event.(kafka.AssignedPartitions); assigned {
			report(nil)
			// The member reads nothing.
			return c.Assign([]kafka.TopicPartition{})
		}
		if c.AssignmentLost() && life.Err() == nil {
			lost(errors.New("this redrive was out of touch with Kafka for so long that another may have begun"))
		}
		return c.Unassign()
	})
	if err != nil {
		report(err)
		return
	}
	for life.Err() == nil {
		// A broker may not know yet of a topic that has just been created.
		if e, ok := consumer.Poll(pollMs).(kafka.Error); ok && !kafkaclient.IsConnection(e) && e.Code() != kafka.ErrUnknownTopicOrPart {
			report(e)
		}
	}
}

// checkAlone runs after joining, so that of two redrives that start together at least one sees the other.
func (q *Queue) checkAlone(ctx context.Context) error {
	group, err := q.cluster.Group(ctx, q.lockGroup())
	if err == nil && len(group.Members) != 1 {
		return fmt.Errorf("another redrive is running for group %q (group %q has %d members); wait for it to end, or stop it",
			q.sub.Group, q.lockGroup(), len(group.Members))
	}
	return err
}
