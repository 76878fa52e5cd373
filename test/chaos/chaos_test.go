// Package chaos holds the long tests: real sidecars under random faults, and under lasting churn.
// See docs/testing.md.
package chaos

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

var (
	seed       = flag.Uint64("seed", 0, "picks the faults; 0 for a random one")
	minRecords = flag.Int("records", 50_000, "the least number of records, over all modes")
	minFaults  = flag.Int("faults", 24, "the least number of faults")
	interval   = flag.Duration("interval", 1500*time.Millisecond, "the time between faults")
)

func TestMain(m *testing.M) { harness.Main(m) }

// One record in flaky fails its first attempt, and one in poison is rejected.
const (
	flaky  = 20
	poison = 2000
)

// longestCall stays below target.timeout.
const longestCall = 20 * time.Second

func unreliable(r *harness.Record) harness.Answer {
	switch i := r.Index(); {
	case i < 0:
		// A burst's record has its cost as its value.
		cost, _ := time.ParseDuration(string(r.Value))
		r.Sleep(min(cost, longestCall/time.Duration(r.CallSize)))
	case i%poison == poison-1:
		return harness.Reject("poison")
	case i%flaky == 0 && r.Attempt == 1:
		return harness.Retry("flaky")
	case i%flaky == 1:
		// Some calls must be in flight when a fault strikes.
		r.Sleep(100 * time.Millisecond / time.Duration(r.CallSize))
	}
	return harness.Ack
}

// A group is one mode's topic, app and sidecars.
type group struct {
	*harness.Scene
	mode     harness.Mode
	members  []*harness.Sidecar
	produced *atomic.Int64
	stopFeed func()
}

func newGroups(t *testing.T, kafka *testkafka.Cluster) []*group {
	const session = "kafka.properties.session.timeout.ms: 10000"
	perSecond := int(float64(*minRecords)/(float64(*minFaults)*interval.Seconds())) / len(harness.Modes)
	options := []harness.Options{
		{Mode: harness.GRPCSingle, Settings: []string{session}},
		{Mode: harness.GRPCBatch, Settings: []string{harness.ConsumerProtocol}, Rules: promise.Rules{KeyRuns: true}},
		{Mode: harness.GRPCStream, Settings: []string{session}},
		{Mode: harness.HTTPSingle, Settings: []string{harness.ConsumerProtocol}},
		{Mode: harness.HTTPBatch, Settings: []string{session, "kafka.properties.partition.assignment.strategy: range"}},
	}
	groups := make([]*group, len(options))
	for i, o := range options {
		o.Kafka, o.Partitions, o.Forget = kafka, 6, true
		o.Settings = append(o.Settings, "buffer: 2MiB")
		// An outage of a few seconds would use these up, if its failures counted.
		o.Settings = append(o.Settings, "retry.attempts: 4")
		g := &group{Scene: harness.New(t, o), mode: o.Mode}
		g.App.Handle(unreliable)
		g.members = []*harness.Sidecar{g.Start(), g.Start()}
		groups[i] = g
	}
	for _, g := range groups {
		g.AwaitShared(g.members...)
	}
	for _, g := range groups {
		g.produced, g.stopFeed = g.Feed(perSecond, 499)
	}
	return groups
}

func TestChaosLosesNothingAndMisordersNothing(t *testing.T) {
	// librdkafka gives a KIP-848 heartbeat one interval to be answered, and never asks again for an assignment that a late answer had.
	kafka := testkafka.StartApache(t, 3, "broker.session.timeout.ms=6000", "broker.heartbeat.interval.ms=1000",
		"group.consumer.heartbeat.interval.ms=3000")
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-seed %d", *seed)
	m := &monkey{t: t, kafka: kafka, groups: newGroups(t, kafka.Cluster), random: rand.New(rand.NewPCG(*seed, 0)), struck: map[string]int{}}
	defer m.healing.Wait()
	produced := func() (n int) {
		for _, g := range m.groups {
			n += int(g.produced.Load())
		}
		return n
	}
	for faults := 0; !t.Failed() && (faults < *minFaults || produced() < *minRecords); faults++ {
		m.strike()
		time.Sleep(*interval)
	}
	for _, g := range m.groups {
		g.stopFeed()
	}
	m.heal()
	t.Logf("%d records; faults: %v", produced(), m.struck)
	for _, g := range m.groups {
		g.finish(t)
	}
	if m.struck["hot key"] > 2 && !slices.ContainsFunc(m.groups, (*group).hadCursors) {
		t.Error("no hot key got a cursor, so the run says nothing of them")
	}
}

func (g *group) hadCursors() bool {
	return slices.ContainsFunc(g.Sidecars(), func(s *harness.Sidecar) bool { return len(s.Logs("left in the log")) > 0 })
}

func (g *group) finish(t *testing.T) {
	g.Kafka.AwaitNoLag(g.Group, g.Topic)
	letters, records, counts := g.Check(), int(g.produced.Load()), g.App.Counts()
	t.Logf("%v: %d records, %d acked, %d repeated, %d dead letters of which %d are poison",
		g.mode, records, g.App.Acked(), counts.Repeats, len(letters), records/poison)
	for id, letter := range letters {
		if reason := testkafka.Header(letter, "pushka-dlq-reason"); !strings.Contains(reason, "poison") {
			t.Logf("%v: %v is a dead letter since %s: %s", g.mode, id, letter.Timestamp.Format("15:04:05.000"), reason)
		}
	}
	if len(letters) < records/poison {
		t.Errorf("%v: some poison is not in the dead-letter topic", g.mode)
	}
	for _, member := range g.members {
		member.Stop()
	}
}
