package sidecar

import (
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
)

const (
	// A burst of polling takes at most this many events.
	burstEvents = 256
	// A burst waits this long for something to do, and less while a partition is held back.
	burstWait     = 100 * time.Millisecond
	burstWaitHeld = 5 * time.Millisecond
	// On a quiet topic it waits longer, since waking up is most of what an idle sidecar does.
	burstWaitQuiet = 400 * time.Millisecond
)

// chunk is the records polled but not yet handed on. They share a partition and a leader epoch.
type chunk struct {
	part      *partition
	records   []*record.Record
	bytes     int64
	flushedAt time.Time
	// afterError says that no record has come since the client's last error.
	afterError bool
}

// burst is one pass of the poll loop: it takes some records and hands them on.
func (m *member) burst() {
	m.polledAt.Store(time.Now().UnixNano())
	wait, events := burstWait, burstEvents
	if m.anyHeld {
		wait = burstWaitHeld
	} else if time.Since(m.chunk.flushedAt) > time.Second {
		wait = burstWaitQuiet
	}
	if !m.hungry() {
		if !m.awaitHunger(wait) {
			// Rebalances come through Poll as well, so it is called even when no record is wanted.
			events = 1
		}
		wait = 0
	}

	room := m.burstBytes()
	for timeoutMs := int(wait.Milliseconds()); events > 0 && room > 0; events, timeoutMs = events-1, 0 {
		event := m.consumer.Poll(timeoutMs)
		if message, ok := event.(*kafka.Message); ok {
			room -= m.onMessage(message)
			continue
		}
		m.flush()
		if event == nil {
			break
		}
		m.onEvent(event)
	}
	m.flush()
	m.steer()
	for {
		select {
		case task := <-m.tasks:
			task()
		default:
			return
		}
	}
}

func (m *member) hungry() bool {
	return m.dispatcher.Hungry() && m.staging.hungry()
}

// awaitHunger waits up to wait, and reports whether records are wanted.
func (m *member) awaitHunger(wait time.Duration) bool {
	timeout := time.After(wait)
	for !m.hungry() {
		select {
		case <-m.dispatcher.Appetite():
		case <-m.staging.appetite:
		case <-timeout:
			return false
		case <-m.staying.Done():
			return false
		}
	}
	return true
}

// onMessage adds a record to the chunk, and returns its footprint.
func (m *member) onMessage(message *kafka.Message) int64 {
	from := &message.TopicPartition
	if from.Error != nil {
		if e, ok := from.Error.(kafka.Error); ok { //nolint:errorlint // The client sets it bare.
			m.onError(e)
		}
		return 0
	}
	offset, epoch := int64(from.Offset), int32(-1)
	if from.LeaderEpoch != nil {
		epoch = *from.LeaderEpoch
	}
	p := m.chunk.part
	if p == nil || p.name.Partition != from.Partition || p.name.Topic != *from.Topic || p.epoch != epoch || p.next != offset {
		m.flush()
		p = m.parts[kafkaclient.Name(*from)]
		// A pause that races with Poll can bring the last record again.
		if !m.reading(p) || offset == p.last && epoch == p.epoch || !m.reach(p, offset, epoch > p.epoch) {
			return 0
		}
		m.chunk.part, p.epoch = p, epoch
	}
	p.last, p.next = offset, offset+1
	r := new(record.Record)
	kafkaclient.Fill(r, message)
	m.chunk.records = append(m.chunk.records, r)
	bytes := r.Footprint()
	m.chunk.bytes += bytes
	return bytes
}

func (m *member) onEvent(event kafka.Event) {
	switch e := event.(type) {
	case kafka.PartitionEOF:
		// The end may lie beyond the last record, past transaction markers.
		p, end := m.parts[kafkaclient.Name(kafka.TopicPartition(e))], int64(e.Offset)
		if m.reading(p) && m.reach(p, end, end > p.next && !m.walkedTo(p, end)) {
			p.next = end
			p.pass(end)
		}
	case kafka.Error:
		m.onError(e)
	}
}

// reading reports whether what the client brings for p counts. A member that is leaving may have failed
// to move the client to where p expects it.
func (m *member) reading(p *partition) bool { return p != nil && !p.paused && m.staying.Err() == nil }

// walkedTo reports whether the client has passed every offset below end, as it does over markers.
func (m *member) walkedTo(p *partition, end int64) bool {
	positions, err := m.consumer.Position([]kafka.TopicPartition{nextOf(p)})
	return err == nil && int64(positions[0].Offset) >= end
}

// reach checks the client's step to an offset, and returns false if the partition is read again instead.
//
// A step back means a truncated log. So may a doubtful step forward: the client compares the log with what
// it has fetched, not with what we have polled, and drops all that it holds to go to where the logs part.
// Such a gap is believed only once a second reading shows it too.
func (m *member) reach(p *partition, offset int64, doubtful bool) bool {
	if offset != p.next && !m.sameTopic(p) {
		return false
	}
	if offset < p.next {
		m.rewind(p, offset)
		return false
	}
	if offset > p.next && doubtful && p.doubted != p.next {
		p.doubted = p.next
		m.fetchFromNext([]*partition{p})
		return false
	}
	if offset > p.next {
		// Compaction and transactions leave gaps too, but only retention moves the start of the log.
		start, _, err := m.consumer.GetWatermarkOffsets(p.name.Topic, p.name.Partition)
		if gap := min(start, offset) - p.next; err == nil && gap > 0 {
			m.expired.Add(uint64(gap))
			m.log.Error("retention removed records before the group read them; going on from the oldest that is left",
				"partition", p.name.String(), "from", p.next, "to", p.next+gap, "offsets", gap)
		}
	}
	return true
}

// flush hands the chunk on.
func (m *member) flush() {
	c := &m.chunk
	if len(c.records) == 0 {
		return
	}
	if m.sameTopic(c.part) {
		m.consumed.Add(uint64(len(c.records)))
		c.flushedAt = time.Now()
		c.part.flow.turn.took(c.bytes, c.flushedAt)
		m.staging.add(c.part, c.part.track(c.records, c.part.epoch))
	}
	clear(c.records)
	c.records, c.bytes = c.records[:0], 0
	if c.afterError {
		c.afterError = false
		m.faults.note(consuming, nil)
	}
}
