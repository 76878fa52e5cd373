package e2e

import (
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

const longCallPartitions = 4

// startLongCalls starts a sidecar, and returns once it has a call on each partition that lasts until release is
// closed. Each has another record of its key behind it. The call on partition 0 then fails.
func startLongCalls(t *testing.T, options harness.Options) (s *harness.Scene, first *harness.Sidecar, release chan struct{}) {
	t.Helper()
	options.Partitions, options.Settings = longCallPartitions, append(options.Settings, "target.timeout: 15m")
	s, release = harness.New(t, options), make(chan struct{})
	var running atomic.Int32
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Offset > 0 || r.Owner > 1 {
			return harness.Ack
		}
		running.Add(1)
		if r.Wait(release); r.Partition == 0 {
			return harness.Retry("failed at the end")
		}
		return harness.Ack
	})
	for partition := range int32(longCallPartitions) {
		s.Produce(&kgo.Record{Partition: partition, Key: []byte("long")}, &kgo.Record{Partition: partition, Key: []byte("long")})
	}
	first = s.Start()
	s.Await("the long calls", func() bool { return running.Load() == longCallPartitions })
	return s, first, release
}

func wantEachCallOnce(t *testing.T, s *harness.Scene) {
	t.Helper()
	s.Finish()
	if counts := s.App.Counts(); counts.Abandoned > 0 || counts.Deliveries != s.App.Acked()+1 {
		t.Errorf("the app has %+v, want one delivery for each of %d records, and one that failed", counts, s.App.Acked())
	}
}

func TestPartitionsMoveWhileTheirLongCallsGoOn(t *testing.T) {
	inCases(t, map[string]harness.Options{
		"cooperative": {Mode: harness.HTTPSingle},
		"consumer":    {Mode: harness.GRPCStream, Settings: []string{harness.ConsumerProtocol}},
		"range":       {Mode: harness.GRPCSingle, Settings: []string{"kafka.properties.partition.assignment.strategy: range"}},
	}, func(t *testing.T, options harness.Options) {
		s, first, release := startLongCalls(t, options)
		end := time.Now().Add(harness.Scaled(0, 10*time.Minute))
		_, stop := s.Feed(40, 20)
		second := s.Start()
		s.AwaitShared(first, second)
		s.AwaitProgress(40)
		first.Signal(syscall.SIGTERM)
		s.Await("every partition to move", func() bool { return len(second.Status().Partitions) == longCallPartitions })
		s.AwaitProgress(40)
		stop()
		time.Sleep(time.Until(end)) // the length of the calls
		if first.Exited() {
			t.Error("the sidecar did not wait for its calls")
		}
		close(release)
		if code := first.Wait(); code != 0 {
			t.Errorf("exit code %d", code)
		}
		wantEachCallOnce(t, s)

		var longest time.Duration
		last := map[int32]time.Time{}
		for _, d := range s.App.Deliveries() {
			if before, ok := last[d.Partition]; ok && string(d.Key) != "long" {
				longest = max(longest, d.At.Sub(before))
			}
			if string(d.Key) != "long" {
				last[d.Partition] = d.At
			}
		}
		// The quick run leaves a busy machine more slack.
		if t.Logf("other keys waited %v at most", longest); longest > harness.Scaled(30*time.Second, 10*time.Second) {
			t.Fail()
		}
	})
}

func TestAReportOutlastsEveryMember(t *testing.T) {
	t.Parallel()
	s, first, release := startLongCalls(t, harness.Options{})
	second := s.Start()
	s.AwaitShared(first, second)
	second.Stop()
	first.Signal(syscall.SIGTERM)
	close(release)
	first.Wait()
	s.Start()
	wantEachCallOnce(t, s)
}

func TestWithoutTheGrantForReportsAHandoverWaitsAndSaysWhy(t *testing.T) {
	t.Parallel()
	cluster := testkafka.StartFake(t)
	cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Group: "jobs.pushka.calls.0", Err: kerr.GroupAuthorizationFailed, Count: -1})
	s, first, release := startLongCalls(t, harness.Options{Kafka: cluster, Group: "jobs"})
	second := s.Start()
	first.AwaitLog("a handover waits", `grant Read.*jobs\.pushka\.calls\.`)
	if slices.ContainsFunc(s.App.Deliveries(), func(d *harness.Record) bool { return d.Owner == second.Owner }) {
		t.Error("a partition has moved")
	}
	close(release)
	s.AwaitShared(first, second)
	s.App.Handle(nil)
	s.Finish()
}
