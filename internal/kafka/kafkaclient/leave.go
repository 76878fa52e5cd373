package kafkaclient

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// leave takes the member out of its group and waits until the client has acted on that. It reports
// false if the cluster was closed while a goodbye may be unsent.
//
// Closing alone does not do: it says no goodbye for a member that owns nothing, so the group stalls for
// a session timeout. And librdkafka crashes if it is closed with a goodbye still unsent.
func (c *Consumer) leave() bool {
	if !c.subscribed.Load() || c.failed.Load() || !c.awaitCoordinator() {
		return true
	}
	if topics, err := c.Subscription(); err != nil || c.static && len(topics) > 0 {
		// A static member keeps its partitions through a restart, unless its owner has unsubscribed.
		return true
	}
	// A member with an instance id learns its member id only when its first join ends, and cannot leave without it.
	for until := time.Now().Add(closeTimeout * 3 / 4); c.ownInstance && !c.joined() && !c.failed.Load() && time.Now().Before(until); {
		c.Poll(10)
	}
	if c.Unsubscribe() != nil {
		return true
	}
	for c.joined() && !c.failed.Load() {
		select {
		case <-c.abandoned:
			return false
		default:
		}
		// The revoke callback runs in here. Records fetched before it must not make this loop spin.
		if c.Poll(10) != nil {
			time.Sleep(time.Millisecond)
		}
	}
	return true
}

// awaitCoordinator reports false if the cluster is closed before the group has a coordinator. The client
// drops its goodbye while there is none. A question about no partitions is answered without a request, but
// only while there is a coordinator.
func (c *Consumer) awaitCoordinator() bool {
	for {
		if _, err := c.Committed([]kafka.TopicPartition{}, 500); !isTransient(err) {
			return true
		}
		select {
		case <-c.abandoned:
			return false
		case <-time.After(retryPause):
		}
	}
}

// joined reports whether the client still holds a membership: leaving clears its member id under the
// classic protocol, and its generation under the consumer protocol.
func (c *Consumer) joined() bool {
	id, generation := c.membership()
	return id != "" && (c.classic || generation > 0)
}

// MemberID returns the id that the consumer has in its group, or "".
func (c *Consumer) MemberID() string {
	id, _ := c.membership()
	return id
}

// membership reads what the binding shows only in librdkafka's serialised form: a tag, the generation, and
// then the group and the member as C strings.
func (c *Consumer) membership() (id string, generation int32) {
	metadata, err := c.GetConsumerGroupMetadata()
	if err != nil {
		return "", 0
	}
	rest, known := bytes.CutPrefix(reflect.ValueOf(metadata).Elem().Field(0).Bytes(), []byte("CGMDv2:"))
	if !known {
		return "", 0
	}
	return string(bytes.Split(rest[4:], []byte{0})[1]), int32(binary.NativeEndian.Uint32(rest)) //nolint:gosec // It is an int32.
}
