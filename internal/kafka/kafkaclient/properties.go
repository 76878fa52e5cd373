package kafkaclient

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// aliases maps librdkafka's second names to the ones used here. A ConfigMap is applied in random
// order, so a property set under both names would have either value.
var aliases = map[string]string{
	"auto.commit.enable":                    "enable.auto.commit",
	"compression.codec":                     "compression.type",
	"fetch.message.max.bytes":               "max.partition.fetch.bytes",
	"max.in.flight.requests.per.connection": "max.in.flight",
	"message.send.max.retries":              "retries",
	"message.timeout.ms":                    "delivery.timeout.ms",
	"metadata.broker.list":                  "bootstrap.servers",
	"queue.buffering.max.ms":                "linger.ms",
	"request.required.acks":                 "acks",
	"sasl.mechanisms":                       "sasl.mechanism",
}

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
	// shareOnly are accepted on any consumer, and ignored outside a share group.
	shareOnly = []string{"max.poll.records", "share.acknowledgement.mode"}
	// classicOnly are refused with group.protocol=consumer, where the broker decides them.
	classicOnly = []string{"session.timeout.ms", "heartbeat.interval.ms", "partition.assignment.strategy", "group.protocol.type"}
)

// commonDefaults suit every client, and yield to everything else.
var commonDefaults = kafka.ConfigMap{
	"client.id":                "pushka",
	"socket.keepalive.enable":  true,
	"reconnect.backoff.max.ms": 2000,
	// As in Java. A firewall that drops packets goes unnamed until this has passed.
	"socket.connection.setup.timeout.ms": 10_000,
}

// canonical returns the one name under which this package knows a property.
func canonical(name string) string {
	// A topic's properties may also be written with these prefixes.
	name = strings.TrimPrefix(name, "{topic}.")
	if bare, ok := strings.CutPrefix(name, "topic."); ok && !strings.HasPrefix(bare, "metadata.") && bare != "blacklist" {
		name = bare
	}
	if alias, ok := aliases[name]; ok {
		return alias
	}
	return name
}

// merge combines layers of properties, of which the last wins, and leaves out the names in omit.
func merge(omit []string, layers ...kafka.ConfigMap) kafka.ConfigMap {
	merged := kafka.ConfigMap{}
	for _, layer := range layers {
		for name, value := range layer {
			if name = canonical(name); !slices.Contains(omit, name) {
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

	protocol := strings.ToLower(text(properties, "security.protocol"))
	encrypted := cfg.TLS != nil || strings.HasSuffix(protocol, "ssl")
	signedIn := cfg.SASL != nil || strings.HasPrefix(protocol, "sasl_")
	if cfg.SASL != nil {
		properties["sasl.mechanism"] = strings.ToUpper(cfg.SASL.Mechanism)
		if cfg.SASL.Mechanism == config.MSKIAM {
			properties["sasl.mechanism"], encrypted = "OAUTHBEARER", true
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
	if strings.EqualFold(text(merge(nil, defaults, user), "group.protocol"), "consumer") {
		defaults = merge(classicOnly, defaults)
	}
	// Without checksums a damaged value would be delivered, and a damaged batch could lose records unnoticed.
	defaults = merge(nil, kafka.ConfigMap{"check.crcs": true}, defaults)
	properties := layered(producerOnly, defaults, user, required)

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
	// Whoever asks for these relies on them.
	for _, name := range []string{"enable.idempotence", "partitioner"} {
		if value, ok := defaults[name]; ok {
			properties[name] = value
		}
	}
	return properties
}

// PropertyError blames one of kafka.properties.
type PropertyError struct {
	Name string
	Err  error
}

func (e *PropertyError) Error() string { return fmt.Sprintf("kafka.properties.%s: %v", e.Name, e.Err) }
func (e *PropertyError) Unwrap() error { return e.Err }

// Validate asks librdkafka whether it takes the properties, for a consumer and for a producer. It
// reads no file and opens no socket. A fault in a single property is a *PropertyError.
func Validate(cfg config.Kafka) error {
	if len(cfg.Properties) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Properties)) {
		if err := validateProperty(name, cfg.Properties[name]); err != nil {
			return &PropertyError{Name: name, Err: err}
		}
	}
	user := userProperties(cfg)
	if err := validateBackoff(user); err != nil {
		return err
	}
	err := dryRun(kafka.NewConsumer, consumerProperties(kafka.ConfigMap{"group.id": "pushka"}, user))
	if err == nil {
		err = dryRun(kafka.NewProducer, producerProperties(kafka.ConfigMap{"enable.idempotence": true}, user))
	}
	if err != nil {
		return fmt.Errorf("kafka.properties: %w", err)
	}
	return nil
}

func validateProperty(name, value string) error {
	if slices.Contains(shareOnly, canonical(name)) {
		return errors.New("librdkafka uses it only in share groups, so it would have no effect; remove it")
	}
	err := dryRun(kafka.NewAdminClient, kafka.ConfigMap{canonical(name): value})
	switch {
	case err == nil, strings.Contains(err.Error(), "`"):
		// Backquotes mark a rule about several properties, which Validate checks on the whole set.
		return nil
	case strings.Contains(err.Error(), "No such configuration property"):
		return errors.New("librdkafka has no such property; its names, which differ from Java's, are in its CONFIGURATION.md")
	}
	return err
}

// validateBackoff checks the two properties that dryRun overwrites.
func validateBackoff(user kafka.ConfigMap) error {
	least := 0
	for _, name := range []string{"reconnect.backoff.ms", "reconnect.backoff.max.ms"} {
		if user[name] == nil {
			continue
		}
		ms := number(user, name, -1)
		if ms < least {
			return &PropertyError{Name: name, Err: fmt.Errorf("must be a number of milliseconds, at least %d", least)}
		}
		least = ms
	}
	return nil
}

// dryRun has librdkafka check properties without starting a client. The Go binding has no call for
// that, so it adds a contradiction which librdkafka looks for only after the checks that matter.
func dryRun[Client any](create func(*kafka.ConfigMap) (Client, error), properties kafka.ConfigMap) error {
	properties["reconnect.backoff.ms"], properties["reconnect.backoff.max.ms"] = 2, 1
	if _, err := create(&properties); err != nil && !strings.Contains(err.Error(), "`reconnect.backoff.max.ms`") {
		return err
	}
	return nil
}
