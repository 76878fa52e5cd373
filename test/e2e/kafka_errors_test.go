package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

// wantNamedEverywhere waits until the log, the status command and /readyz all have the words.
func wantNamedEverywhere(t *testing.T, sidecar *harness.Sidecar, words string) {
	t.Helper()
	sidecar.AwaitLog(complaint, regexp.QuoteMeta(strings.ReplaceAll(words, `"`, `\"`)))
	testkafka.Eventually(t, func() error {
		_, ready := sidecar.Get("/readyz")
		for _, text := range []string{ready, fmt.Sprint(sidecar.Status().Diagnosis)} {
			if !strings.Contains(text, words) {
				return fmt.Errorf("%s is missing from: %s", words, text)
			}
		}
		return nil
	})
}

func TestAMissingGrantIsNamedByCheckAndByEveryViewOfASidecar(t *testing.T) {
	type grant struct {
		kind      kmsg.ACLResourceType
		name      string
		operation kmsg.ACLOperation
	}
	type lack struct {
		denied grant
		says   string
	}
	const topic, group = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup
	inCases(t, map[string]lack{
		"reading one topic": {grant{topic, "second", kmsg.ACLOperationRead}, `grant Read on topic "second"`},
		"seeing one topic":  {grant{topic, "second", kmsg.ACLOperationAll}, `topic "second"`},
		"reading the group": {grant{group, "billing", kmsg.ACLOperationRead}, `grant Read on group "billing"`},
		"seeing the group":  {grant{group, "billing", kmsg.ACLOperationAll}, `grant Read on group "billing"`},
	}, func(t *testing.T, c lack) {
		acl := func(g grant, allow bool) kfake.ACL {
			return kfake.ACL{Resource: g.kind, Name: g.name, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: g.operation, Allow: allow}
		}
		secured := testsecure.StartBroker(t, testsecure.Options{SASL: true, Fake: []kfake.Opt{
			kfake.EnableACLs(), kfake.SeedTopics(1, "first", "second"), kfake.User("PLAIN", "app", "pass",
				acl(grant{topic, "*", kmsg.ACLOperationAll}, true), acl(grant{group, "*", kmsg.ACLOperationAll}, true), acl(c.denied, false)),
		}})
		s := harness.New(t, harness.Options{Unchecked: true, Settings: []string{
			"kafka.brokers: ['" + secured.Brokers[0] + "']", "kafka.sasl: {mechanism: PLAIN, username: app, password: pass}",
			"topics: [first, second]", "group: billing",
		}})
		refuseToOperate(t, 1, c.says, "check", "--config", s.Config())
		wantNamedEverywhere(t, s.Start(), c.says)
	})
}

func TestAFullGroupIsNamedWithTheBrokersSetting(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t)})
	full := s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, TopLevel: true, Err: kerr.GroupMaxSizeReached, Count: -1})
	sidecar := s.Start()
	wantNamedEverywhere(t, sidecar, `group "`+s.Group+`"`)
	wantNamedEverywhere(t, sidecar, "group.max.size")
	full.Remove()
	s.Await("the fault to clear", func() bool { return sidecar.Status().KafkaError == "" })
}

func TestCheckFailsWhereAStartStopsAndOnlyThere(t *testing.T) {
	type outcome struct {
		spoil    func(*harness.Scene)
		settings []string
		says     string
		stops    bool
	}
	mayNotCreate := func(s *harness.Scene) {
		s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	}
	inCases(t, map[string]outcome{
		"no dead-letter topic":            {mayNotCreate, nil, "may not create it", true},
		"no dead-letter topic, or a need": {mayNotCreate, []string{"retry.attempts: 0"}, "may not create it", false},
		"a session that is too short":     {func(*harness.Scene) {}, []string{"kafka.properties.session.timeout.ms: 900"}, "group.min.session.timeout.ms", true},
	}, func(t *testing.T, c outcome) {
		s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), Settings: c.settings})
		s.Produce(harness.Keyed(1, 1)...)
		c.spoil(s)
		refuseToOperate(t, map[bool]int{true: 1, false: 0}[c.stops], c.says, "check", "--config", s.Config())
		sidecar := s.Start()
		sidecar.AwaitLog(regexp.QuoteMeta(c.says))
		if !c.stops {
			s.Finish()
		} else if code := sidecar.Wait(); code != 1 {
			t.Errorf("exit code %d, want 1", code)
		}
	})
}

func TestADeletedDeadLetterTopicIsCreatedAgain(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Unchecked: true})
	s.App.Handle(always(harness.Reject("no")))
	s.Produce(harness.Keyed(3, 3)...)
	s.Start()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	s.Kafka.DeleteTopic(s.DLQTopic)
	s.Produce(harness.Keyed(5, 5)...)
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	if letters := s.DeadLetters(); len(letters) != 5 {
		t.Errorf("the new topic has %d letters, want 5", len(letters))
	}
}

func TestADeletedDeadLetterTopicThatMayNotBeCreatedIsNamedUntilItIsBack(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), Unchecked: true})
	s.App.Handle(always(harness.Reject("no")))
	sidecar := s.Start()
	s.AwaitShared(sidecar)
	refusal := s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	s.Kafka.DeleteTopic(s.DLQTopic)
	s.Produce(harness.Keyed(1, 1)...)
	wantNamedEverywhere(t, sidecar, "--create --topic "+s.DLQTopic)
	refusal.Remove()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	s.Await("the fault to clear", func() bool { return sidecar.Status().KafkaError == "" })
}
