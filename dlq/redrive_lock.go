package dlq

import (
	"context"
	"errors"
	"fmt"

	"github.com/pushka-sidecar/pushka/internal/kafka/grouplock"
)

func (q *Queue) lockGroup() string { return OrdersGroup(q.sub.Group) }

// lock keeps other redrives and discards out, or fails if a live one has the lock. lost is called if Kafka takes it away.
func (q *Queue) lock(ctx context.Context, lost func(error)) (lock *grouplock.Lock, unlock func(), err error) {
	lock, err = grouplock.Try(ctx, q.cluster, q.lockGroup(), q.receiptTopic())
	if errors.Is(err, grouplock.ErrHeld) {
		return nil, nil, fmt.Errorf("another redrive is running for group %q, as a member of group %q; wait for it to end, or stop it", q.sub.Group, q.lockGroup())
	} else if err != nil {
		return nil, nil, fmt.Errorf("taking the lock that keeps two redrives from running at once: %w", err)
	}
	released := make(chan struct{})
	go func() {
		select {
		case <-lock.Lost():
			lost(grouplock.ErrLost)
		case <-released:
		}
	}()
	return lock, func() {
		close(released)
		lock.Release()
	}, nil
}
