package producer

import (
	"context"
	"sync/atomic"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Pending is a group of records on their way to the brokers.
type Pending struct {
	producer *Producer
	size     int64
	release  func()
	slots    []slot
	left     atomic.Int64
	done     chan struct{}
}

// slot travels with a record, and is written once, before its Pending is settled for it.
type slot struct {
	Result
	pending *Pending
}

// Wait returns a result for each record, in order, or ctx's error.
func (p *Pending) Wait(ctx context.Context) ([]Result, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.done:
	}
	results := make([]Result, len(p.slots))
	for i := range p.slots {
		if results[i] = p.slots[i].Result; results[i].Err != nil {
			results[i] = Result{Partition: -1, Offset: -1, Err: p.producer.cluster.Explain(results[i].Err)}
		}
	}
	return results, nil
}

func report(m *kafka.Message) {
	if s, ok := m.Opaque.(*slot); ok {
		s.Result = Result{Partition: m.TopicPartition.Partition, Offset: int64(m.TopicPartition.Offset), Err: m.TopicPartition.Error}
		s.pending.settle()
	}
}

func (p *Pending) settle() {
	if p.left.Add(-1) == 0 {
		p.producer.queued.Add(-p.size)
		p.release()
		close(p.done)
	}
}
