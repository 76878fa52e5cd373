package kafkaclient

import (
	"errors"
	"fmt"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// remedy says what to do about an error that has one usual cause.
type remedy struct {
	advice string
	// property is the one of kafka.properties that is at fault, if any.
	property string
}

var (
	missingTopic     = remedy{advice: "it does not exist: check the name, or create it"}
	sharedInstanceID = remedy{"another member has the same group.instance.id: give each pod its own", "group.instance.id"}
	tooFewReplicas   = remedy{advice: "fewer replicas are in sync than the topic's min.insync.replicas"}
)

var remedies = map[kafka.ErrorCode]remedy{
	kafka.ErrUnknownTopicOrPart:         missingTopic,
	kafka.ErrUnknownTopic:               missingTopic,
	kafka.ErrUnknownPartition:           missingTopic,
	kafka.ErrTopicException:             {advice: "a topic's name is up to 249 letters, digits, dots, underscores and hyphens"},
	kafka.ErrTopicAuthorizationFailed:   {advice: "an ACL is missing: this principal needs Read on a topic to consume it, and Write to produce to it"},
	kafka.ErrGroupAuthorizationFailed:   {advice: "an ACL is missing: this principal needs Read on the group"},
	kafka.ErrClusterAuthorizationFailed: {advice: "an ACL is missing: to produce, this principal needs Write on the topic, and before Kafka 2.8 IdempotentWrite on the cluster"},

	kafka.ErrInconsistentGroupProtocol: {
		"the group's live members use another assignor: set partition.assignment.strategy in kafka.properties to theirs (often range), or stop them first",
		"partition.assignment.strategy",
	},
	kafka.ErrUnsupportedAssignor:  {"the brokers have no such assignor: change group.remote.assignor in kafka.properties", "group.remote.assignor"},
	kafka.ErrFencedInstanceID:     sharedInstanceID,
	kafka.ErrUnreleasedInstanceID: sharedInstanceID,
	kafka.ErrInvalidSessionTimeout: {
		"set session.timeout.ms in kafka.properties within the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms",
		"session.timeout.ms",
	},
	kafka.ErrMaxPollExceeded:         {"raise max.poll.interval.ms in kafka.properties", "max.poll.interval.ms"},
	kafka.ErrGroupMaxSizeReached:     {advice: "the group is full: run fewer pods, or raise the brokers' group.max.size or group.consumer.max.size"},
	kafka.ErrCoordinatorNotAvailable: {advice: "if this lasts, see that topic __consumer_offsets exists and has leaders; it is not created while there are fewer brokers than offsets.topic.replication.factor"},
	kafka.ErrOffsetMetadataTooLarge:  {advice: "the limit is the brokers' offset.metadata.max.bytes"},

	kafka.ErrMsgSizeTooLarge:              {advice: "raise the topic's max.message.bytes; if that is under 1 MB and the record is smaller, lower batch.size in kafka.properties"},
	kafka.ErrRecordListTooLarge:           {advice: "raise the topic's segment.bytes"},
	kafka.ErrNotEnoughReplicas:            tooFewReplicas,
	kafka.ErrNotEnoughReplicasAfterAppend: tooFewReplicas,
	kafka.ErrInvalidReplicationFactor:     {advice: "fewer brokers are up than their default.replication.factor"},
	kafka.ErrInvalidTimestamp:             {advice: "the record's timestamp is outside the topic's message.timestamp.before.max.ms or message.timestamp.after.max.ms"},
	kafka.ErrInvalidRecord:                {advice: "the broker refused the record; a compacted topic takes no null keys"},
}

// words gives the advice, with the value that the property has now.
func (r remedy) words(properties kafka.ConfigMap) string {
	if value := text(properties, r.property); value != "" {
		return fmt.Sprintf("%s (%s is %q)", r.advice, r.property, value)
	}
	return r.advice
}

// ExplainMember is Explain for an error from a member of a group that reads these topics. The client's
// errors do not say which group or topic they are about.
func (c *Cluster) ExplainMember(err error, group string, topics []Topic) error {
	if _, done := errors.AsType[explained](err); done || err == nil || IsConnection(err) {
		return c.Explain(err)
	}
	switch Code(err) {
	case kafka.ErrGroupAuthorizationFailed:
		return explained{err, Denied(kafka.ACLOperationRead, "group", group).Error()}
	case kafka.ErrTopicAuthorizationFailed:
		return explained{err, Denied(kafka.ACLOperationRead, "topic", unreadable(topics)...).Error()}
	case kafka.ErrUnknownTopicOrPart:
		return explained{err, "a topic or partition was deleted, among " + strings.Join(Names(topics), ", ")}
	}
	err = fmt.Errorf("group %q: %w", group, err)
	if code := Code(err); (code == kafka.ErrUnsupportedVersion || code == kafka.ErrUnsupportedFeature) && strings.EqualFold(text(c.properties, "group.protocol"), "consumer") {
		return explained{err, "group.protocol: consumer needs Kafka 4.0 or later, with that protocol turned on: remove it from kafka.properties"}
	}
	return c.Explain(err)
}

// unreadable names the topics that are known to deny Read, or all of them if none is.
func unreadable(topics []Topic) (names []string) {
	for _, t := range topics {
		if t.Allows(kafka.ACLOperationRead) != nil {
			names = append(names, t.Name)
		}
	}
	if len(names) == 0 {
		return Names(topics)
	}
	return names
}
