package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestABadConfigurationExitsWith2AndNamesTheLineTheKeyAndTheFix(t *testing.T) {
	const file = `kafka:
  brokers: [%[1]q]
  properties: {%[2]s}
subscriptions:
  - topics: [orders]
    group: billing
    target: {url: "grpc://%[1]s"}
    %[3]s
`
	type mistake struct{ property, setting, says string }
	inCases(t, map[string]mistake{
		"near miss":        {setting: "concurency: {max: 1}", says: `:8\b.*concurency.*concurrency`},
		"bad value":        {setting: "ordering: keys", says: `:8\b.*ordering.*partition`},
		"unset variable":   {setting: "name: ${PUSHKA_NOT_SET}", says: `:8\b.*PUSHKA_NOT_SET`},
		"promise-breaking": {property: "enable.auto.commit: true", says: `:3\b.*enable\.auto\.commit`},
	}, func(t *testing.T, c mistake) {
		path := filepath.Join(t.TempDir(), "pushka.yaml")
		if err := os.WriteFile(path, fmt.Appendf(nil, file, harness.ReservePort(t), c.property, c.setting), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := harness.Run(t, "run", "--config", path); got.Code != 2 || !regexp.MustCompile(c.says).MatchString(got.Stderr) {
			t.Errorf("got %+v, want code 2 and %s", got, c.says)
		}
	})
}

// complaint matches the log's warnings and errors.
const complaint = `"level":"(WARN|ERROR)"`

// wantNamedOnce requires that the log complains about something, and does not go on about it.
func wantNamedOnce(t *testing.T, sidecar *harness.Sidecar, name string) {
	t.Helper()
	sidecar.AwaitLog(complaint, regexp.QuoteMeta(name))
	time.Sleep(3 * time.Second) // time for a flood to show
	if lines := sidecar.Logs(complaint); len(lines) > 3 {
		t.Errorf("the log complains %d times", len(lines))
	}
}

func TestUnreachableBrokersAreNamedOnce(t *testing.T) {
	t.Parallel()
	s, nobody := harness.New(t, harness.Options{}), harness.ReservePort(t)
	sidecar := s.Start("kafka.brokers: ['" + nobody + "']")
	wantNamedOnce(t, sidecar, nobody)
	sidecar.Stop()
}

func TestAnAbsentAppIsNamedOnceAndNotJoinedForUntilItIsUp(t *testing.T) {
	inModes(t, harness.Singles, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode})
		s.App.Stop()
		s.Produce(harness.Keyed(50, 5)...)
		sidecar := s.Start("retry.attempts: 1")
		wantNamedOnce(t, sidecar, s.App.URL())
		time.Sleep(harness.Scaled(0, time.Minute))
		if owned := sidecar.Status().Partitions; len(owned) > 0 {
			t.Errorf("with no app, the sidecar took %+v", owned)
		}
		s.App.Start()
		s.Finish()
	})
}

func TestAMistypedTopicBesideAGoodOneIsNamed(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	wantNamedOnce(t, s.Start("topics: ["+s.Topic+", "+s.Topic+"x]"), s.Topic+"x")
	if s.Kafka.HasTopic(s.Topic + "x") {
		t.Error("the mistyped topic was created")
	}
}

func TestAForbiddenTopicIsNamed(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t)})
	s.Kafka.Fake.Fault(kfake.Fault{Topic: s.Topic, Err: kerr.TopicAuthorizationFailed, Count: -1})
	sidecar := s.Start()
	wantNamedOnce(t, sidecar, s.Topic)
	sidecar.AwaitLog(s.Topic, "(?i)ACL|not allowed|authoriz")
}

func TestAnUnusableDeadLetterTopicStopsTheStartWithTheCommandThatFixesIt(t *testing.T) {
	inCases(t, map[string]func(*harness.Scene){
		"compacted": func(s *harness.Scene) { s.Kafka.CreateTopic(s.DLQTopic, 1, "cleanup.policy=compact") },
		"may not be created": func(s *harness.Scene) {
			s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1})
		},
	}, func(t *testing.T, spoil func(*harness.Scene)) {
		s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t)})
		s.Produce(harness.Keyed(1, 1)...)
		spoil(s)
		sidecar := s.Start()
		if code := sidecar.Wait(); code != 1 || s.App.Counts().Calls > 0 {
			t.Errorf("exit code %d after %d calls, want 1 after none", code, s.App.Counts().Calls)
		}
		sidecar.AwaitLog(`kafka-(topics|configs)`, s.DLQTopic)
	})
}

func TestJoiningALiveGroupWithAnotherAssignorFailsWithThePropertyToSet(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	joined := make(chan struct{}, 1)
	s.Kafka.NewClient(kgo.ConsumerGroup(s.Group), kgo.ConsumeTopics(s.Topic), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) {
			select {
			case joined <- struct{}{}:
			default:
			}
		}))
	s.Await("the old consumer to join", func() bool { return len(joined) > 0 })
	sidecar := s.Start()
	if code := sidecar.Wait(); code != 1 {
		t.Errorf("exit code %d, want 1", code)
	}
	sidecar.AwaitLog(`partition\.assignment\.strategy`)
}
