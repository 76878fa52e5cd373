package sidecar

import (
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/sleep"
)

// These calls tell the client what to fetch. Only the poll goroutine makes them.

func nextOf(p *partition) kafka.TopicPartition { return located(p.name, p.next, p.epoch) }

func (m *member) pause(parts []*partition) {
	if len(parts) > 0 {
		m.must("pause a partition", m.consumer.Pause(each(parts, nextOf)))
	}
}

// fetchFromNext resumes partitions at the offsets that they expect. The seek also wakes the client's
// fetcher, which a resume alone leaves asleep for up to a second.
func (m *member) fetchFromNext(parts []*partition) {
	if len(parts) == 0 {
		return
	}
	next := each(parts, nextOf)
	m.must("resume a partition", m.consumer.Resume(next))
	results, err := m.consumer.SeekPartitions(next)
	for _, result := range results {
		if result.Error != nil {
			err = result.Error
		}
	}
	m.must("seek a partition", err)
}

// refetch follows a batch that the client could not read. The client goes on behind such a batch, which
// would pass for a gap in the log and be committed, and its error does not name the partition.
func (m *member) refetch() {
	m.fetchFromNext(slices.DeleteFunc(slices.Clone(m.owned()), func(p *partition) bool { return !m.reading(p) || p.flow.held }))
	// A batch that is damaged on the broker's disk fails every time.
	sleep.For(m.staying, 100*time.Millisecond)
}

// must ends the membership if the client would not do as told, since its place in the log is then
// unknown. A new member goes on from the commits.
func (m *member) must(action string, err error) {
	if err != nil {
		m.quit(rejoin("the Kafka client could not " + action + ": " + err.Error()))
	}
}
