package kafkaclient

import (
	"cmp"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Member makes a consumer that is to join a group and fetch nothing. It may take longestPause between two polls.
//
// instance must be unique to the caller, and the same for each of its members. Unless the user sets a
// group.instance.id, a member of a classic group makes one of it. The client forgets its member id when Kafka
// is away for a whole session, and without an instance id the group would then wait for the old member's
// session to end as well. Such a member still leaves its group when it is closed.
func (c *Cluster) Member(group, instance string, longestPause time.Duration) (*Consumer, error) {
	defaults := kafka.ConfigMap{
		"group.id":                      group,
		"partition.assignment.strategy": "cooperative-sticky",
		// A member learns of a rebalance from its heartbeat.
		"heartbeat.interval.ms": 500,
		// And of added partitions from this.
		"topic.metadata.refresh.interval.ms": 10_000,
	}
	properties := consumerProperties(defaults, c.properties)
	const instanceID, pollInterval = "group.instance.id", "max.poll.interval.ms"
	_, given := properties[instanceID]
	ownInstance := !given && !strings.EqualFold(text(properties, "group.protocol"), "consumer")
	if ownInstance {
		properties[instanceID] = cmp.Or(text(properties, "client.id"), "pushka") + "-" + instance
	} else if text(properties, instanceID) == "" {
		delete(properties, instanceID)
	}
	const usualPause, mostPause = 5 * time.Minute, 24 * time.Hour
	properties[pollInterval] = max(number(properties, pollInterval, int(usualPause.Milliseconds())), int(min(longestPause, mostPause).Milliseconds()))

	consumer, err := c.newConsumer(properties)
	if err == nil && ownInstance {
		consumer.static, consumer.ownInstance = false, true
	}
	return consumer, err
}

// OwnInstance reports whether the member made up its instance id, which no other can then have.
func (c *Consumer) OwnInstance() bool { return c.ownInstance }

// Take accepts partitions in a rebalance, and keeps the consumer from fetching them.
func (c *Consumer) Take(partitions []kafka.TopicPartition) error {
	// Only what is assigned can be paused. Looking up the end gives the pause time to arrive, and leaves nothing to fetch.
	for i := range partitions {
		partitions[i].Offset = kafka.OffsetEnd
	}
	assign := c.Assign
	if c.GetRebalanceProtocol() == "COOPERATIVE" {
		assign = c.IncrementalAssign
	}
	if err := assign(partitions); err != nil || len(partitions) == 0 {
		return err
	}
	return c.Pause(partitions)
}

// GiveUp lets partitions go in a rebalance.
func (c *Consumer) GiveUp(partitions []kafka.TopicPartition) error {
	if c.GetRebalanceProtocol() == "COOPERATIVE" {
		return c.IncrementalUnassign(partitions)
	}
	return c.Unassign()
}
