package harness

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/sidecar/status"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// Feed produces about so many Keyed records a second until stop is called or the test ends. produced counts them.
func (s *Scene) Feed(perSecond, keys int) (produced *atomic.Int64, stop func()) {
	const ticksPerSecond = 20
	ctx, cancel := context.WithCancel(context.Background())
	client := s.Kafka.NewClient()
	produced = new(atomic.Int64)
	var feeder sync.WaitGroup
	feeder.Go(func() {
		began := time.Now()
		for tick := time.Tick(time.Second / ticksPerSecond); ctx.Err() == nil; <-tick {
			// After a stall it catches up, a second's worth at a time.
			next, due := int(produced.Load()), int(time.Since(began).Seconds()*float64(perSecond))
			records := keyed(next, min(due-next, perSecond), keys)
			if err := testkafka.Produce(client, s.Topic, records...); err != nil {
				s.t.Errorf("feeding %s: %v", s.Topic, err)
				return
			}
			s.Expect(records...)
			produced.Add(int64(len(records)))
		}
	})
	stop = func() {
		cancel()
		feeder.Wait()
	}
	s.t.Cleanup(stop)
	return produced, stop
}

// AwaitProgress waits until the app has acked n more records.
func (s *Scene) AwaitProgress(n int) {
	s.t.Helper()
	s.AwaitAcked(s.App.Acked() + n)
}

// AwaitShared waits until these sidecars have the topic's partitions between them, evenly.
func (s *Scene) AwaitShared(members ...*Sidecar) {
	s.t.Helper()
	partitions := len(s.Kafka.Ends(s.Topic))
	s.Await("the members to share the partitions", func() bool {
		owned, shares := map[int32]bool{}, make([]int, len(members))
		total := 0
		for i, member := range members {
			view := member.Status()
			if view.Phase != status.Running {
				return false
			}
			for _, p := range view.Partitions {
				owned[p.Partition] = true
			}
			shares[i] = len(view.Partitions)
			total += shares[i]
		}
		return len(owned) == partitions && total == partitions && slices.Max(shares)-slices.Min(shares) <= 1
	})
}
