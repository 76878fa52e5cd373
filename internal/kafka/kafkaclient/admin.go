package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/sleep"
)

const (
	// attemptTimeout bounds one try of an admin call, so that a dead broker cannot use up its patience.
	attemptTimeout = 5 * time.Second
	// patience is how long an admin call waits for the cluster to settle, as after a broker's restart.
	patience   = 30 * time.Second
	retryPause = 200 * time.Millisecond

	// librdkafka 2.16 crashes if it finds the coordinator for a call that it has timed out meanwhile. So
	// its own timeout is set to the maximum, and a client with a call that we gave up is closed long before:
	// after abandonedLife, which is enough to set up a connection, or to learn why that fails.
	libraryTimeoutMs = 300_000
	abandonedLife    = 15 * time.Second
)

var errTimedOut error = kafka.NewError(kafka.ErrTimedOut, "timed out", false)

// openAdmin derives the admin client from a producer, or once there is a group from a consumer that never
// subscribes. A standalone one would never serve its event queue, which grows with each error.
func (c *Cluster) openAdmin(spend func()) (*kafka.AdminClient, upkeep, error) {
	required := kafka.ConfigMap{"socket.timeout.ms": libraryTimeoutMs}
	group := c.adminGroup.Load()
	if group == nil {
		producer, care, err := c.openProducer(merge(nil, producerProperties(nil, c.properties), required), nil, spend)
		if err != nil {
			return nil, care, err
		}
		admin, _ := kafka.NewAdminClientFromProducer(producer) // fails only for a closed one
		return admin, care, nil
	}
	required["group.id"] = *group
	properties := c.untuned(required)
	onError := func(kafka.Error) {}
	if c.journal.answered.Load() && text(properties, "debug") == "" {
		// A client's log is polled ten times a second, for as long as the sidecar lives. It helps to find what
		// is wrong with a first connection; of later failures the client's errors say enough.
		properties[logsEnabled], properties["log_level"], onError = false, 0, c.journal.heard
	}
	consumer, err := c.newConsumer(properties)
	if err != nil {
		return nil, upkeep{}, err
	}
	admin, _ := kafka.NewAdminClientFromConsumer(consumer.Consumer) // fails only for a closed one
	return admin, upkeep{stale: consumer.stale, abort: func() {}, serve: func(unused <-chan struct{}) { consumer.idle(unused, onError) }}, nil
}

// idle serves the events of a consumer that never subscribes, and closes it once unused is closed.
func (c *Consumer) idle(unused <-chan struct{}, onError func(kafka.Error)) {
	defer c.Close()
	for tick := time.Tick(time.Second); ; {
		select {
		case <-unused:
			return
		case <-tick:
		}
		for event := c.Poll(0); event != nil; event = c.Poll(0) {
			if e, ok := event.(kafka.Error); ok {
				onError(e)
			}
		}
	}
}

// adoptGroup must precede any reading of a group's offsets: librdkafka 2.16 crashes if a client with no
// group of its own is told that a coordinator has moved. Any group will do, and is never joined; but the
// client looks up its coordinator, so it should be one that our ACLs allow.
func (c *Cluster) adoptGroup(group string) {
	c.adopting.Do(func() {
		c.adminGroup.Store(&group)
		c.admin.renew()
	})
}

// Call runs an admin call that is safe to repeat, and repeats it while the cluster is merely
// unsettled. It returns as soon as ctx ends, even if call does not, and explains its error.
// A call about a group must set no request timeout; and to read a group's offsets, use Committed.
func Call[T any](ctx context.Context, c *Cluster, call func(context.Context, *kafka.AdminClient) (T, error)) (T, error) {
	deadline := time.Now().Add(patience)
	for {
		result, err := attempt(ctx, c, call)
		if err == nil {
			c.journal.recovered()
			return result, nil
		}
		// A cluster that has never answered, and whose connections fail, is more likely misconfigured than restarting.
		hopeless := IsConnection(err) && !c.journal.answered.Load() && c.journal.trouble() != ""
		if !isTransient(err) || hopeless || time.Now().After(deadline) {
			return result, c.Explain(err)
		}
		if !sleep.For(ctx, retryPause) {
			return result, c.Explain(cutShort(ctx, err))
		}
	}
}

// cutShort returns ctx's error, together with the error that was being retried if that says more.
func cutShort(ctx context.Context, last error) error {
	if errors.Is(last, errTimedOut) || errors.Is(last, ctx.Err()) {
		return ctx.Err()
	}
	return fmt.Errorf("%w (%w)", last, ctx.Err())
}

func attempt[T any](ctx context.Context, c *Cluster, call func(context.Context, *kafka.AdminClient) (T, error)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	admin, err := c.admin.borrow()
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, attemptTimeout, errTimedOut)
	defer cancel()

	var result T
	done := make(chan error, 1)
	// The loan keeps the client open for this goroutine, and the cluster's Close waits for the loan.
	go func() {
		defer admin.loans.Done()
		var err error
		result, err = call(ctx, admin.client)
		if Code(err) == kafka.ErrNotCoordinator {
			// librdkafka would go on asking the broker that it remembers, for up to 15 minutes.
			admin.spend()
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return result, err
		}
	case <-ctx.Done():
	}
	time.AfterFunc(abandonedLife, admin.spend)
	if errors.Is(context.Cause(ctx), errTimedOut) {
		return none, errTimedOut
	}
	return none, ctx.Err()
}

// isTransient reports whether err is what a cluster says while leaders and coordinators move.
func isTransient(err error) bool {
	switch Code(err) {
	case kafka.ErrLeaderNotAvailable, kafka.ErrNotLeaderForPartition, kafka.ErrNotController, kafka.ErrNotCoordinator,
		kafka.ErrCoordinatorLoadInProgress, kafka.ErrCoordinatorNotAvailable, kafka.ErrWaitCoord, kafka.ErrOffsetNotAvailable,
		kafka.ErrFencedLeaderEpoch, kafka.ErrUnknownLeaderEpoch, kafka.ErrRequestTimedOut, kafka.ErrReplicaNotAvailable,
		kafka.ErrBrokerNotAvailable, kafka.ErrKafkaStorageError, kafka.ErrDestroyBroker:
		return true
	default:
		return IsConnection(err)
	}
}
