package upgrade

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
)

func TestARollingUpgradeAndItsRollbackLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]harness.Options{
		"cooperative": {Mode: harness.HTTPSingle},
		"consumer":    {Mode: harness.GRPCBatch, Settings: []string{harness.ConsumerProtocol}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			roll(t, released(t), options)
		})
	}
}

// roll replaces a released member by one of this build, and that by a released one again. Each pair shares the group
// for a while, so partitions move both ways when a member joins and when one leaves.
func roll(t *testing.T, binary string, options harness.Options) {
	const keys, poison = 120, 97
	options.Partitions = 4
	s := harness.New(t, options)
	// One key of each partition waits throughout, so that every handover depends on the metadata.
	var healed atomic.Bool
	s.App.Handle(func(r *harness.Record) harness.Answer {
		switch i := r.Index(); {
		case r.Offset == 0 && !healed.Load():
			return harness.Busy(time.Second)
		case i%poison == poison-1:
			return harness.Reject("poison")
		case i%20 == 0 && r.Attempt == 1:
			return harness.Retry("flaky")
		}
		r.Sleep(20 * time.Millisecond / time.Duration(r.CallSize))
		return harness.Ack
	})
	produced, stop := s.Feed(200, keys)
	member := s.StartBinary(binary)
	awaitWorkOnEveryPartition(s, options.Partitions, member)
	for _, next := range []string{harness.Binary(t), binary} {
		successor := s.StartBinary(next)
		s.AwaitShared(member, successor)
		awaitWorkOnEveryPartition(s, options.Partitions, member, successor)
		member.Stop()
		member = successor
		awaitWorkOnEveryPartition(s, options.Partitions, member)
	}
	stop()
	healed.Store(true)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	letters, counts := len(s.Check()), s.App.Counts()
	if records := int(produced.Load()); letters != records/poison || counts.Acks != records-letters || counts.Abandoned > 0 {
		t.Errorf("%d records ended as %d dead letters and %+v", records, letters, counts)
	}
}

// awaitWorkOnEveryPartition waits until each of the members, and each partition, has had new deliveries.
func awaitWorkOnEveryPartition(s *harness.Scene, partitions int, members ...*harness.Sidecar) {
	const enough = 10
	before := len(s.App.Deliveries())
	s.Await("work on every partition", func() bool {
		owners, counts, worked := map[promise.Owner]bool{}, map[int32]int{}, 0
		for _, d := range s.App.Deliveries()[before:] {
			owners[d.Owner] = true
			if counts[d.Partition]++; counts[d.Partition] == enough {
				worked++
			}
		}
		return worked == partitions && len(owners) == len(members)
	})
}
