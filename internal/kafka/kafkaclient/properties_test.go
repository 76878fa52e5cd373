package kafkaclient

import (
	"errors"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
)

func user(pairs ...string) config.Kafka {
	cfg := config.Kafka{Properties: map[string]string{}}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		cfg.Properties[name] = value
	}
	return cfg
}

func requireProperties(t *testing.T, got kafka.ConfigMap, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if text(got, name) != value {
			t.Errorf("%s is %q, want %q", name, text(got, name), value)
		}
	}
}

func TestUserPropertiesBeatDefaultsAndYieldToPromises(t *testing.T) {
	properties := userProperties(user("fetch.message.max.bytes=7000", "auto.commit.enable=true", "group.id=other",
		"queue.buffering.max.ms=9", "topic.request.required.acks=1", "enable.idempotence=false", "message.max.bytes=5000"))
	requireProperties(t, consumerProperties(kafka.ConfigMap{"group.id": "g", "max.partition.fetch.bytes": 1}, properties), map[string]string{
		"max.partition.fetch.bytes": "7000", "fetch.message.max.bytes": "", "enable.auto.commit": "false", "group.id": "g", "linger.ms": "",
	})
	requireProperties(t, producerProperties(kafka.ConfigMap{"linger.ms": 1, "enable.idempotence": true}, properties), map[string]string{
		"linger.ms": "9", "acks": "all", "enable.idempotence": "true", "message.max.bytes": "1000000000", "group.id": "",
	})
}

func TestDefaultsGiveWayToWhatTheUserChose(t *testing.T) {
	defaults := kafka.ConfigMap{
		"group.id": "g", "partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 500, "fetch.max.bytes": 64 << 10,
	}
	for _, choice := range []string{
		"group.protocol=consumer", "message.max.bytes=20000000", "fetch.max.bytes=2000", "client.id=x", "receive.message.max.bytes=20000", "max.poll.interval.ms=10000",
	} {
		if err := dryRun(kafka.NewConsumer, consumerProperties(defaults, userProperties(user(choice)))); err != nil {
			t.Errorf("with %s: %v", choice, err)
		}
	}
	requireProperties(t, consumerProperties(defaults, userProperties(user("reconnect.backoff.ms=5000"))),
		map[string]string{"reconnect.backoff.max.ms": "5000"})
	if err := dryRun(kafka.NewProducer, producerProperties(kafka.ConfigMap{"delivery.timeout.ms": 20_000}, userProperties(user("linger.ms=30000")))); err != nil {
		t.Error(err)
	}
}

func TestSecurityProtocolFollowsTheSettings(t *testing.T) {
	scram := &config.SASL{Mechanism: config.ScramSHA512}
	for want, cfg := range map[string]config.Kafka{
		" ":                            {},
		"ssl ":                         {TLS: &config.TLS{}},
		"sasl_plaintext SCRAM-SHA-512": {SASL: scram},
		"sasl_ssl SCRAM-SHA-512":       {SASL: scram, Properties: map[string]string{"security.protocol": "SASL_SSL"}},
		"sasl_ssl OAUTHBEARER":         {SASL: &config.SASL{Mechanism: config.MSKIAM}},
	} {
		p := userProperties(cfg)
		if got := text(p, "security.protocol") + " " + text(p, "sasl.mechanism"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestValidateNamesWhatLibrdkafkaRefuses(t *testing.T) {
	for _, c := range []struct {
		cfg         config.Kafka
		blamed, say string
	}{
		{user("fetch.wiat.ms=10"), "fetch.wiat.ms", "no such property"},
		{user("KAFKA_CLIENT_ID=x"), "KAFKA_CLIENT_ID", "write client.id"},
		{user("kafka.security.protocol=SSL"), "kafka.security.protocol", "write security.protocol"},
		{user("max.poll.interval.ms=3000"), "max.poll.interval.ms", "session.timeout.ms"},
		{user("linger.ms=soon"), "linger.ms", "Invalid value"},
		{user("session.timeout.ms=0"), "session.timeout.ms", "outside allowed range"},
		{user("group.protocol=consumer", "session.timeout.ms=9000"), "session.timeout.ms", "session.timeout.ms"},
		{user("max.in.flight.requests.per.connection=50"), "max.in.flight.requests.per.connection", "max.in.flight"},
		{user("reconnect.backoff.ms=soon"), "reconnect.backoff.ms", "milliseconds"},
		{user("reconnect.backoff.ms=900", "reconnect.backoff.max.ms=500"), "reconnect.backoff.max.ms", "at least 900"},
	} {
		err := Validate(c.cfg)
		if err == nil || !strings.Contains(err.Error(), c.say) {
			t.Errorf("%v: got %v, want an error that says %q", c.cfg.Properties, err, c.say)
		}
		if blamed, ok := errors.AsType[*PropertyError](err); ok != (c.blamed != "") || ok && blamed.Name != c.blamed {
			t.Errorf("%v: %v does not blame %q", c.cfg.Properties, err, c.blamed)
		}
	}
	valid := user("ssl.keystore.location=/none", "ssl.keystore.password=x", "max.poll.interval.ms=10000", "session.timeout.ms=6000", "topic.acks=all")
	if err := Validate(valid); err != nil {
		t.Errorf("properties that need each other were refused: %v", err)
	}
}
