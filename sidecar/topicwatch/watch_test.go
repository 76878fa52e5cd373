package topicwatch

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

// cluster has one topic, and takes delay to describe it.
type cluster struct {
	id           atomic.Value
	delay, asked atomic.Int64
}

func watch(t *testing.T) (*Watch, *cluster) {
	c := new(cluster)
	c.id.Store("first")
	c.delay.Store(int64(20 * time.Millisecond))
	w := New(func(ctx context.Context, names []string) ([]kafkaclient.Topic, error) {
		c.asked.Add(1)
		if !sleep.For(ctx, time.Duration(c.delay.Load())) {
			return nil, ctx.Err()
		}
		return []kafkaclient.Topic{{Name: names[0], ID: c.id.Load().(string)}}, nil
	})
	go w.Run(t.Context())
	return w, c
}

// waited returns the topic's id, and how long that took.
func waited(t *testing.T, w *Watch) (string, time.Duration) {
	began := time.Now()
	return w.Source(t.Context(), "orders").ID, time.Since(began)
}

func TestASteadyReaderNeverWaitsAndLearnsOfANewTopicInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, c := watch(t)
		waited(t, w)
		for i := range 1000 {
			if i == 500 {
				c.id.Store("second")
			}
			if id, wait := waited(t, w); wait > 0 || i < 500 && id != "first" || i >= 550 && id != "second" {
				t.Fatalf("at %d: %s, after %s", i, id, wait)
			}
			time.Sleep(10 * time.Millisecond)
		}
		if asked := c.asked.Load(); asked > 51 {
			t.Errorf("the cluster was asked %d times in ten seconds", asked)
		}
	})
}

func TestAQuietTopicCostsNothingAndIsDescribedBeforeItsNextRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, c := watch(t)
		waited(t, w)
		c.id.Store("second")
		time.Sleep(time.Hour)
		if id, _ := waited(t, w); id != "second" || c.asked.Load() != 2 {
			t.Errorf("got %s, after %d questions", id, c.asked.Load())
		}
	})
}

func TestAClusterThatDoesNotAnswerIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, c := watch(t)
		waited(t, w)
		c.delay.Store(int64(time.Hour))
		for _, want := range []time.Duration{patience, 0, 0} {
			time.Sleep(time.Second)
			if id, wait := waited(t, w); id != "first" || wait != want {
				t.Errorf("got %s after %s, want a wait of %s", id, wait, want)
			}
		}
	})
}

func TestALaggingBrokerDoesNotBringAReplacedTopicBack(t *testing.T) {
	w := New(nil)
	var topics []kafkaclient.Topic
	for _, id := range []string{"first", "second", "first"} {
		topics = []kafkaclient.Topic{{Name: "orders", ID: id}}
		w.Note(topics, time.Now())
	}
	if topics[0].ID != "second" || w.Latest("orders").ID != "second" {
		t.Errorf("got %+v and %+v", topics[0], w.Latest("orders"))
	}
}
