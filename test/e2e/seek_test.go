package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/ops/group"
	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func groupLag(t *testing.T, args ...string) (lag group.Lag) {
	t.Helper()
	if err := json.Unmarshal([]byte(operate(t, append([]string{"lag", "--json"}, args...)...)), &lag); err != nil {
		t.Fatal(err)
	}
	return lag
}

func stampedAgo(ago time.Duration, records []*kgo.Record) []*kgo.Record {
	for _, r := range records {
		r.Timestamp = time.Now().Add(-ago)
	}
	return records
}

func TestOneCommandReplaysTheLastHourOnceWhileAMemberJoins(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 8})
	old := s.Produce(stampedAgo(2*time.Hour, harness.Keyed(400, 100))...)
	recent := s.Produce(stampedAgo(30*time.Minute, harness.Keyed(800, 100))...)
	sidecars := []*harness.Sidecar{s.Start(), s.Start(), s.Start()}
	s.AwaitShared(sidecars...)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	before := len(s.App.Deliveries())

	s.App.Handle(taking(200 * time.Millisecond))
	seek := harness.Spawn(t, nil, "seek", "--config", sidecars[0].Config, "--to", "-1h")
	seek.AwaitLog("Asking")
	sidecars = append(sidecars, s.Start())
	if seek.Wait() != 0 || !strings.Contains(seek.Output(), "replays 800 offsets and skips 0") {
		t.Fatal("the seek failed")
	}
	s.AwaitShared(sidecars...)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)

	replays := map[string]int{}
	for _, r := range s.App.Deliveries()[before:] {
		replays[r.String()]++
	}
	for i, id := range append(old, recent...) {
		if want := min(1, i/len(old)); replays[id.String()] != want {
			t.Fatalf("%s was replayed %d times, want %d", id, replays[id.String()], want)
		}
	}
}

func TestAPauseOutlastsARollingRestartAndASeek(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 6})
	s.Produce(harness.Keyed(60, 60)...)
	sidecars := []*harness.Sidecar{s.Start(), s.Start(), s.Start()}
	config := "--config=" + sidecars[0].Config
	s.AwaitShared(sidecars...)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)

	operate(t, "pause", config)
	s.Produce(harness.Keyed(600, 60)...)
	for i, sc := range sidecars {
		sc.Stop()
		sidecars[i] = s.Start()
		s.AwaitShared(sidecars...)
	}
	awaitDiagnosis(t, "paused", sidecars[0])
	s.Await("the members' lag to be true while paused", func() bool {
		return sidecars[0].Status().TotalLag+sidecars[1].Status().TotalLag+sidecars[2].Status().TotalLag == 600
	})
	operate(t, "seek", config, "--to=earliest")
	if lag := groupLag(t, config); lag.Total != 660 || !lag.Partitions[0].Paused || s.App.Counts().Deliveries != 60 {
		t.Fatalf("the app has %+v, and the lag is %+v", s.App.Counts(), lag)
	}

	operate(t, "resume", config, "--partition=0")
	s.Await("partition 0 to end", func() bool { return s.Commit(0).Base == s.Kafka.Ends(s.Topic)[0] })
	for _, r := range s.App.Deliveries()[60:] {
		if r.Partition != 0 {
			t.Fatalf("%s was delivered from a paused partition", r.ID)
		}
	}
	operate(t, "resume", config)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	if got := s.App.Counts().Deliveries; got != 720 {
		t.Errorf("%d deliveries, want 720", got)
	}
}

func TestAStoppedGroupStartsAsItWasLeftAndKafkasResetDoesNotReviveASeek(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Produce(harness.Keyed(100, 10)...)
	s.Kafka.Commit(s.Group, s.Topic, 0, 70, "")
	config := "--config=" + s.Config()

	operate(t, "seek", config, "--to=latest", "--dry-run")
	undo := regexp.MustCompile(`--to (\S+)`).FindStringSubmatch(operate(t, "seek", config, "--to=earliest"))[1]
	if s.Commit(0).Base != 0 {
		t.Fatalf("the seek left %+v", s.Commit(0))
	}
	operate(t, "pause", config)
	operate(t, "seek", config, "--to", undo)
	sc := s.Start()
	awaitDiagnosis(t, "paused", sc)
	operate(t, "resume", config)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	operate(t, "seek", config, "--to=90")
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	sc.Stop()

	s.Kafka.Commit(s.Group, s.Topic, 0, 98, "")
	s.Start()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	if got := s.App.Counts().Deliveries; got != 30+10+2 {
		t.Errorf("%d deliveries, want 42", got)
	}
}

func TestWhatIsUnknownIsNamedAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Produce(harness.Keyed(10, 10)...)
	s.Kafka.Commit(s.Group, s.Topic, 0, 4, "")
	config, unread := "--config="+s.Config(), s.Kafka.Topic(1)
	refuseToOperate(t, 1, `"nobody" is unknown`, "lag", config, "--group=nobody")
	refuseToOperate(t, 1, `"nobody" is unknown`, "pause", config, "--group=nobody")
	refuseToOperate(t, 1, "nowhere", "seek", config, "--to=0", "--topic=nowhere")
	refuseToOperate(t, 1, unread, "seek", config, "--to=0", "--topic="+unread)
	refuseToOperate(t, 1, s.Topic+"/7", "seek", config, "--to=0", "--partition=0,7")
	refuseToOperate(t, 1, "from 0 to 10", "seek", config, "--to=11")
	refuseToOperate(t, 2, "--partition", "seek", config, "--to=0", "--partition=")
	refuseToOperate(t, 2, `"yesterday"`, "seek", config, "--to=yesterday")
	refuseToOperate(t, 2, "future", "seek", config, "--to=2999-01-01")
	refuseToOperate(t, 1, "no sidecar answers", "status", "--control="+harness.ReservePort(t))
	if state := s.Commit(0); state.Base != 4 || state.Request != 0 || len(s.Kafka.Committed("nobody", s.Topic))+len(s.Kafka.Committed(s.Group, unread)) > 0 {
		t.Errorf("something changed: %+v", state)
	}
}

func TestLagWorksForAnyGroupAndAgreesWithKafkasTool(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 2})
	s.Produce(stampedAgo(3*time.Hour, []*kgo.Record{{}, {}})...)
	s.Produce(stampedAgo(time.Hour, []*kgo.Record{{}, {}, {Partition: 1}})...)
	s.Kafka.Commit(s.Group, s.Topic, 0, 2, "another client's")
	brokers := strings.Join(s.Kafka.Brokers, ",")
	flags := []string{"--brokers", brokers, "--group", s.Group}

	var lag group.Lag
	s.Await("an age", func() bool { lag = groupLag(t, flags...); return lag.Partitions[0].OldestAge != nil })
	if p := lag.Partitions; lag.Total != 2 || p[0].OldestAge.Round(time.Hour) != time.Hour || p[1].End != 1 || p[1].Lag != nil {
		t.Errorf("got %+v", lag)
	}
	watch := harness.Spawn(t, nil, append([]string{"lag", "--watch", "--interval=100ms"}, flags...)...)
	watch.AwaitLog("Total lag 2 ")
	s.Produce(&kgo.Record{})
	watch.AwaitLog(`Total lag 3 \(\+`)

	if s.Kafka.Fake == nil && os.Getenv(testkafka.ApacheVariable) != "" {
		row := regexp.MustCompile(regexp.QuoteMeta(s.Topic) + ` +0 +2 +5 +3 `)
		theirs := testkafka.Script(t, "tool", "consumer-groups", "--bootstrap-server", brokers, "--describe", "--group", s.Group)
		if !row.MatchString(theirs) || !row.MatchString(watch.Output()) {
			t.Errorf("Kafka's tool printed:\n%s", theirs)
		}
	}
}

func TestDrainFindsItsSidecarAndWaitsForTheCallInFlight(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	dir, err := os.MkdirTemp("", "drain") // t.TempDir is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	release := make(chan struct{})
	s.App.Handle(func(r *harness.Record) harness.Answer { r.Wait(release); return harness.Ack })
	s.Produce(harness.Keyed(5, 1)...)
	sc := s.Start("listen.control: unix://"+filepath.Join(dir, "control"), "target.timeout: 5m")
	s.Await("a call", func() bool { return s.App.Counts().InFlight == 1 })

	drain := harness.Spawn(t, []string{"PUSHKA_CONFIG=" + sc.Config}, "drain")
	s.Await("the drain to begin", func() bool { _, why := sc.Get("/readyz"); return strings.Contains(why, "draining") })
	if drain.Exited() {
		t.Fatal("drain did not wait")
	}
	close(release)
	if code, _ := sc.Get("/drained"); code != http.StatusOK || drain.Wait() != 0 || s.Commit(0).Base != int64(s.App.Acked()) {
		t.Errorf("/drained gave %d, with %d acks and the commit at %+v", code, s.App.Acked(), s.Commit(0))
	}
	operate(t, "drain", "--config", sc.Config)
	sc.Stop()
}

func TestCheckSaysWhatAStartWouldDoAndDoesNothing(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 2})
	s.Produce(harness.Keyed(25, 25)...)
	for start, backlog := range map[string]int{"earliest": 25, "latest": 0} {
		text := operate(t, "check", "--config", s.Config("start: "+start))
		if want := fmt.Sprintf("begins at %s, with a backlog of %d records", start, backlog); !strings.Contains(text, want) {
			t.Errorf("check printed:\n%s", text)
		}
	}
	if s.Kafka.HasTopic(s.DLQTopic) || s.Commit(0).Base != -1 || s.App.Counts().Calls > 0 {
		t.Error("check changed something")
	}
	refuseToOperate(t, 1, `"nowhere"`, "check", "--config", s.Config("topics: [nowhere]"))
	refuseToOperate(t, 1, "compacted", "check", "--config", s.Config("dead_letter.topic: "+s.Kafka.Topic(1, "cleanup.policy=compact")))
	refuseToOperate(t, 1, "failed: app", "check", "--config", s.Config("target.url: grpc://"+harness.ReservePort(t)))

	sc := s.Start("kafka.properties.partition.assignment.strategy: range")
	s.Finish()
	refuseToOperate(t, 1, "partition.assignment.strategy: range", "check", "--config", s.Config())
	if text := operate(t, "check", "--config", sc.Config); !strings.Contains(text, "committed offsets, with a backlog of 0") {
		t.Errorf("check printed:\n%s", text)
	}
}
