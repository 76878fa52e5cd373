package config

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxFileBytes is as much as a Kubernetes ConfigMap holds.
const maxFileBytes = 1 << 20

// Source says where a configuration comes from.
type Source struct {
	// File may be empty, if Overrides give all that is required.
	File string
	// Subscription, if set, leaves only the subscription of that name.
	Subscription string
	Overrides    []Override
	// Optional names required keys of a subscription that the caller can do without: "topics", "group"
	// or "target.url".
	Optional []string

	// The packages that know librdkafka and CEL import this one, so the caller passes in their checks, and
	// their errors get a line too. Either may be nil. CheckProperties names the property to blame, if one is.
	CheckProperties func(Kafka) (name string, err error)
	CheckExpression func(Expression) error
}

// Expression is a rule's condition or an ordering key, in CEL.
type Expression struct {
	Text        string
	OrderingKey bool
	Decode      Decode
}

// Override is a setting given outside the file. It replaces the file's.
type Override struct {
	// Key is a path such as "kafka.brokers", or within the one subscription, such as "target.url".
	Key string
	// Value is empty if the setting was not given.
	Value string
	// Origin stands in errors where the file and line would, as in "--brokers".
	Origin string
}

// Load reads the file, if there is one, and applies the overrides.
func (s Source) Load() (*Config, error) {
	if s.File == "" {
		return s.parse(nil)
	}
	data, err := readLimited(s.File)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	return s.parse(data)
}

// readLimited reads a file as far as is needed to see that it is over maxFileBytes.
func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileBytes+1))
}

// ControlAddress reads only listen.control from a file, whose other keys and variables need not be valid.
func ControlAddress(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	var file struct{ Listen Listen }
	if err := yaml.Unmarshal(text, &file); err != nil {
		return "", err
	}
	return expand(cmp.Or(file.Listen.Control, DefaultControl))
}

func (s Source) parse(data []byte) (*Config, error) {
	cfg := defaultConfig()
	r := newReport(s)
	if s.File == "" {
		cfg.Subscriptions = []Subscription{defaultSubscription()}
	} else if root := r.document(data); root != nil {
		w := walker{report: r}
		w.decode(root, reflect.ValueOf(cfg).Elem(), "")
	}
	// Each step reports all that it finds, but the next would only trip over the same mistakes.
	if r.failed() {
		return nil, r.err()
	}
	chosen := s.choose(cfg, r)
	s.override(cfg, chosen, r)
	if r.failed() {
		return nil, r.err()
	}
	if cfg.translateProperties(r); r.failed() {
		return nil, r.err()
	}
	cfg.derive(r)
	cfg.check(r)
	if r.failed() {
		return nil, r.err()
	}
	if chosen >= 0 {
		cfg.Subscriptions = cfg.Subscriptions[chosen : chosen+1]
	}
	return cfg, nil
}

// choose returns the index of the subscription that is asked for or is the only one, or else -1.
func (s Source) choose(cfg *Config, r *report) int {
	names := cfg.Names()
	switch {
	case s.Subscription != "" && s.File == "":
		cfg.Subscriptions[0].Name = s.Subscription
		return 0
	case s.Subscription != "":
		i := slices.Index(names, s.Subscription)
		if i < 0 {
			r.add("subscriptions", "none is named %q; choose from %s", s.Subscription, strings.Join(names, ", "))
		}
		return i
	case len(names) == 1:
		return 0
	}
	return -1
}

func (s Source) override(cfg *Config, chosen int, r *report) {
	for _, o := range s.Overrides {
		path := o.Key
		field, ok := fieldAt(reflect.ValueOf(cfg).Elem(), o.Key)
		if !ok && chosen >= 0 {
			path = join(index("subscriptions", chosen), o.Key)
			field, ok = fieldAt(reflect.ValueOf(&cfg.Subscriptions[chosen]).Elem(), o.Key)
		}
		if o.Value != "" || s.File == "" {
			r.origins[path] = o.Origin
		}
		switch {
		case o.Value == "":
		case !ok:
			r.add(path, "it is not clear which subscription this is for; pick one with --subscription")
		default:
			w := walker{report: r, literal: true}
			w.decode(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: o.Value}, field, path)
		}
	}
}

// Names returns the subscriptions' names, in order.
func (c *Config) Names() []string {
	names := make([]string, len(c.Subscriptions))
	for i := range c.Subscriptions {
		names[i] = c.Subscriptions[i].name()
	}
	return names
}
