package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestMemoryIsBoundedWithABacklogThatCompressesAThousandfold(t *testing.T) {
	if harness.Race() {
		t.Skip("the race detector multiplies memory")
	}
	inCases(t, map[string]harness.Answer{"stalled app": harness.Busy(time.Hour), "quick app": harness.Ack}, func(t *testing.T, answer harness.Answer) {
		s := harness.New(t, harness.Options{
			Mode: harness.GRPCBatch, Partitions: 4, Unchecked: true, Forget: true, Rules: promise.Rules{MaxBytes: 256 << 20},
		})
		records, zeros := harness.Keyed(harness.Scaled(5000, 30_000), 4), make([]byte, 100_000)
		for i, r := range records {
			r.Partition, r.Value = int32(i%4), zeros
		}
		if err := testkafka.Produce(s.Kafka.NewClient(kgo.ProducerBatchCompression(kgo.ZstdCompression())), s.Topic, records...); err != nil {
			t.Fatal(err)
		}
		s.App.Handle(always(answer))
		sidecar := s.Start()
		s.Await("the buffer to fill, or the backlog to end", func() bool {
			view := sidecar.Status()
			return view.BufferBytes > view.BufferLimit*9/10 || view.Consumed == uint64(len(records))
		})
		time.Sleep(harness.Scaled(time.Second, 20*time.Second)) // time for the client's queue to fill
		peak := sidecar.Usage().PeakRSS
		t.Logf("peak RSS: %d MiB", peak>>20)
		s.History.Held(peak)
		s.Check(promise.BoundedMemory)
	})
}

func TestPartitionsThatStayAreDeliveredWhileOthersDrain(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 2, Settings: []string{"target.timeout: 4m"}})
	records := harness.Keyed(202, 202)
	for i, r := range records {
		r.Partition = int32(i % 2)
	}
	released := make(chan struct{})
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Offset == 0 {
			r.Wait(released)
		}
		return harness.Ack
	})
	s.Produce(records[:2]...)
	// With rebalance events, a partition waits for its calls however long they take.
	first := s.Start(s.OnRebalance())
	s.Await("a call on each partition", func() bool { return s.App.Counts().InFlight == 2 })
	s.Start()
	first.AwaitLog("giving up partitions")
	s.Produce(records[2:]...)
	s.AwaitAcked(100)
	close(released)
	s.Finish()
}

func TestLagAndMetricsShowWhatIsUnfinishedAndHowFarRetentionIs(t *testing.T) {
	t.Parallel()
	const total, waiting = 45_000, 15_000
	s := harness.New(t, harness.Options{Mode: harness.GRPCBatch, Unchecked: true, TopicSettings: []string{"retention.ms=7200000"}})
	s.App.Handle(only(harness.Busy(time.Hour), 30))
	records := everyThirdStuck(total + 30)
	s.Produce(records...)
	sidecar := s.Start()

	want := []string{fmt.Sprint("pushka_lag ", total), fmt.Sprint("pushka_unfinished ", waiting), "pushka_retention_margin 30", "pushka_retention_seconds 7200"}
	s.Await(fmt.Sprint("the metrics ", want), func() bool {
		_, page := sidecar.Get("/metrics")
		lines := strings.Split(regexp.MustCompile(`\{.*\}`).ReplaceAllString(page, ""), "\n")
		return !slices.ContainsFunc(want, func(line string) bool { return !slices.Contains(lines, line) })
	})
	sidecar.Stop()
	if text := operate(t, "lag", "--config="+s.Config()); !regexp.MustCompile(fmt.Sprintf(`%d +%d `, total, waiting)).MatchString(text) {
		t.Errorf("lag printed:\n%s", text)
	}
}
