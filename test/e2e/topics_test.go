package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

const quickMetadata = "kafka.properties.topic.metadata.refresh.interval.ms: 1000"

var protocols = map[string]string{"classic": "kafka.properties.group.protocol: classic", "consumer": "kafka.properties.group.protocol: consumer"}

// fresh returns records of a recreated topic, spread over its partitions.
func fresh(n, partitions int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i % partitions), Key: []byte("key-" + strconv.Itoa(i%partitions)), Value: []byte("fresh")}
	}
	return records
}

func freshDeliveries(s *harness.Scene) (offsets map[int32][]int64, n int) {
	offsets = map[int32][]int64{}
	for _, d := range s.App.Deliveries() {
		if string(d.Value) == "fresh" {
			offsets[d.Partition], n = append(offsets[d.Partition], d.Offset), n+1
		}
	}
	return offsets, n
}

// wantFreshOnce waits for the records from fresh, and requires that each partition's came once, in order.
func wantFreshOnce(t *testing.T, s *harness.Scene, records int) {
	t.Helper()
	s.Await("the new topic's records", func() bool { _, n := freshDeliveries(s); return n >= records })
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	delivered, n := freshDeliveries(s)
	for partition, offsets := range delivered {
		for i, offset := range offsets {
			if offset != int64(i) {
				t.Fatalf("delivery %d of partition %d was offset %d; there were %d for %d records", i, partition, offset, n, records)
			}
		}
	}
}

func recreate(s *harness.Scene, partitions int) {
	s.Kafka.DeleteTopic(s.Topic)
	s.Kafka.CreateTopic(s.Topic, partitions)
}

func TestOffsetsCopiedToAMirrorGoOnAsCheckAndLagSay(t *testing.T) {
	// MirrorMaker copies the offset and the metadata, and no leader epoch.
	inCases(t, map[string]bool{"by MirrorMaker, on the way back": false, "with their leader epochs": true}, func(t *testing.T, withEpoch bool) {
		source := harness.New(t, harness.Options{})
		source.Produce(harness.Keyed(40, 10)...)
		sidecar := source.Start()
		source.Finish()
		sidecar.Stop()

		mirror := harness.New(t, harness.Options{})
		copied := source.Kafka.Committed(source.Group, source.Topic)[0]
		copied.Topic = mirror.Topic
		if !withEpoch {
			copied.LeaderEpoch = -1
			earlier := mirror.Start()
			mirror.AwaitShared(earlier)
			earlier.Stop()
		}
		records := harness.Keyed(50, 10)
		mirror.Kafka.Produce(mirror.Topic, records...)
		mirror.Expect(records[40:]...)
		mirror.Kafka.CommitOffset(mirror.Group, copied)
		config := "--config=" + mirror.Config()
		if text, lag := operate(t, "check", config), groupLag(t, config); !strings.Contains(text, "another cluster, with a backlog of 10 ") || lag.Total != 10 {
			t.Errorf("the lag is %d, and check printed:\n%s", lag.Total, text)
		}
		mirror.Start()
		mirror.Finish()
		if got := mirror.App.Counts().Deliveries; got != 10 {
			t.Errorf("%d deliveries, want 10", got)
		}
	})
}

func TestACommitThatOutlivedItsTopicStartsOverAsCheckAndLagSay(t *testing.T) {
	inCases(t, protocols, func(t *testing.T, protocol string) {
		s := harness.New(t, harness.Options{Settings: []string{protocol}})
		s.Produce(harness.Keyed(40, 10)...)
		sidecar := s.Start()
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
		sidecar.Stop()
		late := s.Kafka.Committed(s.Group, s.Topic)[0]
		// Kafka may delete a group that has no commits, and no member could then have made a late one.
		s.Kafka.Commit(s.Group, s.DLQTopic, 0, 0, "")
		recreate(s, 1)
		s.Produce(fresh(50, 1)...)
		s.Kafka.CommitOffset(s.Group, late)

		config := "--config=" + s.Config()
		if text, lag := operate(t, "check", config), groupLag(t, config); !strings.Contains(text, "backlog of 50 records; the topic was recreated") || lag.Total != 50 {
			t.Errorf("the lag is %d, and check printed:\n%s", lag.Total, text)
		}
		s.Start()
		wantFreshOnce(t, s, 50)
	})
}

func TestATopicRecreatedAtOnceIsReadFromItsBeginningOnce(t *testing.T) {
	inCases(t, protocols, func(t *testing.T, protocol string) {
		s := harness.New(t, harness.Options{Partitions: 2, Settings: []string{protocol}})
		sidecar := s.Start()
		s.Produce(harness.Keyed(100, 10)...)
		s.AwaitAcked(100)
		// However slow the machine, the sidecar's next fetch finds a new topic that is longer than the old one.
		sidecar.Freeze()
		recreate(s, 2)
		s.Produce(fresh(400, 2)...)
		sidecar.Thaw()
		for range 20 {
			s.Produce(fresh(10, 2)...)
			time.Sleep(50 * time.Millisecond)
		}
		wantFreshOnce(t, s, 600)
	})
}

func TestPartitionsThatARecreatedTopicLacksAreDroppedUntilItGrows(t *testing.T) {
	inCases(t, protocols, func(t *testing.T, protocol string) {
		s := harness.New(t, harness.Options{Partitions: 4, Settings: []string{protocol}})
		s.App.Handle(func(r *harness.Record) harness.Answer {
			if r.Partition == 3 && string(r.Value) != "fresh" {
				return harness.Busy(time.Hour)
			}
			return harness.Ack
		})
		sidecar := s.Start()
		s.Produce(harness.Keyed(100, 100)...)
		s.Await("every record", func() bool { return s.App.Counts().Deliveries >= 100 })
		recreate(s, 2)
		s.Produce(fresh(20, 2)...)
		wantFreshOnce(t, s, 20)
		testkafka.Eventually(t, func() error {
			code, why := sidecar.Get("/readyz")
			if view := sidecar.Status(); code != http.StatusOK || len(view.Partitions) != 2 || view.TotalLag != 0 {
				return fmt.Errorf("/readyz says %s, with %+v", why, view.Partitions)
			}
			return nil
		})

		s.Kafka.GrowTopic(s.Topic, 4)
		s.Produce(fresh(20, 4)...)
		wantFreshOnce(t, s, 40)
		if sidecar.Stop(); len(sidecar.Logs("last commit failed")) > 0 {
			t.Error("a last commit failed")
		}
	})
}

func TestWhatAppearsInAPausedGroupIsPaused(t *testing.T) {
	type change struct {
		stopped bool
		make    func(*harness.Scene)
	}
	grow := func(s *harness.Scene) { s.Kafka.GrowTopic(s.Topic, 4) }
	inCases(t, map[string]change{
		"partitions":                {make: grow},
		"partitions, while stopped": {make: grow, stopped: true},
		"a recreated topic":         {make: func(s *harness.Scene) { recreate(s, 4) }},
	}, func(t *testing.T, c change) {
		s := harness.New(t, harness.Options{Partitions: 2, Settings: []string{quickMetadata}})
		sidecar := s.Start()
		s.AwaitShared(sidecar)
		config := "--config=" + sidecar.Config
		operate(t, "pause", config)
		if c.stopped {
			sidecar.Stop()
		}
		c.make(s)
		s.Produce(fresh(40, 4)...)
		if c.stopped {
			sidecar = s.Start()
		}
		s.Await("four paused partitions", func() bool {
			return s.Commit(0).Paused && s.Commit(1).Paused && s.Commit(2).Paused && s.Commit(3).Paused && sidecar.Status().TotalLag == 40
		})
		if got := s.App.Counts().Deliveries; got > 0 {
			t.Fatalf("%d records were delivered", got)
		}
		operate(t, "resume", config)
		wantFreshOnce(t, s, 40)
	})
}

func TestASecondSidecarWithTheSameInstanceIDSaysSoAndWaits(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Settings: []string{protocols["consumer"], "kafka.properties.group.instance.id: pod-0"}})
	first := s.Start()
	s.AwaitShared(first)
	second := s.Start()
	threads := func(rejoins int) int {
		s.Await("more tries", func() bool { return len(second.Logs("to join it again")) >= rejoins })
		tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", second.PID()))
		clients := 0
		for _, task := range tasks {
			if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/comm", second.PID(), task.Name())); strings.HasPrefix(string(name), "rdk:main") {
				clients++
			}
		}
		return clients
	}
	// One or two clients come and go with each try.
	if before, after := threads(1), threads(6); after > before+2 {
		t.Errorf("the sidecar had %d Kafka clients, and five tries later %d", before, after)
	}
	_, why := second.Get("/readyz")
	for _, text := range []string{why, fmt.Sprint(second.Status().Diagnosis)} {
		if !strings.Contains(text, "group.instance.id") || !strings.Contains(text, "pod-0") || !strings.Contains(text, s.Group) {
			t.Errorf("the cause is missing from: %s", text)
		}
	}
	first.Stop()
	s.Produce(harness.Keyed(10, 10)...)
	s.Finish()
	s.Await("readiness", func() bool { code, _ := second.Get("/readyz"); return code == http.StatusOK })
}
