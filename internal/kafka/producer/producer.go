// Package producer owns the one way in which Pushka writes to Kafka, shared by dead letters,
// forwarding and publishing: acks=all, idempotence, compression and Java's partitioner.
package producer

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
)

const (
	// queueLimit bounds the bytes that wait for the brokers. Records are admitted while the queue is
	// below it, so it is passed by one call at most, and no record is too large to get in.
	queueLimit = 32 << 20
	// recordOverhead stands for what the client keeps beside a record's bytes.
	recordOverhead = 384
)

// ErrFull means that too much is waiting for the brokers already. Nothing was queued.
var ErrFull = errors.New("the producer's queue is full, because Kafka is slow or unreachable")

var defaults = kafka.ConfigMap{
	"enable.idempotence": true,
	"partitioner":        "murmur2_random",
	"compression.type":   "lz4",
	// Each caller waits for its confirmation, so lingering is paid for in full.
	"linger.ms": 1,
	// Failing sooner than the default five minutes lets callers say what is wrong.
	"delivery.timeout.ms":               20_000,
	"topic.metadata.propagation.max.ms": 3000,
	// The bound is queueLimit, which admits a call's records together or not at all.
	"queue.buffering.max.messages":  0,
	"sticky.partitioning.linger.ms": 10,
}

// Record is a record to write. Nil is a null, which differs from empty.
type Record struct {
	Topic      string
	Key, Value []byte
	Headers    []record.Header
	// TimestampMs is zero for the present.
	TimestampMs int64
	// Partition, unless nil, is where the record goes whatever its key.
	Partition *int32
}

// Size is what the record takes of the queue.
func (r *Record) Size() int {
	size := recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// Result says where a record was written, or why that was not confirmed. A record that timed out may
// have been written all the same.
type Result struct {
	Partition int32
	Offset    int64
	Err       error
}

// Failures returns the index of the first result that failed, and how many did.
func Failures(results []Result) (first, count int) {
	for i, result := range slices.Backward(results) {
		if result.Err != nil {
			first, count = i, count+1
		}
	}
	return first, count
}

// Producer writes records. It is safe for concurrent use.
type Producer struct {
	cluster *kafkaclient.Cluster
	// clients carries every first try. apart carries second tries, for the one call that holds apartInUse.
	clients, apart *kafkaclient.Renewing[*kafka.Producer]
	apartInUse     chan struct{}
	log            *slog.Logger
	queued         atomic.Int64
	// warnedAt is when a full queue was last logged, in Unix seconds.
	warnedAt atomic.Int64
}

// New returns a producer that connects on first use. It outlives fatal errors and rotated credentials.
func New(cluster *kafkaclient.Cluster, log *slog.Logger) *Producer {
	return &Producer{
		cluster: cluster, log: log,
		clients: cluster.Producers(defaults, report), apart: cluster.Producers(defaults, report), apartInUse: make(chan struct{}, 1),
	}
}

// Cluster returns the cluster that the producer writes to.
func (p *Producer) Cluster() *kafkaclient.Cluster { return p.cluster }

// Close fails the records that are not yet confirmed, and returns within a few seconds.
func (p *Producer) Close() {
	p.clients.Close()
	p.apart.Close()
}

// Full reports whether records would be refused now.
func (p *Producer) Full() bool { return p.refuses(p.queued.Load()) }

// refuses reports whether a queue of this size is full, and logs that once a minute.
func (p *Producer) refuses(queued int64) bool {
	if queued < queueLimit {
		return false
	}
	if now, last := time.Now().Unix(), p.warnedAt.Load(); now-last >= 60 && p.warnedAt.CompareAndSwap(last, now) {
		p.log.Warn("refusing writes to Kafka until the brokers have confirmed what is queued", "bytes", queued)
	}
	return true
}

// Send writes records and waits for the brokers' answer to each. If ctx ends first, the records stay
// queued and may yet be written.
func (p *Producer) Send(ctx context.Context, records []Record) ([]Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	pending, err := p.Start(records)
	if err != nil {
		return nil, err
	}
	return pending.Wait(ctx)
}

// Start queues records, in order, without waiting. It keeps none of their bytes.
func (p *Producer) Start(records []Record) (*Pending, error) { return p.start(p.clients, records) }

func (p *Producer) start(clients *kafkaclient.Renewing[*kafka.Producer], records []Record) (*Pending, error) {
	var size int64
	for i := range records {
		size += int64(records[i].Size())
	}
	if p.refuses(p.queued.Add(size) - size) {
		p.queued.Add(-size)
		return nil, ErrFull
	}
	client, release, err := clients.Borrow()
	if err != nil {
		p.queued.Add(-size)
		return nil, err
	}
	pending := &Pending{producer: p, size: size, release: release, slots: make([]slot, len(records)), done: make(chan struct{})}
	// The extra count keeps the client borrowed until the loop is over.
	pending.left.Store(int64(len(records)) + 1)
	var message kafka.Message // one allocation, since the client keeps no message
	for i := range records {
		r, s := &records[i], &pending.slots[i]
		s.pending = pending
		message = kafka.Message{
			TopicPartition: kafka.TopicPartition{Topic: &r.Topic, Partition: kafka.PartitionAny},
			Key:            r.Key, Value: r.Value, Headers: kafkaclient.Headers(r.Headers), Opaque: s,
		}
		if r.Partition != nil {
			message.TopicPartition.Partition = *r.Partition
		}
		if r.TimestampMs > 0 {
			message.Timestamp = time.UnixMilli(r.TimestampMs)
		}
		if err := client.Produce(&message, nil); err != nil {
			s.Err = err
			pending.settle()
		}
	}
	pending.settle()
	return pending, nil
}
