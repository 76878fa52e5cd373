package config

import (
	"maps"
	"slices"
	"strings"
)

// aliases maps librdkafka's second names to the ones used here.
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

// CanonicalProperty returns one name for each of librdkafka's properties. Properties are applied in random order,
// so one that is set under two names would have either value.
func CanonicalProperty(name string) string {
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

// Security says whether connections to the brokers use TLS and SASL.
func (k *Kafka) Security() (encrypted, signedIn bool) {
	protocol := strings.ToLower(k.Properties["security.protocol"])
	return k.TLS != nil || strings.HasSuffix(protocol, "ssl") || k.SASL != nil && k.SASL.Mechanism == MSKIAM,
		k.SASL != nil || strings.HasPrefix(protocol, "sasl_")
}

const propertiesPath = "kafka.properties"

// property is one of kafka.properties or of kafka.properties_file.
type property struct {
	name, value string
	// origin is the place in the properties file; empty for kafka.properties.
	origin string
}

// translator turns the properties that were written for any Kafka client into Pushka's settings and librdkafka's
// properties. Each of its steps takes the properties that it understands, and librdkafka gets the rest.
type translator struct {
	*report
	kafka *Kafka
	// given is by canonical name.
	given map[string]property
}

// translateProperties merges kafka.properties over the properties file. Pushka's own settings go before both.
func (c *Config) translateProperties(r *report) {
	t := &translator{report: r, kafka: &c.Kafka, given: map[string]property{}}
	if c.Kafka.PropertiesFile != "" {
		t.readFile(c.Kafka.PropertiesFile)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Kafka.Properties)) {
		t.put(property{name: name, value: c.Kafka.Properties[name]})
	}
	if r.failed() {
		return
	}
	t.fillIn(c.Subscriptions)
	t.translateSASL()
	t.translateTLS()
	t.translateTuning()

	clear(c.Kafka.Properties)
	for _, p := range t.given {
		if c.Kafka.Properties == nil {
			c.Kafka.Properties = map[string]string{}
		}
		c.Kafka.Properties[p.name] = p.value
		t.place(join(propertiesPath, p.name), p)
	}
	slices.Sort(c.Kafka.Unused)
}

func (t *translator) put(p property) { t.given[CanonicalProperty(p.name)] = p }

func (t *translator) value(name string) string { return t.given[name].value }

func (t *translator) take(name string) (property, bool) {
	p, ok := t.given[name]
	delete(t.given, name)
	return p, ok
}

// takeFromFile leaves a property of kafka.properties to be refused, since the setting beside it is the place for it.
func (t *translator) takeFromFile(name string) (property, bool) {
	if t.given[name].origin == "" {
		return property{}, false
	}
	return t.take(name)
}

// replace gives a property another name or value. Its errors keep their place.
func (t *translator) replace(p property, name, value string) {
	delete(t.given, CanonicalProperty(p.name))
	t.place(join(propertiesPath, name), p)
	t.put(property{name, value, p.origin})
}

// passOver drops a property that has no effect here.
func (t *translator) passOver(name string) {
	if p, ok := t.take(name); ok {
		t.kafka.Unused = append(t.kafka.Unused, p.name)
	}
}

// place has problems with the key at path reported where a property was written.
func (t *translator) place(path string, p property) {
	if p.origin != "" {
		t.origins[path] = p.origin
	} else if line, ok := t.lines[join(propertiesPath, p.name)]; ok {
		t.lines[path] = line
	}
}

// refuse reports a problem with a property. The message must not show its value, which may be a secret.
func (t *translator) refuse(p property, format string, args ...any) {
	path := join(propertiesPath, p.name)
	t.place(path, p)
	t.add(path, format, args...)
}

// fillIn gives the settings that were left out the values that the properties file has for them.
func (t *translator) fillIn(subscriptions []Subscription) {
	if p, ok := t.takeFromFile("bootstrap.servers"); ok && len(t.kafka.Brokers) == 0 {
		t.kafka.Brokers = splitList(p.value)
		t.place("kafka.brokers", p)
	}
	group, hasGroup := t.takeFromFile("group.id")
	reset, hasReset := t.takeFromFile("auto.offset.reset")
	registry := t.takeRegistry()
	for i := range subscriptions {
		sub, path := &subscriptions[i], index("subscriptions", i)
		if hasGroup && sub.Group == "" {
			sub.Group = group.value
			t.place(path+".group", group)
		}
		if hasReset && !t.report.given(path+".start") {
			var err error
			if sub.Start, err = parseStart(strings.TrimPrefix(reset.value, "by_duration:")); err != nil {
				t.refuse(reset, "cannot be followed; write earliest or latest, or set the subscription's start")
			}
		}
		key, value := sub.Decode.Key, sub.Decode.Value
		if foldWords(&key, &value); (key == DecodeRegistry || value == DecodeRegistry) && sub.Decode.Registry.URL == "" {
			registry(&sub.Decode.Registry, path+".decode.registry")
		}
	}
}
