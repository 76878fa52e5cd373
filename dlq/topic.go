package dlq

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

var (
	// ErrUnusable marks a fault of the dead-letter topic that waiting cannot mend.
	ErrUnusable = errors.New("unusable dead-letter topic")
	// ErrMissing is Check's error for a topic that Ensure would try to create.
	ErrMissing = errors.New("does not exist yet")
)

const (
	// kafkaDefaultLimit is assumed of a source topic whose settings we may not read.
	kafkaDefaultLimit = 1<<20 + 12
	// headroom is ample for the headers that a dead letter adds.
	headroom = 16 << 10
	// A topic's limit applies to compressed batches, and a source's producer may have compressed far
	// better than ours does. So a new topic gets as much room as the cluster allows: roomy is under
	// the brokers' default limit on a request, and modest suits hosted services that cap the setting.
	roomy, modest = 64 << 20, 8 << 20
)

// Ensure checks the dead-letter topic for records from the source topics, and creates it if it is missing.
func Ensure(ctx context.Context, c *kafkaclient.Cluster, topic string, sources []string) error {
	t, err := newDestination(ctx, c, topic, sources)
	if err != nil {
		return err
	}
	if err := t.check(ctx); !errors.Is(err, ErrMissing) {
		return err
	}
	if err := t.create(ctx); err != nil {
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
	t, err := newDestination(ctx, c, topic, sources)
	if err != nil {
		return err
	}
	return t.check(ctx)
}

// destination is a dead-letter topic, which may not exist.
type destination struct {
	cluster *kafkaclient.Cluster
	name    string
	// sourceLimit is the largest max.message.bytes among the sources, if sourceKnown; otherwise a guess.
	sourceLimit int
	sourceKnown bool
}

func newDestination(ctx context.Context, c *kafkaclient.Cluster, name string, sources []string) (*destination, error) {
	settings, err := readSettings(ctx, c, sources)
	if err != nil {
		return nil, fmt.Errorf("checking dead-letter topic %q: %w", name, err)
	}
	t := &destination{cluster: c, name: name}
	for _, s := range settings {
		t.sourceLimit = max(t.sourceLimit, s.limit)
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
		return fmt.Errorf("checking dead-letter topic %q: %w", t.name, err)
	}
	if len(found) == 0 {
		t.cluster.Log().Warn("cannot tell whether the dead-letter topic is compacted or too small; grant DescribeConfigs on it", "topic", t.name)
		return nil
	}
	enlarge := t.alterCommand("max.message.bytes=" + strconv.Itoa(t.limits()[0]))
	switch s := found[0]; {
	case s.compacted:
		return t.unusable("it is compacted, so a key's later dead letter would erase the earlier; run: %s", t.alterCommand("cleanup.policy=delete"))
	case s.limit == 0:
	case s.limit < t.sourceLimit && t.sourceKnown:
		return t.unusable("it takes records of %d bytes, and a source topic takes %d; run: %s", s.limit, t.sourceLimit, enlarge)
	case s.limit < t.sourceLimit+headroom:
		t.cluster.Log().Warn("the dead-letter topic has no room to spare, so a record near the size limit would hold up its key",
			"topic", t.name, "max_message_bytes", s.limit, "fix", enlarge)
	}
	return nil
}

// checkAccess finds out whether the topic exists and may be written to.
func (t *destination) checkAccess(ctx context.Context) error {
	_, err := t.cluster.TopicFor(ctx, t.name, kafka.ACLOperationWrite)
	switch code := kafkaclient.Code(err); {
	case code == kafka.ErrUnknownTopicOrPart:
		return fmt.Errorf("dead-letter topic %q %w", t.name, ErrMissing)
	case code == kafka.ErrTopicAuthorizationFailed || errors.Is(err, kafkaclient.ErrNotAllowed):
		return t.unusable("an ACL is missing; run: %s --add --allow-principal User:NAME --operation Write --operation DescribeConfigs --topic %s",
			t.tool("kafka-acls.sh"), render.Shell(t.name))
	case code == kafka.ErrTopicException:
		return t.unusable("%w", err)
	case err != nil:
		return fmt.Errorf("checking dead-letter topic %q: %w", t.name, err)
	}
	return nil
}

// limits are the values of max.message.bytes to try for a new topic, the best first.
func (t *destination) limits() []int {
	least := min(t.sourceLimit+headroom, math.MaxInt32)
	return slices.Compact([]int{max(least, roomy), max(least, modest), least})
}

func (t *destination) create(ctx context.Context) error {
	var err error
	for _, limit := range t.limits() {
		err = t.createWith(ctx, limit)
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
			"--config cleanup.policy=delete --config retention.ms=-1 --config max.message.bytes=%d",
			refusal, t.tool("kafka-topics.sh"), render.Shell(t.name), t.limits()[0])
	}
	if err != nil {
		return fmt.Errorf("creating dead-letter topic %q: %w", t.name, err)
	}
	return nil
}

func (t *destination) createWith(ctx context.Context, limit int) error {
	// Partitions and replicas are the cluster's defaults.
	request := []kafka.TopicSpecification{{Topic: t.name, NumPartitions: -1, ReplicationFactor: -1, Config: map[string]string{
		"cleanup.policy":    "delete",
		"retention.ms":      "-1",
		"retention.bytes":   "-1",
		"max.message.bytes": strconv.Itoa(limit),
	}}}
	_, err := kafkaclient.Call(ctx, t.cluster, func(ctx context.Context, admin *kafka.AdminClient) (struct{}, error) {
		results, err := admin.CreateTopics(ctx, request)
		if err == nil && len(results) > 0 {
			err = asError(results[0].Error)
		}
		return struct{}{}, err
	})
	if err == nil {
		t.cluster.Log().Info("created the dead-letter topic", "topic", t.name, "max_message_bytes", limit)
	}
	return err
}

func (t *destination) unusable(format string, args ...any) error {
	return fmt.Errorf("%w %q: %w", ErrUnusable, t.name, fmt.Errorf(format, args...))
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
}

// readSettings leaves out the topics that are missing, or whose settings we may not read.
func readSettings(ctx context.Context, c *kafkaclient.Cluster, topics []string) ([]settings, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	var request []kafka.ConfigResource
	for _, name := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		request = append(request, kafka.ConfigResource{Type: kafka.ResourceTopic, Name: name})
	}
	results, err := kafkaclient.Call(ctx, c, func(ctx context.Context, admin *kafka.AdminClient) ([]kafka.ConfigResourceResult, error) {
		return admin.DescribeConfigs(ctx, request)
	})
	if kafkaclient.Code(err) == kafka.ErrUnsupportedFeature {
		return nil, nil
	}
	var found []settings
	for _, result := range results {
		if asError(result.Error) == nil {
			limit, _ := strconv.Atoi(result.Config["max.message.bytes"].Value)
			found = append(found, settings{limit, strings.Contains(result.Config["cleanup.policy"].Value, "compact")})
		}
	}
	return found, err
}

// asError returns nil for the value that the binding uses to say "no error".
func asError(e kafka.Error) error {
	if e.Code() == kafka.ErrNoError {
		return nil
	}
	return e
}
