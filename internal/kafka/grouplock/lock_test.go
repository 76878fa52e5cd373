package grouplock_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/grouplock"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestHoldersTakeTurnsAndLoseNoUpdate(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers, Properties: map[string]string{"group.protocol": "consumer", "client.id": "mine"}})
	group, counter := k.Name("lock"), kafkaclient.TP{Topic: k.Topic(1)}
	const askers = 6
	var holders atomic.Int32
	var all sync.WaitGroup
	for range askers {
		all.Go(func() {
			lock, err := grouplock.Acquire(t.Context(), c, group, counter.Topic)
			if err != nil {
				t.Error(err)
				return
			}
			defer lock.Release()
			if holders.Add(1) > 1 {
				t.Error("two hold the lock")
			}
			defer holders.Add(-1)
			before, readErr := c.Committed(t.Context(), group, nil)
			writeErr := lock.Commit(t.Context(), map[kafkaclient.TP]kafkaclient.Commit{counter: {Offset: before[counter].Offset + 1, Epoch: -1}})
			if err := errors.Join(readErr, writeErr); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got := k.Committed(group, counter.Topic)[0].At; got != askers {
		t.Errorf("the counter is %d, want %d", got, askers)
	}
}

func TestAHolderKeepsOthersOutUntilKafkaDropsIt(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	c, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	group, topic := k.Name("lock"), k.Topic(1)
	commits := map[kafkaclient.TP]kafkaclient.Commit{{Topic: topic}: {Offset: 1, Epoch: -1}}
	lock, err := grouplock.Try(t.Context(), c, group, topic)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Release()
	brief, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, waitErr := grouplock.Acquire(brief, c, group, topic)
	_, tryErr := grouplock.Try(t.Context(), c, group, topic)
	if !errors.Is(waitErr, grouplock.ErrHeld) || !errors.Is(tryErr, grouplock.ErrHeld) || c.Commit(t.Context(), group, commits) == nil {
		t.Errorf("others got %v and %v, or could commit", waitErr, tryErr)
	}
	if err := errors.Join(lock.Check(t.Context()), lock.Commit(t.Context(), commits)); err != nil {
		t.Fatalf("the holder got %v", err)
	}

	k.RemoveMembers(group)
	select {
	case <-lock.Lost():
	case <-time.After(testkafka.Patience):
		t.Fatal("the holder did not learn of its loss")
	}
	if checkErr, commitErr := lock.Check(t.Context()), lock.Commit(t.Context(), commits); !errors.Is(checkErr, grouplock.ErrLost) || !errors.Is(commitErr, grouplock.ErrLost) {
		t.Errorf("got %v and %v", checkErr, commitErr)
	}
}
