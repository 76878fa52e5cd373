package e2e

import (
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// crowd is a partition on which the app is busy for more keys than a commit can name.
type crowd struct {
	*harness.Scene
	// One key in share is busy, of so many.
	keys, share int
	records     []*kgo.Record
}

func newCrowd(t *testing.T, options harness.Options, keys, share int) *crowd {
	t.Helper()
	options.Mode = harness.GRPCBatch
	c := &crowd{Scene: harness.New(t, options), keys: keys, share: share}
	c.answerBusy(harness.Busy(2 * time.Second))
	return c
}

func (c *crowd) busy(key []byte) bool { return int(crc32.ChecksumIEEE(key))%c.share == 0 }

func (c *crowd) answerBusy(answer harness.Answer) {
	c.App.Handle(func(r *harness.Record) harness.Answer {
		if c.busy(r.Key) {
			return answer
		}
		return harness.Ack
	})
}

// growTo produces records until there are n.
func (c *crowd) growTo(n int) {
	more := harness.Keyed(n, c.keys)[len(c.records):]
	c.Produce(more...)
	c.records = append(c.records, more...)
}

func (c *crowd) awaitOthersAcked() {
	c.AwaitAcked(len(slices.DeleteFunc(slices.Clone(c.records), func(r *kgo.Record) bool { return c.busy(r.Key) })))
}

func (c *crowd) awaitOthersCommitted() {
	c.awaitOthersAcked()
	c.Await("the acks to be committed", func() bool {
		commit := c.Commit(0)
		return !slices.ContainsFunc(c.records, func(r *kgo.Record) bool { return commit.Covers(r.Offset, r.Key) == c.busy(r.Key) })
	})
}

// finish lets a new sidecar deliver the rest, and returns it with the number of repeats.
func (c *crowd) finish() (*harness.Sidecar, int) {
	c.App.Handle(nil)
	sidecar := c.Start()
	c.Finish()
	return sidecar, c.App.Counts().Repeats
}

func (c *crowd) checkWithoutTheBusy() {
	for _, r := range c.records {
		if c.busy(r.Key) {
			c.History.Stuck(harness.ID(r))
		}
	}
	c.Check()
}

var bothProtocols = map[string][]string{"classic": {staticMember}, "consumer": {harness.ConsumerProtocol}}

func TestAFifthOfAllKeysAreBusyAndARestartRepeatsNothing(t *testing.T) {
	inCases(t, bothProtocols, func(t *testing.T, settings []string) {
		c := newCrowd(t, harness.Options{Settings: settings}, harness.Scaled(12_000, 60_000), 5)
		c.growTo(harness.Scaled(32_000, 160_000))
		stopped := c.Start()
		c.awaitOthersAcked()
		stopped.Stop()
		if !c.Commit(0).Outside.Set() {
			t.Fatal("the commit had room for everything")
		}
		// A command that commits for the stopped group passes the pointer on.
		for _, command := range []string{"pause", "resume"} {
			if r := harness.Run(t, command, "--config", stopped.Config); r.Code != 0 {
				t.Fatalf("%s gave %+v", command, r)
			}
		}
		if _, repeats := c.finish(); repeats > 0 {
			t.Errorf("%d of %d records were repeated", repeats, len(c.records))
		}
	})
}

func TestWithThousandsOfWaitingKeysACrashRepeatsOnlyItsLastMoments(t *testing.T) {
	inCases(t, bothProtocols, func(t *testing.T, settings []string) {
		keys := harness.Scaled(20_000, 61_000)
		c := newCrowd(t, harness.Options{Settings: settings}, keys, 3)
		c.growTo(keys)
		stopped := c.Start()
		c.awaitOthersAcked()
		stopped.Stop()

		c.growTo(keys * 3 / 2)
		killed := c.Start()
		c.awaitOthersCommitted()
		if repeats := c.App.Counts().Repeats; repeats > 0 {
			t.Fatalf("the restart repeated %d records", repeats)
		}
		settled := c.App.Acked()
		c.growTo(keys * 2)
		c.AwaitProgress(1)
		killed.Kill()
		lastMoments := c.App.Acked() - settled

		_, repeats := c.finish()
		t.Logf("%d of %d records were repeated", repeats, len(c.records))
		if repeats > lastMoments {
			t.Errorf("%d records were repeated, and only %d acked after the last commit that we saw", repeats, lastMoments)
		}
	})
}

func TestTheWaitsOfThousandsOfRecordsOutlastAHandover(t *testing.T) {
	answers := map[string]harness.Answer{"Retry-After": harness.Busy(time.Hour), "backoff": harness.Retry("not yet")}
	inCases(t, answers, func(t *testing.T, answer harness.Answer) {
		keys := harness.Scaled(12_000, 61_000)
		c := newCrowd(t, harness.Options{Settings: []string{"retry.backoff: 1h", "retry.max_backoff: 1h"}}, keys, 3)
		c.answerBusy(answer)
		c.growTo(keys)
		stopped := c.Start()
		c.Await("every record's first try", func() bool { return c.App.Counts().Deliveries >= keys })
		stopped.Stop()
		before := c.App.Counts().Deliveries

		next := c.Start()
		c.App.Handle(nil)
		last := c.Produce(&kgo.Record{Key: []byte("last")})[0]
		c.Await("the last record", func() bool { return len(c.App.DeliveriesOf(last)) > 0 })
		next.Stop()
		if early := c.App.Counts().Deliveries - before - 1; early != 0 {
			t.Errorf("%d records came again before their time", early)
		}
		c.checkWithoutTheBusy()
	})
}

func TestNoStateTopicIsMadeUntilItIsNeeded(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, harness.Options{}, 300, 3)
	c.growTo(900)
	stopped := c.Start()
	c.awaitOthersAcked()
	stopped.Stop()
	if r := harness.Run(t, "check", "--config", stopped.Config); !strings.Contains(r.Stdout, "created if a commit runs out of room") {
		t.Errorf("check gave %+v", r)
	}
	if c.Kafka.HasTopic(statetopic.Name(c.Group)) {
		t.Error("the state topic exists")
	}
}

func TestALostStateTopicCausesRepeatsAndALogLine(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, harness.Options{}, 20_000, 3)
	c.growTo(20_000)
	stopped := c.Start()
	c.MayOverflow()
	c.awaitOthersAcked()
	stopped.Stop()
	c.Kafka.DeleteTopic(statetopic.Name(c.Group))
	if r := harness.Run(t, "check", "--config", stopped.Config); r.Code != 0 || !strings.Contains(r.Stdout, "a start would repeat records") {
		t.Errorf("check gave %+v", r)
	}
	next, repeats := c.finish()
	if next.AwaitLog("cannot read what the commit had no room for"); repeats == 0 {
		t.Error("nothing was repeated, so the commit had room for everything")
	}
}

// grantStateTopic begins with what a cluster has that grants each topic by its name.
func (k securedApache) grantStateTopic(t *testing.T) {
	options := harness.Options{Kafka: k.Cluster, Settings: k.settings(scramPort, scramSetting)}
	c := newCrowd(t, options, 20_000, 3)
	name := statetopic.Name(c.Group)
	k.grant(t, kadm.NewACLs().Topics(c.Topic).Groups(c.Group), kadm.OpRead)
	k.grant(t, kadm.NewACLs().Topics(c.DLQTopic), kadm.OpWrite, kadm.OpCreate)
	checkSays := func(say string) {
		t.Helper()
		if r := harness.Run(t, "check", "--config", c.Config()); r.Code != 0 || !strings.Contains(r.Stdout, say) {
			t.Errorf("check gave %+v, want %q", r, say)
		}
	}
	checkSays(`grant Read, Write and, unless it exists, Create on topic "` + name)
	c.MayOverflow()
	c.growTo(20_000)
	refused := c.Start()
	c.awaitOthersAcked()
	refused.Stop()
	refused.AwaitLog("the next owner will repeat records", "grant Read, Write")

	granted := c.Start()
	k.grant(t, kadm.NewACLs().Topics(name), kadm.OpRead, kadm.OpWrite)
	checkSays("grant Create on it")
	k.grant(t, kadm.NewACLs().Topics(name), kadm.OpCreate)
	c.awaitOthersCommitted()
	granted.Stop()
	checkSays(name + " can take")
	before := c.App.Counts().Repeats
	if _, repeats := c.finish(); repeats > before {
		t.Errorf("%d records were repeated with the grants", repeats-before)
	}
}

func TestAPartitionWhoseEntriesCannotBeReadYetWaitsAlone(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), Partitions: 2})
	cluster, _ := clienttest.Open(t, config.Kafka{Brokers: s.Kafka.Brokers})
	writer := statetopic.NewWriter(cluster, s.Group, cluster.Log())
	defer writer.Close()
	name := record.TopicPartition{Topic: s.Topic}
	written, err := writer.Write(t.Context(), map[record.TopicPartition]statetopic.Update{name: {}})
	if err != nil {
		t.Fatal(err)
	}
	commit := offsets.State{Outside: written[name].Pointer, EntriesOutdated: true}
	commit.Outside.Entries = offsets.CurrentEntries
	s.Kafka.Commit(s.Group, s.Topic, 0, 0, commit.Encode(offsets.DefaultLimit))
	ids := s.Produce(&kgo.Record{Partition: 0}, &kgo.Record{Partition: 1})
	refusal := s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: statetopic.Name(s.Group), Err: kerr.TopicAuthorizationFailed, Count: -1})

	sidecar := s.Start()
	s.Await("the other partition", func() bool { return s.Commit(1).Base == 1 })
	sidecar.AwaitLog("cannot start partitions with held keys", "grant Read")
	if len(s.App.DeliveriesOf(ids[0])) > 0 {
		t.Error("the partition started without its entries")
	}
	refusal.Remove()
	s.Finish()
	sidecar.AwaitLog("can start partitions with held keys again")
}

func TestAStalledStateTopicHoldsUpNoCommit(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, harness.Options{Kafka: testkafka.StartFake(t)}, 20_000, 3)
	c.MayOverflow()
	c.Kafka.CreateTopic(statetopic.Name(c.Group), 1, "cleanup.policy=compact")
	// The client keeps trying after this error.
	stall := c.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: statetopic.Name(c.Group), Err: kerr.NotEnoughReplicas, Count: -1})
	c.growTo(15_000)
	stopped := c.Start()
	c.Await("a write", func() bool { return stall.Hits() > 0 })
	c.growTo(20_000)
	c.awaitOthersAcked()
	c.Await("a commit to count every ack", func() bool {
		commit := c.Commit(0)
		return commit.Base+commit.FinishedAbove() == int64(c.App.Acked())
	})
	stopped.Stop()
	stopped.AwaitLog("the next owner will repeat records")
	c.checkWithoutTheBusy()
}

func TestTheStateTopicKeepsOnlyWhatACommitPointsAt(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, harness.Options{Settings: []string{staticMember}}, 20_000, 3)
	c.growTo(20_000)
	killed := c.Start()
	c.awaitOthersCommitted()
	killed.Kill()
	old := c.Commit(0).Outside
	next := c.Start()

	c.Await("the first owner's records to be discarded", func() bool {
		live := map[string]bool{}
		for _, r := range c.Kafka.Consume(statetopic.Name(c.Group)) {
			live[string(r.Key)] = r.Value != nil
		}
		series := map[string]bool{}
		for key, isLive := range live {
			if isLive {
				series[strings.Fields(key)[3]] = true
			}
		}
		return len(series) == 1 && c.Commit(0).Outside.Series != old.Series
	})
	next.Stop()
	if _, repeats := c.finish(); repeats > 0 {
		t.Errorf("%d records were repeated", repeats)
	}
}
