package config

import (
	"cmp"
	"math"
	"reflect"
	"strings"
	"time"
)

// DefaultBuffer is the setting buffer where none is given.
const DefaultBuffer = 64 << 20

const (
	// DefaultControl is where a sidecar listens for commands, unless it is told otherwise.
	DefaultControl = "127.0.0.1:9465"
	// drainMargin is the time left for committing after the slowest call has timed out.
	drainMargin = 5 * time.Second
	// mostAttempts stands for no limit where retry.max_elapsed decides alone.
	mostAttempts = math.MaxInt32
	// deadLetterSuffix follows the group in the default dead-letter topic.
	deadLetterSuffix = ".dlq"
)

// defaultConcurrency counts calls, but records in stream mode.
var defaultConcurrency = map[string]int{ModeSingle: 256, ModeBatch: 4, ModeStream: 4096}

func defaultConfig() *Config {
	return &Config{
		Listen:  Listen{Metrics: "127.0.0.1:9464", Control: DefaultControl},
		Buffer:  DefaultBuffer,
		Publish: Publish{MaxRequest: 4 << 20},
	}
}

func defaultSubscription() Subscription {
	return Subscription{
		Target:      Target{Mode: ModeSingle, Timeout: 30 * time.Second, MaxRequest: 4 << 20, Format: FormatPushka},
		Ordering:    OrderKey,
		Concurrency: Concurrency{Min: 1, PerKey: 1},
		Batch:       Batch{MaxRecords: 500},
		Retry:       Retry{Attempts: 8, Backoff: time.Second, MaxBackoff: time.Minute, OutageGuard: true},
		DeadLetter:  DeadLetter{Hold: HoldFailures},
		Tombstones:  Deliver,
		Decode:      Decode{Key: DecodeBytes, Value: DecodeBytes},
	}
}

// newItem returns a list's item before the file is read into it.
func newItem(t reflect.Type) reflect.Value {
	if t == reflect.TypeFor[Subscription]() {
		return reflect.ValueOf(defaultSubscription())
	}
	return reflect.Zero(t)
}

// derive fills in the defaults that depend on other settings.
func (c *Config) derive(r *report) {
	if sasl := c.Kafka.SASL; sasl != nil {
		sasl.Mechanism = foldMechanism(sasl.Mechanism)
	}
	var slowest time.Duration
	deadLetters := map[string]bool{}
	for i := range c.Subscriptions {
		s := &c.Subscriptions[i]
		s.derive(r, index("subscriptions", i))
		slowest = max(slowest, s.Target.Timeout)
		deadLetters[s.DeadLetter.Topic] = true
		s.deadLetters = deadLetters
	}
	if !r.given("drain_timeout") {
		c.DrainTimeout = slowest + drainMargin
	}
}

func (s *Subscription) derive(r *report, path string) {
	foldWords(&s.Target.Mode, &s.Target.Format, &s.Ordering, &s.DeadLetter.Hold, &s.Tombstones, &s.Decode.Key, &s.Decode.Value, &s.Decode.Registry.ApicurioID)
	for i := range s.Rules {
		foldWords(&s.Rules[i].Then)
	}
	s.Name = s.name()
	if s.DeadLetter.Topic == "" && s.Group != "" {
		s.DeadLetter.Topic = s.Group + deadLetterSuffix
	}
	if !r.given(path + ".concurrency.max") {
		s.Concurrency.Max = max(defaultConcurrency[s.Target.Mode], s.Concurrency.Min)
	}
	if s.Retry.MaxElapsed > 0 && !r.given(path+".retry.attempts") {
		s.Retry.Attempts = mostAttempts
	}
	if !r.given(path + ".retry.max_backoff") {
		s.Retry.MaxBackoff = max(s.Retry.MaxBackoff, s.Retry.Backoff)
	}
	if !r.given(path + ".retry.backoff") {
		s.Retry.Backoff = min(s.Retry.Backoff, s.Retry.MaxBackoff)
	}
	if s.Target.Mode == ModeBatch && s.Ordering == OrderPartition {
		s.Batch.KeyRuns = true
	}
	if on, err := parseBool(s.Target.OnRebalance); err == nil {
		s.Target.OnRebalance = map[bool]string{true: "true"}[on]
	}
}

// foldMechanism respells a SASL mechanism. Kafka's own documents write them in capitals, and AWS's with underscores.
func foldMechanism(name string) string { return strings.ReplaceAll(strings.ToLower(name), "_", "-") }

// foldWords respells the settings that are one of a few words. Java writes such words in capitals, and Spring with hyphens.
func foldWords(settings ...*string) {
	for _, word := range settings {
		*word = strings.ReplaceAll(strings.ToLower(*word), "-", "_")
	}
}

func (s *Subscription) name() string { return cmp.Or(s.Name, s.Group) }
