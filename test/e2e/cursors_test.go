package e2e

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// hotRecords returns n records of this size that take turns among so many keys, all in partition 0.
func hotRecords(n, keys, size int) []*kgo.Record {
	records, value := make([]*kgo.Record, n), incompressible(size)
	for i := range records {
		records[i] = &kgo.Record{Key: []byte("hot-" + strconv.Itoa(i%keys)), Value: value}
	}
	return records
}

func isHot(r *harness.Record) bool { return strings.HasPrefix(string(r.Key), "hot-") }

// slowWhenHot has an app take its time over the hot keys, and counts its acks of all others.
func slowWhenHot(s *harness.Scene, d time.Duration) (others *atomic.Int64) {
	others = new(atomic.Int64)
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if isHot(r) {
			r.Sleep(d)
		} else {
			others.Add(1)
		}
		return harness.Ack
	})
	return others
}

func cursors(sidecar *harness.Sidecar) (n int) {
	for _, p := range sidecar.Status().Partitions {
		n += p.Cursors
	}
	return n
}

// The hot keys' backlog is ten times the buffer, and would take them minutes.
func TestHotKeysNeverBlockTheirPartition(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Settings: []string{"buffer: 1MiB"}})
		others := slowWhenHot(s, 50*time.Millisecond)
		s.Produce(hotRecords(9000, 3, 1000)...)
		passBy := func() {
			t.Helper()
			want := others.Load() + 50
			s.Produce(harness.Keyed(50, 10)...)
			s.Await("the other keys' records", func() bool { return others.Load() >= want })
			s.Await("their commit", func() bool { return s.Commit(0).Covers(s.Kafka.Ends(s.Topic)[0]-1, []byte("key-9")) })
		}
		first := s.Start()
		passBy()
		if view := first.Status(); cursors(first) != 3 || view.Partitions[0].Unfinished < 5000 || view.Partitions[0].Unfinished > 9000 {
			t.Errorf("the status has %+v", view.Partitions)
		}
		first.Stop()
		second := s.Start("kafka.properties.group.instance.id: pod")
		passBy()
		if repeats := s.App.Counts().Repeats; repeats > 0 {
			t.Errorf("the handover repeated %d records", repeats)
		}
		second.Kill()
		third := s.Start("kafka.properties.group.instance.id: pod")
		passBy()

		s.App.Handle(nil)
		s.Produce(hotRecords(300, 3, 1000)...)
		s.Finish()
		s.Await("the cursors to end", func() bool { return cursors(third) == 0 })
	})
}

func TestManyStuckKeysWithLongBacklogsLetOthersByAndThenCatchUp(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Mode: harness.GRPCStream, Settings: []string{"buffer: 2MiB"}})
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if isHot(r) {
			return harness.Busy(time.Second)
		}
		return harness.Ack
	})
	s.Produce(hotRecords(30_000, 300, 100)...)
	s.Produce(harness.Keyed(100, 100)...)
	s.Start()
	s.AwaitAcked(100)
	s.App.Handle(nil)
	s.Finish()
}

func TestACursorWhoseRecordsRetentionRemovedGoesOnFromWhatIsLeft(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Mode: harness.GRPCBatch, Unchecked: true, Settings: []string{"buffer: 1MiB"}})
	var last, others atomic.Int64
	var stuck atomic.Bool
	stuck.Store(true)
	s.App.Handle(func(r *harness.Record) harness.Answer {
		switch {
		case !isHot(r):
			others.Add(1)
		case stuck.Load():
			return harness.Busy(0)
		case r.Offset < last.Swap(r.Offset):
			t.Errorf("%v is out of order", r.ID)
		}
		return harness.Ack
	})
	s.Produce(append(hotRecords(4000, 1, 1000), harness.Keyed(1, 1)...)...)
	sidecar := s.Start()
	s.Await("the other key's record", func() bool { return others.Load() > 0 })
	if _, err := s.Kafka.Admin.DeleteRecords(t.Context(), kadm.Offsets{s.Topic: {0: {Topic: s.Topic, At: 3900}}}); err != nil {
		t.Fatal(err)
	}
	stuck.Store(false)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	sidecar.AwaitLog("retention removed", `"to":3900`)
	if expired, acks := int(sidecar.Status().Expired), s.App.Counts().Acks; last.Load() != 3999 || expired+acks != 4001 {
		t.Errorf("%d records expired, and %d were acked up to %d", expired, acks, last.Load())
	}
}

func TestASeekDropsTheCursors(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Unchecked: true, Settings: []string{"buffer: 1MiB"}})
	slowWhenHot(s, 100*time.Millisecond)
	s.Produce(hotRecords(4000, 1, 1000)...)
	sidecar := s.Start()
	s.Await("a cursor", func() bool { return cursors(sidecar) == 1 })
	operate(t, "seek", "--config", sidecar.Config, "--to=latest")
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	before := s.App.Counts().Acks
	s.Produce(hotRecords(1, 1, 10)...)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	if acks := s.App.Counts().Acks; acks != before+1 || acks > 1000 || cursors(sidecar) != 0 {
		t.Errorf("%d acks before the new record and %d with it", before, acks)
	}
}

// This is a measurement, so it runs only at full size: 2 GB on four slow keys, on default settings.
func TestOtherKeysPassTwoGigabytesAtTheSpeedOfABareRead(t *testing.T) {
	if harness.Scaled(true, false) {
		t.Skip("set PUSHKA_TEST_FULL=1")
	}
	const backlog, size, cost = 2_000_000, 1000, 20 * time.Millisecond
	kafka := testkafka.Start(t)
	topic := kafka.Topic(1)
	for range backlog / 20_000 {
		kafka.Produce(topic, hotRecords(20_000, 4, size)...)
	}
	for name, protocol := range protocols {
		t.Run(name, func(t *testing.T) {
			kafka.Produce(topic, harness.Keyed(1, 1)...)
			bare := bareRead(t, kafka, topic)
			s := harness.New(t, harness.Options{Kafka: kafka, Topic: topic, Unchecked: true, Rules: promise.Rules{MaxBytes: 256 << 20},
				Settings: []string{protocol}})
			app := &hotKeyApp{t: t, cost: cost}
			s.App.Handle(app.handle)
			sidecar := s.Start()
			s.Await("the first hot record", func() bool { return app.hot.Load() > 0 })
			began, end := time.Now(), kafka.Ends(topic)[0]
			s.Await("the other key's record", func() bool { return app.other.Load() == end-1 })
			if took := time.Since(began); took > 2*bare {
				t.Errorf("the other key waited %v, and a bare read takes %v", took, bare)
			} else {
				t.Logf("the other key waited %v, and a bare read takes %v", took, bare)
			}

			for _, end := range []func(){func() { sidecar.Stop() }, func() { sidecar.Kill() }, nil} {
				app.measure(s)
				s.History.Held(sidecar.Usage().PeakRSS)
				t.Logf("peak RSS: %d MiB", sidecar.Usage().PeakRSS>>20)
				if end != nil {
					end()
					app.restarted.Add(1)
					sidecar = s.Start()
					s.Await("the new member", func() bool { return len(sidecar.Status().Partitions) > 0 })
				}
			}
			s.Check(promise.BoundedMemory)
		})
	}
}

// bareRead times another client's read of a whole topic.
func bareRead(t *testing.T, kafka *testkafka.Cluster, topic string) time.Duration {
	t.Helper()
	client, left := kafka.NewClient(kgo.ConsumeTopics(topic)), kafka.Ends(topic)[0]
	defer client.Close()
	began := time.Now()
	for left > 0 && t.Context().Err() == nil {
		left -= int64(client.PollFetches(t.Context()).NumRecords())
	}
	return time.Since(began)
}

// hotKeyApp checks the order of four hot keys without keeping a history.
type hotKeyApp struct {
	t    *testing.T
	cost time.Duration
	// hot counts the hot keys' acks, and busy the time spent on them. other is the latest offset of another key.
	hot, busy, other, restarted atomic.Int64
	// next is the offset that each key expects, and seen the restarts as of its last record.
	next, seen [4]atomic.Int64
}

func (a *hotKeyApp) handle(r *harness.Record) harness.Answer {
	if !isHot(r) {
		a.other.Store(r.Offset)
		return harness.Ack
	}
	key := r.Offset % 4
	expected, restarted := max(a.next[key].Swap(r.Offset+4), key), a.seen[key].Swap(a.restarted.Load()) != a.restarted.Load()
	if r.Offset > expected || r.Offset < expected && !restarted {
		a.t.Errorf("%v came in place of offset %d", r.ID, expected)
	}
	began := time.Now()
	r.Sleep(a.cost)
	a.busy.Add(int64(time.Since(began)))
	a.hot.Add(1)
	return harness.Ack
}

// measure requires that new records of other keys come within a second, and that the hot keys are kept busy meanwhile.
func (a *hotKeyApp) measure(s *harness.Scene) {
	a.t.Helper()
	began, busy := time.Now(), a.busy.Load()
	var waits []time.Duration
	for time.Since(began) < 20*time.Second {
		sent, id := time.Now(), s.Produce(harness.Keyed(1, 1)...)[0]
		s.Await("another key's record", func() bool { return a.other.Load() == id.Offset })
		waits = append(waits, time.Since(sent))
		time.Sleep(100 * time.Millisecond)
	}
	share := float64(a.busy.Load()-busy) / 4 / float64(time.Since(began))
	if a.t.Logf("other keys waited %v at most; the hot keys ran at %.0f%% of their ideal rate", slices.Max(waits), 100*share); slices.Max(waits) > time.Second || share < 0.9 {
		a.t.Error("that is too slow")
	}
}
