package testkafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Topic creates a topic with a fresh name. Each setting is "name=value".
func (c *Cluster) Topic(partitions int, settings ...string) string {
	c.t.Helper()
	name := c.Name("topic")
	c.CreateTopic(name, partitions, settings...)
	return name
}

// CreateTopic creates the named topic, and waits until its partitions have leaders.
func (c *Cluster) CreateTopic(name string, partitions int, settings ...string) {
	c.t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := c.Admin.CreateTopic(context.Background(), int32(partitions), -1, configs, name)
	c.must(err, "creating topic "+name)
	c.awaitPartitions(name, partitions)
}

// GrowTopic adds partitions until the topic has this many.
func (c *Cluster) GrowTopic(name string, partitions int) {
	c.t.Helper()
	results, err := c.Admin.UpdatePartitions(context.Background(), partitions, name)
	c.must(errors.Join(err, results.Error()), "adding partitions to "+name)
	c.awaitPartitions(name, partitions)
	c.Client = c.NewClient()
}

// DeleteTopic deletes a topic, and waits until the cluster no longer lists it.
func (c *Cluster) DeleteTopic(name string) {
	c.t.Helper()
	_, err := c.Admin.DeleteTopic(context.Background(), name)
	c.must(err, "deleting topic "+name)
	c.Client = c.NewClient()
	Eventually(c.t, func() error {
		if c.HasTopic(name) {
			return fmt.Errorf("topic %s exists", name)
		}
		return nil
	})
}

// HasTopic says whether the topic exists.
func (c *Cluster) HasTopic(name string) (exists bool) {
	c.t.Helper()
	c.retry(func(ctx context.Context) error {
		c.admin.PurgeTopicsFromClient(name)
		topics, err := c.Admin.ListTopics(ctx, name)
		exists = err == nil && !errors.Is(topics[name].Err, kerr.UnknownTopicOrPartition)
		return err
	})
	return exists
}

func (c *Cluster) awaitPartitions(topic string, partitions int) {
	c.t.Helper()
	c.retry(func(ctx context.Context) error {
		c.admin.PurgeTopicsFromClient(topic)
		ends, err := c.TryEnds(ctx, topic)
		if err == nil && len(ends) != partitions {
			err = fmt.Errorf("topic %s has %d of %d partitions", topic, len(ends), partitions)
		}
		return err
	})
}

// Ends returns each partition's end offset.
func (c *Cluster) Ends(topic string) (ends map[int32]int64) {
	c.t.Helper()
	c.retry(func(ctx context.Context) (err error) {
		ends, err = c.TryEnds(ctx, topic)
		return err
	})
	return ends
}

// TryEnds is Ends for a goroutine other than the test's, or a cluster that may be down.
func (c *Cluster) TryEnds(ctx context.Context, topic string) (map[int32]int64, error) {
	listed, err := c.Admin.ListEndOffsets(ctx, topic)
	ends := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
	return ends, errors.Join(err, listed.Error())
}

// ByKey, as a record's partition, picks the one that Java's producer would.
const ByKey = -1

type partitioner struct{}

func (partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	return topicPartitioner{kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

type topicPartitioner struct{ byKey kgo.TopicPartitioner }

func (topicPartitioner) RequiresConsistency(*kgo.Record) bool { return true }

func (p topicPartitioner) Partition(r *kgo.Record, n int) int {
	if r.Partition == ByKey {
		return p.byKey.Partition(r, n)
	}
	return int(r.Partition)
}

// Produce writes records to a topic in order, and fills in their offsets.
func (c *Cluster) Produce(topic string, records ...*kgo.Record) {
	c.t.Helper()
	c.must(Produce(c.Client, topic, records...), "producing to "+topic)
}

// Produce is Cluster.Produce for a client or goroutine of the test's own.
func Produce(client *kgo.Client, topic string, records ...*kgo.Record) error {
	for _, r := range records {
		r.Topic = topic
	}
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	return client.ProduceSync(ctx, records...).FirstErr()
}

// Consume returns the records that a topic has now, each partition's in order; none if there is no such topic.
// It does not hide aborted records, and no partition may have been emptied by retention.
func (c *Cluster) Consume(topic string) []*kgo.Record {
	c.t.Helper()
	if !c.HasTopic(topic) {
		return nil
	}
	unread, from := map[int32]int64{}, map[int32]kgo.Offset{}
	for partition, end := range c.Ends(topic) {
		if end > 0 {
			unread[partition], from[partition] = end, kgo.NewOffset().AtStart()
		}
	}
	if len(unread) == 0 {
		return nil
	}
	client := c.NewClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var records []*kgo.Record
	for len(unread) > 0 {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			if r.Offset < unread[r.Partition] && !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		})
		c.must(ctx.Err(), "reading "+topic)
	}
	return records
}

// Header returns the last value that a record has under a name.
func Header(r *kgo.Record, name string) (value string) {
	for _, h := range r.Headers {
		if h.Key == name {
			value = string(h.Value)
		}
	}
	return value
}
