package sidecar

import (
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// consumerDefaults are the properties that the user may override. buffer is the subscription's part
// of the buffer, from which the client's own queue and fetches take their sizes.
func consumerDefaults(group string, buffer int64, partitions int) kafka.ConfigMap {
	part := func(divisor, least, most int64) int { return int(min(max(buffer/divisor, least), most)) }
	return kafka.ConfigMap{
		"group.id": group,
		// Start offsets are always given, so this applies only to an offset that is out of range.
		"auto.offset.reset":    "earliest",
		"enable.partition.eof": true,

		"partition.assignment.strategy": "cooperative-sticky",
		// A member learns of a rebalance from its heartbeat.
		"heartbeat.interval.ms": 500,
		// And of added partitions from this.
		"topic.metadata.refresh.interval.ms": 10_000,

		"queued.max.messages.kbytes": part(8<<10, 1<<10, 256<<10),
		// The limit above counts only values, and each record costs the client a few hundred bytes more.
		"queued.min.messages": part(4<<10, 2_000, 500_000),
		// A fetch is decompressed whole, whatever the limits above. Each partition should have a part of it.
		"fetch.max.bytes":           part(64, 128<<10, 16<<20),
		"max.partition.fetch.bytes": part(64*int64(max(partitions, 2)), 32<<10, 8<<20),
		"fetch.queue.backoff.ms":    5,
		// A resumed partition waits for the fetch that is outstanding.
		"fetch.wait.max.ms": 100,
	}
}
