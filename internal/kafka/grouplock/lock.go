// Package grouplock is a lock among processes that share only Kafka. Its holder is the only member of a
// consumer group, so Kafka frees the lock of a process that was killed.
//
// A member that finds itself alone after it has joined holds the lock until it leaves. Of members that
// find each other, the one that began first stays and the others leave.
package grouplock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

var (
	// ErrHeld means that another process has the lock, or is ahead in asking for it.
	ErrHeld = errors.New("another process holds the lock")
	// ErrLost means that Kafka ended the holder's membership.
	ErrLost = errors.New("this command was out of touch with Kafka for so long that another may have begun")
)

const (
	lookEvery = 100 * time.Millisecond
	// yieldWithin is ample for a later member to find that it must leave. One that stays holds the lock.
	yieldWithin = 15 * time.Second
	// clientPrefix is followed by the time at which a process began to ask, so that client ids sort by it.
	clientPrefix = "pushka-lock-"
)

// Lock is a lock that is held. Release must follow.
type Lock struct{ *member }

// Try takes the lock, or fails with ErrHeld. It waits only for a holder that was killed. The member
// subscribes to topic, which must exist, and reads nothing from it.
func Try(ctx context.Context, c *kafkaclient.Cluster, group, topic string) (*Lock, error) {
	return try(ctx, c, group, topic, newClientID())
}

// Acquire is Try that waits for its turn. If ctx ends meanwhile, it fails with ErrHeld.
func Acquire(ctx context.Context, c *kafkaclient.Cluster, group, topic string) (*Lock, error) {
	for clientID, held := newClientID(), false; ; held = true {
		// Joining while the lock is held would make its holder rebalance.
		description, err := c.Group(ctx, group)
		if err == nil {
			err = kafkaclient.Allowed(description.AuthorizedOperations, kafka.ACLOperationRead, "group", group)
		}
		var lock *Lock
		if err == nil && len(description.Members) > 0 {
			err = ErrHeld
		} else if err == nil {
			lock, err = try(ctx, c, group, topic, clientID)
		}
		switch {
		case err != nil && held && ctx.Err() != nil:
			return nil, ErrHeld
		case !errors.Is(err, ErrHeld):
			return lock, err
		}
		sleep.For(ctx, lookEvery)
	}
}

func newClientID() string {
	return fmt.Sprintf("%s%016d-%s", clientPrefix, time.Now().UnixMicro(), rand.Text()[:8])
}

func try(ctx context.Context, c *kafkaclient.Cluster, group, topic, clientID string) (*Lock, error) {
	m, err := join(ctx, c, group, topic, clientID)
	if err != nil {
		return nil, c.Explain(fmt.Errorf("joining group %q: %w", group, err))
	}
	if err := m.awaitAlone(ctx, clientID); err != nil {
		m.leave()
		return nil, err
	}
	return &Lock{m}, nil
}

func (m *member) awaitAlone(ctx context.Context, clientID string) error {
	ahead := func(other kafka.MemberDescription) bool {
		return other.ClientID < clientID || !strings.HasPrefix(other.ClientID, clientPrefix)
	}
	for deadline := time.Now().Add(yieldWithin); ; sleep.For(ctx, lookEvery) {
		members, err := m.members(ctx)
		switch {
		case err != nil || len(members) == 1:
			return err
		case slices.ContainsFunc(members, ahead) || time.Now().After(deadline):
			return ErrHeld
		}
	}
}

// Check asks Kafka whether the lock is still held.
func (l *Lock) Check(ctx context.Context) error {
	_, err := l.members(ctx)
	return err
}

// Lost is closed when the client learns that the lock is no longer held.
func (l *Lock) Lost() <-chan struct{} { return l.lost }

// Commit stores offsets in the lock's own group. While the lock is held, Kafka takes them from nobody else.
func (l *Lock) Commit(ctx context.Context, commits map[kafkaclient.TP]kafkaclient.Commit) error {
	for {
		if l.consumer.MemberID() != l.id {
			return ErrLost
		}
		err := l.commit(ctx, commits)
		// A process that has just asked for the lock makes the group rebalance.
		rebalancing := slices.Contains([]kafka.ErrorCode{kafka.ErrRebalanceInProgress, kafka.ErrIllegalGeneration}, kafkaclient.Code(err))
		if err == nil {
			return nil
		} else if !rebalancing || !sleep.For(ctx, lookEvery) {
			return l.cluster.Explain(fmt.Errorf("committing offsets for group %q: %w", l.group, err))
		}
	}
}

// Release frees the lock.
func (l *Lock) Release() { l.leave() }
