package dlq_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

func topicSettings(t *testing.T, k *testkafka.Cluster, topic string) map[string]string {
	t.Helper()
	described, err := k.Admin.DescribeTopicConfigs(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	settings := map[string]string{}
	for _, c := range described[0].Configs {
		settings[c.Key] = c.MaybeValue()
	}
	return settings
}

func TestEnsureCreatesATopicWithNoExpiryAndRoomForItsSources(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	c, log := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	topic, sources := k.Name("dead"), []string{k.Topic(1), k.Topic(1, "max.message.bytes=80000000"), k.Name("absent")}
	if err := dlq.Check(t.Context(), c, topic, sources); !errors.Is(err, dlq.ErrMissing) || k.HasTopic(topic) {
		t.Fatalf("Check gave %v, want ErrMissing and no topic", err)
	}
	// Several pods start together.
	done := make(chan error)
	for range 3 {
		go func() { done <- dlq.Ensure(t.Context(), c, topic, sources) }()
	}
	if err := errors.Join(<-done, <-done, <-done); err != nil {
		t.Fatal(err)
	}
	got := topicSettings(t, k, topic)
	if limit, _ := strconv.Atoi(got["max.message.bytes"]); limit < 80_002_000 || got["retention.ms"] != "-1" || log.Count("WARN") > 0 {
		t.Errorf("the topic has %v; want no expiry, room for 80 MB and headers, and no warning", got)
	}
}

// capLimit has the cluster refuse a new topic whose max.message.bytes is above most.
func capLimit(k *testkafka.Cluster, most int) {
	k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(r kmsg.Request) bool {
		return slices.ContainsFunc(r.(*kmsg.CreateTopicsRequest).Topics[0].Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool {
			limit, _ := strconv.Atoi(*c.Value)
			return c.Name == "max.message.bytes" && limit > most
		})
	}})
}

func TestWhereTheClusterCapsTheLimitBothTheTopicAndTheAdviceKeepToIt(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	for _, c := range []struct{ most, source, want int }{
		{20 * mib, 2 * mib, 20 * mib}, {20 * mib, 20 * mib, 20 * mib}, {8 * mib, mib, 8 * mib}, {8 * mib, 8 * mib, 8 * mib}, {3 * mib, mib, mib + 16<<10},
	} {
		k := testkafka.StartFake(t)
		cluster, log := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
		capLimit(k, c.most)
		sources := []string{k.Topic(1, "max.message.bytes="+strconv.Itoa(c.source))}
		if err := dlq.Ensure(t.Context(), cluster, "dead", sources); err != nil {
			t.Fatal(err)
		}
		if got := topicSettings(t, k, "dead")["max.message.bytes"]; got != strconv.Itoa(c.want) {
			t.Errorf("%+v: max.message.bytes is %s", c, got)
		}

		tooSmall := dlq.Check(t.Context(), cluster, k.Topic(1, "max.message.bytes=100000"), sources)
		noRoom := dlq.Check(t.Context(), cluster, k.Topic(1, "max.message.bytes="+strconv.Itoa(c.source)), sources)
		k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: -1})
		mayNotCreate := dlq.Check(t.Context(), cluster, "absent", sources)
		advice := regexp.MustCompile(`max\.message\.bytes=(\d+)`).FindAllStringSubmatch(fmt.Sprint(tooSmall, noRoom, mayNotCreate, log), -1)
		if len(advice) < 2 {
			t.Fatalf("%+v: got %v and %v", c, tooSmall, mayNotCreate)
		}
		for _, match := range advice {
			if limit, _ := strconv.Atoi(match[1]); limit < c.source || limit > c.most {
				t.Errorf("%+v: the advice is %s", c, match[0])
			}
		}
	}
}

func TestATopicThatWouldLoseOrRefuseLettersIsUnusable(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	c, log := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	sources := []string{k.Topic(1)}
	for setting, fix := range map[string]string{
		"cleanup.policy=compact,delete": "--add-config cleanup.policy=delete",
		"max.message.bytes=100000":      "--add-config max.message.bytes=",
	} {
		err := dlq.Ensure(t.Context(), c, k.Topic(1, setting), sources)
		if clienttest.Says(t, err, "kafka-configs.sh", fix); !errors.Is(err, dlq.ErrUnusable) {
			t.Errorf("with %s got %v, want ErrUnusable", setting, err)
		}
	}
	if err := dlq.Ensure(t.Context(), c, k.Topic(1), sources); err != nil || log.Count("no room to spare") != 1 {
		t.Errorf("a topic with the source's own limit gave %v, want only a warning", err)
	}
}

func TestMissingRightsAreNamedWithTheCommand(t *testing.T) {
	t.Parallel()
	may := func(operation kmsg.ACLOperation, topic string) kfake.ACL {
		return kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: topic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: operation, Allow: true}
	}
	b := testsecure.StartBroker(t, testsecure.Options{SASL: true, Fake: []kfake.Opt{
		kfake.EnableACLs(), kfake.SeedTopics(1, "source", "hidden", "read-only", "write-only"),
		kfake.User("PLAIN", "app", "pass", may(kmsg.ACLOperationRead, "read-only"), may(kmsg.ACLOperationWrite, "write-only"), may(kmsg.ACLOperationWrite, "absent")),
	}})
	c, log := clienttest.Open(t, config.Kafka{Brokers: b.Brokers,
		SASL: &config.SASL{Mechanism: config.Plain, Username: config.Secret{Text: "app"}, Password: config.Secret{Text: "pass"}}})
	for topic, command := range map[string]string{"hidden": "kafka-acls.sh", "read-only": "kafka-acls.sh", "absent": "kafka-topics.sh"} {
		err := dlq.Ensure(t.Context(), c, topic, []string{"source"})
		if clienttest.Says(t, err, command, "--topic "+topic); !errors.Is(err, dlq.ErrUnusable) {
			t.Errorf("for %s got %v, want ErrUnusable", topic, err)
		}
	}
	if err := dlq.Ensure(t.Context(), c, "write-only", []string{"source"}); err != nil || log.Count("grant DescribeConfigs") != 1 {
		t.Errorf("with Write alone got %v, want only a warning", err)
	}
}

func TestRetentionOnTheDeadLetterTopicIsWarnedOf(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	c, log := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	for want, settings := range map[string][]string{
		"retention.ms=86400000":   {"retention.ms=86400000"},
		"retention.bytes=1000000": {"retention.ms=-1", "retention.bytes=1000000"},
	} {
		if err := dlq.Check(t.Context(), c, k.Topic(1, settings...), nil); err != nil || log.Count(want) != 1 {
			t.Errorf("with %s got %v, want only a warning", settings, err)
		}
	}
	if n := log.Count("--add-config retention.ms=-1,retention.bytes=-1"); n != 2 {
		t.Errorf("%d warnings have the command, want 2", n)
	}
}
