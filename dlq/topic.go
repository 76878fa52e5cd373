package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

var (
	// ErrUnusable marks a fault of the dead-letter or receipt topic that waiting cannot mend.
	ErrUnusable = errors.New("unusable")
	// ErrMissing is Check's error for a topic that Ensure would create.
	ErrMissing = errors.New("does not exist yet")
)

// kind is what a topic is for, as messages name it.
type kind string

const (
	forLetters  kind = "dead-letter topic"
	forReceipts kind = "receipt topic"
)

// Ensure checks the dead-letter topic for records from the source topics, and creates it if it is missing.
func Ensure(ctx context.Context, c *kafkaclient.Cluster, topic string, sources []string) error {
	t, err := newDestination(ctx, c, forLetters, topic, sources)
	if err != nil {
		return err
	}
	return t.ensure(ctx)
}

func (t *destination) ensure(ctx context.Context) error {
	if err := t.check(ctx); !errors.Is(err, ErrMissing) {
		return err
	}
	if err := t.create(ctx, false); err != nil {
		return err
	}
	// Brokers hear of a new topic a moment after the controller has made it.
	for deadline := time.Now().Add(30 * time.Second); ; {
		if err := t.check(ctx); !errors.Is(err, ErrMissing) || time.Now().After(deadline) {
			return err
		}
		if !sleep.For(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// Check is Ensure without creating anything.
func Check(ctx context.Context, c *kafkaclient.Cluster, topic string, sources []string) error {
	t, err := newDestination(ctx, c, forLetters, topic, sources)
	if err != nil {
		return err
	}
	if err = t.check(ctx); errors.Is(err, ErrMissing) {
		return cmp.Or(t.create(ctx, true), err)
	}
	return err
}

// Needed reports whether a subscription writes dead letters by itself, and so must not start with an unusable topic.
func Needed(sub *config.Subscription) bool {
	return sub.Retry.Attempts != 0 || slices.ContainsFunc(sub.Rules, func(r config.Rule) bool { return r.Then == config.ThenDeadLetter })
}

// destination is a dead-letter or receipt topic, which may not exist.
type destination struct {
	cluster *kafkaclient.Cluster
	kind    kind
	name    string
	// sourceLimit is a guess unless sourceKnown.
	sourceLimit sourceLimit
	sourceKnown bool
}

func newDestination(ctx context.Context, c *kafkaclient.Cluster, kind kind, name string, sources []string) (*destination, error) {
	settings, err := readSettings(ctx, c, sources)
	if err != nil {
		return nil, fmt.Errorf("checking %s %q: %w", kind, name, err)
	}
	t := &destination{cluster: c, kind: kind, name: name}
	for _, s := range settings {
		t.sourceLimit = max(t.sourceLimit, sourceLimit(s.limit))
	}
	if t.sourceKnown = t.sourceLimit > 0; !t.sourceKnown {
		t.sourceLimit = kafkaDefaultLimit
	}
	return t, nil
}

func (t *destination) check(ctx context.Context) error {
	if err := t.checkAccess(ctx); err != nil {
		return err
	}
	found, err := readSettings(ctx, t.cluster, []string{t.name})
	if err != nil {
		return fmt.Errorf("checking %s %q: %w", t.kind, t.name, err)
	}
	if len(found) == 0 {
		t.cluster.Log().Warn("cannot tell whether the "+string(t.kind)+" expires records, is compacted or is too small; grant DescribeConfigs on it", "topic", t.name)
		return nil
	}
	enlarge := t.alterCommand("max.message.bytes=" + strconv.Itoa(t.sourceLimit.advice()))
	s := found[0]
	switch {
	case s.compacted:
		return t.unusable("it is compacted, so a key's later record would erase the earlier; run: %s", t.alterCommand("cleanup.policy=delete"))
	case s.limit == 0 || t.kind == forReceipts:
	case s.limit < int(t.sourceLimit) && t.sourceKnown:
		return t.unusable("it takes records of %d bytes, and a source topic takes %d; run: %s", s.limit, t.sourceLimit, enlarge)
	case s.limit < t.sourceLimit.withHeadroom():
		if s.limit >= t.sourceLimit.advice() {
			enlarge = "raise its max.message.bytes by 16 KiB if the cluster allows, or else keep records that much below the limit"
		}
		t.cluster.Log().Warn("the dead-letter topic has no room to spare, so a record near the size limit would hold up its key",
			"topic", t.name, "max_message_bytes", s.limit, "fix", enlarge)
	}
	return t.checkRetention(s)
}

// checkRetention only warns of letters that expire, which may be the owner's policy.
func (t *destination) checkRetention(s settings) error {
	if len(s.retention) == 0 {
		return nil
	}
	retention, fix := strings.Join(s.retention, " and "), t.alterCommand("retention.ms=-1,retention.bytes=-1")
	if t.kind == forReceipts {
		return t.unusable("it has %s, and once a receipt expired its letters would be sent again; run: %s", retention, fix)
	}
	t.cluster.Log().Warn("the dead-letter topic's retention deletes letters, redriven or not", "topic", t.name, "retention", retention, "fix", fix)
	return nil
}

// checkAccess finds out whether the topic exists and may be written to.
func (t *destination) checkAccess(ctx context.Context) error {
	_, err := t.cluster.TopicFor(ctx, t.name, kafka.ACLOperationWrite)
	switch code := kafkaclient.Code(err); {
	case code == kafka.ErrUnknownTopicOrPart:
		return fmt.Errorf("%s %q %w", t.kind, t.name, ErrMissing)
	case code == kafka.ErrTopicAuthorizationFailed || errors.Is(err, kafkaclient.ErrNotAllowed):
		return t.unusable("an ACL is missing; run: %s --add --allow-principal User:NAME --operation Write --operation DescribeConfigs --topic %s",
			t.tool("kafka-acls.sh"), render.Shell(t.name))
	case code == kafka.ErrTopicException:
		return t.unusable("%w", err)
	case err != nil:
		return fmt.Errorf("checking %s %q: %w", t.kind, t.name, err)
	}
	return nil
}

// create makes the topic, or in a dry run only asks whether the cluster would.
func (t *destination) create(ctx context.Context, dryRun bool) error {
	var err error
	for _, limit := range t.sourceLimit.candidates() {
		err = t.createWith(ctx, limit, dryRun)
		if code := kafkaclient.Code(err); code != kafka.ErrPolicyViolation && code != kafka.ErrInvalidConfig {
			break
		}
	}
	switch kafkaclient.Code(err) {
	case kafka.ErrTopicAlreadyExists:
		return nil
	case kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed, kafka.ErrPolicyViolation, kafka.ErrInvalidConfig,
		kafka.ErrInvalidRequest, kafka.ErrTopicException, kafka.ErrUnsupportedFeature:
		// Explain's advice is about reading and writing, so only the broker's words are kept.
		refusal, _ := errors.AsType[kafka.Error](err)
		return t.unusable("it does not exist, and Pushka may not create it (%w); run: %s --create --topic %s "+
			"--config cleanup.policy=delete --config retention.ms=-1 --config retention.bytes=-1 --config max.message.bytes=%d",
			refusal, t.tool("kafka-topics.sh"), render.Shell(t.name), t.sourceLimit.advice())
	}
	if err != nil {
		return fmt.Errorf("creating %s %q: %w", t.kind, t.name, err)
	}
	return nil
}

func (t *destination) createWith(ctx context.Context, limit int, dryRun bool) error {
	// Partitions and replicas are the cluster's defaults.
	err := t.cluster.CreateTopic(ctx, kafka.TopicSpecification{Topic: t.name, NumPartitions: -1, ReplicationFactor: -1, Config: map[string]string{
		"cleanup.policy":    "delete",
		"retention.ms":      "-1",
		"retention.bytes":   "-1",
		"max.message.bytes": strconv.Itoa(limit),
	}}, dryRun)
	if err == nil && !dryRun {
		t.cluster.Log().Info("created the "+string(t.kind), "topic", t.name, "max_message_bytes", limit)
	}
	return err
}

func (t *destination) unusable(format string, args ...any) error {
	return fmt.Errorf("%w %s %q: %w", ErrUnusable, t.kind, t.name, fmt.Errorf(format, args...))
}

func (t *destination) tool(name string) string {
	return name + " --bootstrap-server " + render.Shell(t.cluster.Brokers())
}

func (t *destination) alterCommand(setting string) string {
	return t.tool("kafka-configs.sh") + " --alter --topic " + render.Shell(t.name) + " --add-config " + setting
}

// settings are the parts of a topic's configuration that matter to dead letters.
type settings struct {
	// limit is max.message.bytes, or 0 if the brokers do not tell.
	limit     int
	compacted bool
	// retention has the limits that are finite, as NAME=VALUE.
	retention []string
}

func parseSettings(entries map[string]kafka.ConfigEntryResult) settings {
	s := settings{compacted: strings.Contains(entries["cleanup.policy"].Value, "compact")}
	s.limit, _ = strconv.Atoi(entries["max.message.bytes"].Value)
	for _, name := range []string{"retention.ms", "retention.bytes"} {
		// Some tools write "for ever" as the largest number.
		if n, err := strconv.ParseInt(entries[name].Value, 10, 64); err == nil && n >= 0 && n < math.MaxInt64 {
			s.retention = append(s.retention, name+"="+entries[name].Value)
		}
	}
	return s
}

// readSettings leaves out the topics that are missing, or whose settings we may not read.
func readSettings(ctx context.Context, c *kafkaclient.Cluster, topics []string) ([]settings, error) {
	all, err := c.TopicSettings(ctx, topics)
	var found []settings
	for _, entries := range all {
		found = append(found, parseSettings(entries))
	}
	return found, err
}
