package e2e

import (
	"encoding/binary"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/sidecar/status"
	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestAOneWorkerAppIsNotTimedOutOnDefaultLimits(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode})
		records := harness.Scaled(160, 1000)
		s.Produce(harness.Keyed(records, records)...)
		const cost = 50 * time.Millisecond
		// The worker keeps a schedule, so that a busy machine does not make it slower than it is meant to be.
		var mu sync.Mutex
		var freeAt time.Time
		s.App.Handle(func(r *harness.Record) harness.Answer {
			mu.Lock()
			freeAt = slices.MaxFunc([]time.Time{freeAt, r.At}, time.Time.Compare).Add(cost)
			left := time.Until(freeAt)
			mu.Unlock()
			time.Sleep(left)
			return harness.Ack
		})
		// The quick run leaves a busy machine more slack. All its records at once would still take 8 s.
		sidecar := s.Start(harness.Scaled("target.timeout: 6s", "target.timeout: 2s"))
		s.Finish()
		if timeouts := sidecar.Status().Verdicts["timeout"]; timeouts > 0 {
			t.Errorf("%d deliveries timed out", timeouts)
		}
	})
}

func TestAHealthySlowAppReachesTheCeiling(t *testing.T) {
	inModes(t, []harness.Mode{harness.HTTPSingle, harness.GRPCStream}, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 4})
		s.Produce(harness.Keyed(4000, 4000)...)
		s.App.Handle(taking(harness.Scaled(500*time.Millisecond, 10*time.Second)))
		s.Start("concurrency.max: 256")
		s.Await("256 at once", func() bool { return s.App.Counts().Peak >= 256 })
		s.App.Handle(nil)
		s.Finish()
		if peak := s.App.Counts().Peak; peak > 256 {
			t.Errorf("the app had %d at once", peak)
		}
	})
}

// padded returns Keyed records, each with a header of this size.
func padded(n, keys, size int) []*kgo.Record {
	records, padding := harness.Keyed(n, keys), []kgo.RecordHeader{{Key: "padding", Value: make([]byte, size)}}
	for _, r := range records {
		r.Headers = padding
	}
	return records
}

func anyFull(view status.View) bool {
	return slices.ContainsFunc(view.Partitions, func(p status.Partition) bool { return p.Full })
}

func TestAStuckKeyThatFillsItsPartitionLeavesOtherPartitionsFlowing(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 2})
	clog, flow := padded(300, 1, 10_000), padded(300, 50, 10_000)
	for i := range clog {
		clog[i].Partition, flow[i].Partition = 0, 1
	}
	stuck := s.Produce(clog...)[0]
	s.History.Stuck(stuck)
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.ID == stuck {
			return harness.Busy(100 * time.Millisecond)
		}
		return harness.Ack
	})
	// With an ordering_key the stuck key gets no cursor.
	sidecar := s.Start("buffer: 1MiB", "ordering_key: key")
	s.Await("the partition to fill", func() bool { return anyFull(sidecar.Status()) })
	s.Produce(flow...)
	s.AwaitAcked(len(flow))
	s.Check()
	s.App.Handle(nil)
	s.Finish()
}

func TestNoPartitionStaysPausedAfterARebalanceWithAFullBuffer(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 4, Settings: []string{"buffer: 1MiB"}})
	s.Produce(padded(4000, 4000, 1000)...)
	s.App.Handle(always(harness.Busy(100 * time.Millisecond)))
	first := s.Start()
	s.Await("the buffer to fill", func() bool { return anyFull(first.Status()) })
	second := s.Start()
	s.AwaitShared(first, second)
	second.Stop()
	s.AwaitShared(first)
	s.App.Handle(nil)
	s.Finish()
}

func TestASmallBufferIsRefilledWithoutSecondLongGaps(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Mode: harness.GRPCBatch, Partitions: 2})
	const refills = 40
	s.Produce(padded(refills*250, 500, 4000)...)
	s.Start("buffer: 1MiB")
	s.Finish()
	gaps, deliveries := 0, s.App.Deliveries()
	for i, d := range deliveries[1:] {
		if d.At.Sub(deliveries[i].At) > 900*time.Millisecond {
			gaps++
		}
	}
	// A busy machine can cause a few. The fault causes one at each refill.
	if gaps > refills/4 {
		t.Errorf("%d gaps in about %d refills", gaps, refills)
	}
}

// pour produces n records with distinct keys and values of this size, which compress about ten to one.
func pour(s *harness.Scene, n, size int) {
	const chunk = 20_000
	value := append(incompressible(size/10), make([]byte, size-size/10)...)
	for first := 0; first < n; first += chunk {
		records := make([]*kgo.Record, min(chunk, n-first))
		for i := range records {
			copy(value, incompressible(size/10))
			records[i] = &kgo.Record{Partition: testkafka.ByKey, Key: binary.AppendUvarint(nil, uint64(first+i)), Value: slices.Clone(value)}
		}
		s.Produce(records...)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	if harness.Race() {
		t.Skip("the race detector multiplies memory")
	}
	bounded := func(t *testing.T, mode harness.Mode) *harness.Scene {
		return harness.New(t, harness.Options{Mode: mode, Partitions: 12, Unchecked: true, Rules: promise.Rules{MaxBytes: 256 << 20}})
	}
	check := func(t *testing.T, s *harness.Scene, sidecar *harness.Sidecar) {
		peak := sidecar.Usage().PeakRSS
		t.Logf("peak RSS: %d MiB", peak>>20)
		s.History.Held(peak)
		s.Check(promise.BoundedMemory)
	}
	inCases(t, map[string]func(*testing.T){
		"stalled app": func(t *testing.T) {
			s := bounded(t, harness.GRPCSingle)
			pour(s, harness.Scaled(300_000, 1_600_000), 1000)
			s.App.Handle(always(harness.Hang))
			// The sidecar reads far ahead only once calls have timed out.
			sidecar := s.Start("target.timeout: " + harness.Scaled("1s", "30s"))
			s.Await("the buffer to fill", func() bool { return anyFull(sidecar.Status()) })
			time.Sleep(harness.Scaled(2*time.Second, 40*time.Second)) // time for the client's queue to fill
			check(t, s, sidecar)
		},
		"distinct keys": func(t *testing.T) {
			s := bounded(t, harness.GRPCBatch)
			pour(s, harness.Scaled(300_000, 10_000_000), 10)
			sidecar := s.Start()
			s.Kafka.AwaitNoLag(s.Group, s.Topic)
			check(t, s, sidecar)
		},
	}, func(t *testing.T, test func(*testing.T)) { test(t) })
}
