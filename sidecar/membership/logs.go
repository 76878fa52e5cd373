package membership

import (
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Truncated says that a partition's log went back to offset. It starts again from there, once it has drained.
func (m *Machine) Truncated(now time.Time, p *Partition, offset int64) {
	a := m.owned[p.Name]
	if a == nil || a.part != p {
		return
	}
	m.log.Warn("the log was truncated; offsets from here on may name new records",
		"partition", p.Name.String(), "from", p.Progress().Next, "to", offset)
	p.truncate(offset)
	m.drain(now, []*assignment{a}, startAgain)
	m.Tick(now)
}

// Described starts the partitions of a recreated topic at its beginning, and releases and returns those that
// it no longer has. The calls under way are for records that no longer exist, so they are not waited for.
func (m *Machine) Described(now time.Time, topic kafkaclient.Topic) (gone []record.TopicPartition) {
	var dropped, obsolete []*assignment
	deleted := kafkaclient.Code(topic.Err) == kafka.ErrUnknownTopicOrPart
	for _, name := range m.Owned() {
		a := m.owned[name]
		p := a.part
		switch replaced := topic.Replaces(p.From.Topic); {
		case name.Topic != topic.Name:
		case a.goal > startAgain:
			if a.drained && (deleted || replaced) {
				obsolete = append(obsolete, a)
			}
		case topic.Err != nil:
		// Where topics have no ids, only fewer partitions show that one was recreated.
		case int(name.Partition) >= topic.Partitions && (replaced || topic.ID == ""):
			dropped, gone, m.missing[name] = append(dropped, a), append(gone, name), true
		case replaced:
			to := p.From.MovedTo(0)
			to.Topic = topic.Fingerprint()
			m.end(a)
			m.start(a, name, to, &outside{})
			m.log.Warn(RecreatedLine, "partition", name.String(), "from", p.Progress().Next, "to", 0)
		}
	}
	// These were waiting for their last commit, and have nothing left to commit.
	m.release(obsolete)
	if len(dropped) > 0 {
		m.end(dropped...)
		m.release(dropped)
		m.log.Warn("the topic was recreated with fewer partitions; dropping the others", "partitions", labels(partsOf(dropped)))
	}
	m.Tick(now)
	return gone
}

// RecreatedLine is what the log says of a partition of a recreated topic.
const RecreatedLine = "the topic was recreated; starting at its beginning"

// Returned names an assigned partition that did not exist, if the topic has it again.
func (m *Machine) Returned(topic kafkaclient.Topic) (record.TopicPartition, bool) {
	for name := range m.missing {
		if name.Topic == topic.Name && int(name.Partition) < topic.Partitions {
			return name, true
		}
	}
	return record.TopicPartition{}, false
}

func (m *Machine) end(assignments ...*assignment) {
	if busy := filter(assignments, func(a *assignment) bool { return !a.drained }); len(busy) > 0 {
		m.host.End(partsOf(busy))
	}
}
