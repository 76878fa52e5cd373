package kafkaclient

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/render"
)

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
	// librdkafka would insist on a password, which a store that Pushka unpacks need not have.
	delete(user, keyStoreLocation)
	if err := validateBackoff(user); err != nil {
		return err
	}
	err := dryRun(kafka.NewConsumer, consumerProperties(kafka.ConfigMap{"group.id": "pushka"}, user))
	if err == nil {
		err = dryRun(kafka.NewProducer, producerProperties(kafka.ConfigMap{"enable.idempotence": true}, user))
	}
	if err == nil {
		return nil
	}
	// A rule about several properties names them in backquotes, and the first that the user gave is blamed.
	for quoted := range strings.SplitSeq(err.Error(), "`") {
		for name := range cfg.Properties {
			if config.CanonicalProperty(name) == config.CanonicalProperty(quoted) {
				return &PropertyError{Name: name, Err: err}
			}
		}
	}
	return fmt.Errorf("kafka.properties: %w", err)
}

func validateProperty(name, value string) error {
	err := dryRun(kafka.NewAdminClient, kafka.ConfigMap{config.CanonicalProperty(name): value})
	switch {
	case err == nil, strings.Contains(err.Error(), "`"):
		// Backquotes mark a rule about several properties, which Validate checks on the whole set.
		return nil
	case strings.Contains(err.Error(), unknownProperty):
		if known := knownEnding(name); known != "" {
			return fmt.Errorf("librdkafka has no such property; write %s", known)
		}
		return errors.New("librdkafka has no such property, and it is not one of Java's that Pushka translates; correct it or remove it")
	}
	return err
}

const unknownProperty = "No such configuration property"

// knownEnding returns the property within a name that a framework has prefixed or respelled, as in
// KAFKA_CLIENT_ID or consumer.client-id, or "".
func knownEnding(name string) string {
	name = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(render.Cut(name, 200)))
	for strings.Contains(name, ".") {
		err := dryRun(kafka.NewAdminClient, kafka.ConfigMap{name: ""})
		if err == nil || !strings.Contains(err.Error(), unknownProperty) || name == "sasl.jaas.config" {
			return name
		}
		_, name, _ = strings.Cut(name, ".")
	}
	return ""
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

// tryClient makes a client that has no brokers, and so connects to nothing. librdkafka loads certificates and looks for
// the SASL mechanism only then. Of the user's properties it takes those with one of the prefixes.
func tryClient(user kafka.ConfigMap, complete func(kafka.ConfigMap), prefixes ...string) error {
	properties := kafka.ConfigMap{"log_level": 0}
	for name, value := range user {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			properties[name] = value
		}
	}
	// With this it would ask the identity provider for a token.
	delete(properties, "sasl.oauthbearer.method")
	complete(properties)
	client, err := kafka.NewAdminClient(&properties)
	if err == nil {
		client.Close()
	}
	return err
}
