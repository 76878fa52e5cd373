package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// attemptTimeout bounds one try of an admin call, so that a dead broker cannot use up its patience.
	attemptTimeout = 5 * time.Second
	// patience is how long an admin call waits for the cluster to settle, as after a broker's restart.
	patience   = 30 * time.Second
	retryPause = 200 * time.Millisecond
)

var errTimedOut error = kafka.NewError(kafka.ErrTimedOut, "timed out", false)

// Admin lends the admin client until release is called, which must happen once.
func (c *Cluster) Admin() (admin *kafka.AdminClient, release func(), err error) {
	producer, release, err := c.admin.Borrow()
	if err != nil {
		return nil, nil, err
	}
	if admin, err = kafka.NewAdminClientFromProducer(producer); err != nil {
		release()
		return nil, nil, err
	}
	return admin, release, nil
}

// Call runs an admin call that is safe to repeat, and repeats it while the cluster is merely
// unsettled. It returns as soon as ctx ends, even if call does not, and explains its error.
func Call[T any](ctx context.Context, c *Cluster, call func(context.Context, *kafka.AdminClient) (T, error)) (T, error) {
	deadline := time.Now().Add(patience)
	for {
		result, err := attempt(ctx, c, call)
		if err == nil {
			c.reached.Store(true)
			c.journal.recovered()
			return result, nil
		}
		// A cluster that has never answered, and whose connections fail, is more likely misconfigured than restarting.
		hopeless := IsConnection(err) && !c.reached.Load() && c.journal.trouble() != ""
		if !isTransient(err) || hopeless || time.Now().After(deadline) {
			return result, c.Explain(err)
		}
		select {
		case <-ctx.Done():
			return result, c.Explain(cutShort(ctx, err))
		case <-time.After(retryPause):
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
	admin, release, err := c.Admin()
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, attemptTimeout, errTimedOut)
	defer cancel()

	var result T
	done := make(chan error, 1)
	// The loan keeps the client open for this goroutine, and the cluster's Close waits for the loan.
	go func() {
		defer release()
		var err error
		result, err = call(ctx, admin)
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return result, err
		}
	case <-ctx.Done():
	}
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
