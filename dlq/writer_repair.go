package dlq

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
)

// repairEvery bounds how often failing writes lead to a look at the topic.
const repairEvery = 2 * time.Second

// repairer creates a dead-letter topic again that was deleted while it was in use.
type repairer struct {
	cluster *kafkaclient.Cluster
	sub     *config.Subscription

	// looking is held by the one write that is looking at the topic, and guards lookedAt.
	looking  sync.Mutex
	lookedAt time.Time
	// unusable points to what the last look found, if that takes an operator.
	unusable atomic.Pointer[error]
}

// repair follows a failed write, whatever its error: a missing topic may show only as a timeout.
func (r *repairer) repair(ctx context.Context) {
	if !r.looking.TryLock() {
		return
	}
	defer r.looking.Unlock()
	if time.Since(r.lookedAt) < repairEvery {
		return
	}
	if err := r.createIfMissing(ctx); errors.Is(err, ErrUnusable) {
		if r.unusable.Swap(&err) == nil {
			r.cluster.Log().Error("cannot use the dead-letter topic; keys with a dead letter wait", "error", err)
		}
	} else if err == nil {
		r.unusable.Store(nil)
	}
	r.lookedAt = time.Now()
}

func (r *repairer) createIfMissing(ctx context.Context) error {
	t := &destination{cluster: r.cluster, kind: forLetters, name: r.sub.DeadLetter.Topic}
	if err := t.checkAccess(ctx); !errors.Is(err, ErrMissing) {
		return err
	}
	topics, err := r.cluster.Resolve(ctx, r.sub)
	if err != nil {
		return err
	}
	return Ensure(ctx, r.cluster, t.name, kafkaclient.Names(topics))
}

// existing maps a hold's partition onto a topic that was recreated with fewer, as the reading of its letters does.
func (r *repairer) existing(ctx context.Context, partition *int32) *int32 {
	if partition == nil {
		return nil
	}
	topics, err := r.cluster.Topics(ctx, []string{r.sub.DeadLetter.Topic})
	if err != nil || topics[0].Partitions == 0 {
		return partition
	}
	return new(*partition % int32(topics[0].Partitions)) //nolint:gosec // Kafka counts them in 32 bits.
}
