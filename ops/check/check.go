// Package check tries what a start would need, without changing anything, and says where the start
// would begin.
package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher/transport"
	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/stages"
	"github.com/pushka-sidecar/pushka/ops/telemetry"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

// Level says how a check went.
type Level string

// With a warning a sidecar would run; with a failure it would not, or would deliver nothing.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failed  Level = "failed"
)

// Result is the outcome of one check.
type Result struct {
	// Subscription is empty for what the subscriptions share.
	Subscription string `json:"subscription,omitempty"`
	Check        string `json:"check"`
	Level        Level  `json:"level"`
	Detail       string `json:"detail"`
}

// warning is an error that does not fail a check.
type warning struct{ error }

// appPatience bounds the wait for the app. Calls to Kafka have a bound of their own.
const appPatience = 5 * time.Second

type checker struct {
	cfg     *config.Config
	cluster *kafkaclient.Cluster
	// brokerSettings is empty unless they are needed and may be read.
	brokerSettings map[string]kafka.ConfigEntryResult
	results        []Result
}

// Run makes every check that the failures before it leave possible.
func Run(ctx context.Context, cfg *config.Config, cluster *kafkaclient.Cluster) []Result {
	c := &checker{cfg: cfg, cluster: cluster}
	c.reporter("")("config")(render.Plural(len(cfg.Subscriptions), "subscription"), telemetry.CheckEnvironment())
	if unused := cfg.Kafka.Unused; len(unused) > 0 {
		c.reporter("")("properties")("these have no effect here: "+strings.Join(unused, ", "), nil)
	}
	reached := c.reporter("")("brokers")(c.brokers(ctx))
	if reached {
		for _, topic := range cfg.Publish.Topics {
			c.reporter("")("publish")(c.topic(ctx, topic, kafka.ACLOperationWrite))
		}
	}
	for i := range cfg.Subscriptions {
		sub := &cfg.Subscriptions[i]
		if reached {
			c.subscription(ctx, sub)
		}
		c.decoding(ctx, sub)
		c.reporter(sub.Name)("app")(app(ctx, sub))
	}
	return c.results
}

// reporter returns the way to note a named check's outcome, which says whether the check passed.
func (c *checker) reporter(subscription string) func(check string) func(detail string, err error) bool {
	return func(check string) func(string, error) bool {
		return func(detail string, err error) bool {
			result := Result{subscription, check, OK, detail}
			if err != nil {
				result.Level, result.Detail = Failed, err.Error()
			}
			if errors.As(err, new(warning)) {
				result.Level = Warning
			}
			c.results = append(c.results, result)
			return result.Level != Failed
		}
	}
}

func (c *checker) subscription(ctx context.Context, sub *config.Subscription) {
	report := c.reporter(sub.Name)
	found, err := c.cluster.Resolve(ctx, sub)
	if err == nil && len(found) == 0 {
		err = warning{fmt.Errorf("no topic matches %q yet", sub.Topics)}
	}
	if err != nil {
		report("topic")("", err)
	}
	var topics []kafkaclient.Topic
	var names []string
	for _, topic := range found {
		if report("topic")(c.topic(ctx, topic.Name, kafka.ACLOperationRead)) {
			topics, names = append(topics, topic), append(names, topic.Name)
		}
	}
	report("dead letters")(c.deadLetters(ctx, sub, names))
	for _, rule := range sub.Rules {
		if rule.Then == config.Forward {
			report("forward")(c.topic(ctx, rule.Topic, kafka.ACLOperationWrite))
		}
	}
	if !report("group")(c.group(ctx, sub)) || len(topics) == 0 {
		return
	}
	report("seek and pause")(c.requests(ctx, sub, topics[0]))
	starts, err := start.Read(ctx, c.cluster, sub.Group, topics)
	if err != nil {
		report("start")("", err)
		return
	}
	report("state")(c.state(ctx, sub, starts))
	for _, topic := range topics {
		report("start")(c.start(ctx, sub, topic, starts))
	}
}

// topic checks that a topic exists and allows an operation.
func (c *checker) topic(ctx context.Context, name string, operation kafka.ACLOperation) (string, error) {
	topic, err := c.cluster.TopicFor(ctx, name, operation)
	return fmt.Sprintf("%s has %s", name, render.Plural(topic.Partitions, "partition")), err
}

func (c *checker) deadLetters(ctx context.Context, sub *config.Subscription, sources []string) (string, error) {
	err := dlq.Check(ctx, c.cluster, sub.DeadLetter.Topic, sources)
	if errors.Is(err, dlq.ErrMissing) {
		return sub.DeadLetter.Topic + " does not exist yet; a start creates it", nil
	}
	if errors.Is(err, dlq.ErrUnusable) && !dlq.Needed(sub) {
		err = warning{fmt.Errorf("a sidecar would run, but pushka skip would work only with --discard: %w", err)}
	}
	return sub.DeadLetter.Topic + " can take them", err
}

// decoding builds the stages as a start would, and tries their schema registry.
func (c *checker) decoding(ctx context.Context, sub *config.Subscription) {
	report := c.reporter(sub.Name)
	built, err := stages.New(sub, c.cluster.Log())
	if err != nil {
		report("decoding")("", err)
	}
	if built == nil {
		return
	}
	if used, err := built.CheckRegistry(ctx); used {
		report("schema registry")(sub.Decode.Registry.URL+" answers", err)
	}
}

func app(ctx context.Context, sub *config.Subscription) (string, error) {
	toApp, err := transport.New(sub)
	if err != nil {
		return "", err
	}
	defer toApp.Close()
	ctx, cancel := context.WithTimeout(ctx, appPatience)
	defer cancel()
	detail := sub.Target.Endpoint().Address + " accepts connections"
	if sub.Target.Health != "" {
		detail += " and passes its health check"
	}
	if err := toApp.Check(ctx); err != nil {
		return "", err
	}
	certain, err := transport.FindCatchAll(ctx, sub)
	if err != nil && !certain {
		err = warning{err}
	}
	return detail, err
}
