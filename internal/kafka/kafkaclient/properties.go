package kafkaclient

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// The properties that librdkafka's CONFIGURATION.md marks for one kind of client. It warns about
// each that it finds on the other kind.
var (
	consumerOnly = strings.Fields(`auto.commit.interval.ms auto.offset.reset check.crcs
		consume.callback.max.messages coordinator.query.interval.ms enable.auto.commit enable.auto.offset.store
		enable.partition.eof fetch.error.backoff.ms fetch.max.bytes fetch.min.bytes fetch.queue.backoff.ms
		fetch.wait.max.ms group.id group.instance.id group.protocol group.protocol.type group.remote.assignor
		heartbeat.interval.ms isolation.level max.partition.fetch.bytes max.poll.interval.ms offset.store.method
		offset.store.path offset.store.sync.interval.ms partition.assignment.strategy queued.max.messages.kbytes
		queued.min.messages session.timeout.ms`)
	producerOnly = strings.Fields(`acks batch.num.messages batch.size compression.level compression.type
		delivery.report.only.error delivery.timeout.ms enable.gapless.guarantee enable.idempotence linger.ms
		partitioner produce.offset.report queue.buffering.backpressure.threshold queue.buffering.max.kbytes
		queue.buffering.max.messages queuing.strategy request.timeout.ms retries sticky.partitioning.linger.ms
		transaction.timeout.ms transactional.id`)
)

// commonDefaults suit every client, and yield to everything else.
var commonDefaults = kafka.ConfigMap{
	"client.id":                "pushka",
	"socket.keepalive.enable":  true,
	"reconnect.backoff.max.ms": 2000,
	// As in Java. A firewall that drops packets goes unnamed until this has passed.
	"socket.connection.setup.timeout.ms": 10_000,
}

// merge combines layers of properties, of which the last wins, and leaves out the names in omit.
func merge(omit []string, layers ...kafka.ConfigMap) kafka.ConfigMap {
	merged := kafka.ConfigMap{}
	for _, layer := range layers {
		for name, value := range layer {
			if name = config.CanonicalProperty(name); !slices.Contains(omit, name) {
				merged[name] = value
			}
		}
	}
	return merged
}

// text returns a property's value as librdkafka will see it, or "" if it is not set.
func text(properties kafka.ConfigMap, name string) string {
	if value, ok := properties[name]; ok {
		return fmt.Sprint(value)
	}
	return ""
}

// number returns a property's value, or fallback if it is not set to a number.
func number(properties kafka.ConfigMap, name string, fallback int) int {
	if n, err := strconv.Atoi(text(properties, name)); err == nil {
		return n
	}
	return fallback
}

// userProperties returns what the configuration asks of every client, without the credentials that
// come from files.
func userProperties(cfg config.Kafka) kafka.ConfigMap {
	raw := kafka.ConfigMap{}
	for name, value := range cfg.Properties {
		raw[name] = value
	}
	properties := merge(nil, raw)

	encrypted, signedIn := cfg.Security()
	if cfg.SASL != nil {
		properties["sasl.mechanism"] = strings.ToUpper(cfg.SASL.Mechanism)
		if cfg.SASL.Mechanism == config.MSKIAM {
			properties["sasl.mechanism"] = "OAUTHBEARER"
		}
	}
	if cfg.TLS != nil && cfg.TLS.InsecureSkipVerify {
		properties["enable.ssl.certificate.verification"] = false
		properties["ssl.endpoint.identification.algorithm"] = "none"
	}
	switch {
	case encrypted && signedIn:
		properties["security.protocol"] = "sasl_ssl"
	case encrypted:
		properties["security.protocol"] = "ssl"
	case signedIn:
		properties["security.protocol"] = "sasl_plaintext"
	}
	return properties
}

// layered puts the user's properties over the defaults, and the required ones over both.
func layered(omit []string, defaults, user, required kafka.ConfigMap) kafka.ConfigMap {
	properties := merge(omit, commonDefaults, defaults, user, required, kafka.ConfigMap{"allow.auto.create.topics": false})
	raise(properties, user, "reconnect.backoff.max.ms", number(properties, "reconnect.backoff.ms", 0))
	return properties
}

// raise lifts one of our defaults to a floor that follows from the user's other properties.
func raise(properties, user kafka.ConfigMap, name string, floor int) {
	if user[name] == nil && number(properties, name, floor) < floor {
		properties[name] = floor
	}
}

// lower is raise for a ceiling. unset is librdkafka's own default.
func lower(properties, user kafka.ConfigMap, name string, unset, ceiling int) {
	if user[name] == nil && number(properties, name, unset) > ceiling {
		properties[name] = ceiling
	}
}

func consumerProperties(defaults, user kafka.ConfigMap) kafka.ConfigMap {
	required := kafka.ConfigMap{
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		"isolation.level":          "read_committed",
	}
	// These are part of the caller's logic, not tuning.
	for _, name := range []string{"group.id", "auto.offset.reset", "enable.partition.eof"} {
		if value, ok := defaults[name]; ok {
			required[name] = value
		}
	}
	classic := !strings.EqualFold(text(merge(nil, defaults, user), "group.protocol"), "consumer")
	if !classic {
		defaults = merge(config.ClassicOnly, defaults)
	}
	// Without checksums a damaged value would be delivered, and a damaged batch could lose records unnoticed.
	defaults = merge(nil, kafka.ConfigMap{"check.crcs": true}, defaults)
	properties := layered(producerOnly, defaults, user, required)

	// librdkafka wants room in an answer for a whole fetch, and a session no longer than the time between polls.
	const fetchOverhead, defaultFetchMax, defaultSessionMs = 512, 50 << 20, 45_000
	lower(properties, user, "fetch.max.bytes", defaultFetchMax, number(user, "receive.message.max.bytes", math.MaxInt)-fetchOverhead)
	if classic {
		// Brokers refuse a shorter session by default, and only when the member joins.
		const leastSessionMs = 6000
		lower(properties, user, "session.timeout.ms", defaultSessionMs, max(number(user, "max.poll.interval.ms", math.MaxInt), leastSessionMs))
	}

	// librdkafka refuses fetches smaller than message.max.bytes, though to a consumer that only
	// limits requests: a broker returns an oversized first batch whatever the fetch size.
	const defaultMessageMax, leastMessageMax = 1_000_000, 1000
	messageMax := number(properties, "message.max.bytes", defaultMessageMax)
	properties["message.max.bytes"] = max(min(messageMax, number(properties, "fetch.max.bytes", messageMax)), leastMessageMax)
	raise(properties, user, "fetch.max.bytes", leastMessageMax)
	return properties
}

func producerProperties(defaults, user kafka.ConfigMap) kafka.ConfigMap {
	properties := layered(consumerOnly, defaults, user, kafka.ConfigMap{
		"acks": "all",
		// The topic's limit, which applies after compression, is the only one.
		"message.max.bytes":         1_000_000_000,
		"go.delivery.report.fields": "none",
		"go.events.channel.size":    1024,
		"go.produce.channel.size":   0,
	})
	// librdkafka wants a record to outlast its wait for a batch.
	raise(properties, user, "delivery.timeout.ms", 2*number(properties, "linger.ms", 0))
	// Whoever asks for these relies on them.
	for _, name := range []string{"enable.idempotence", "partitioner"} {
		if value, ok := defaults[name]; ok {
			properties[name] = value
		}
	}
	return properties
}
