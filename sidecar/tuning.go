package sidecar

import (
	"os"
	"runtime"
	"runtime/debug"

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

// tuneRuntime trades memory for fewer collections while little is held, and bounds the heap when the
// buffer is full. GOGC, GOMEMLIMIT and GOMAXPROCS override it.
func tuneRuntime(buffer int64) {
	// A goroutine that waits inside the Kafka client keeps its processor until the runtime notices, which
	// can take milliseconds. With only two, a poll and a commit together would hold up every delivery.
	const leastProcessors = 3
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < leastProcessors {
		runtime.GOMAXPROCS(leastProcessors)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(500)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(buffer*3/2 + 32<<20)
	}
}
