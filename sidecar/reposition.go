package sidecar

import (
	"context"
	"errors"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

const recreatedLine = "the topic was recreated; starting at its beginning"

// readRequests returns none if we have no permission to read them.
func (m *member) readRequests(ctx context.Context, parts []record.TopicPartition) (map[record.TopicPartition]requests.Request, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	pending, err := requests.Read(ctx, m.cluster, m.cfg.Group, parts)
	if !errors.Is(err, requests.ErrForbidden) {
		return pending, err
	}
	if !m.noRequests.Swap(true) {
		m.log.Info("pushka seek, pause and resume cannot reach this sidecar", "error", err)
	}
	return nil, nil //nolint:nilnil // An empty map.
}

// watchRequests follows operators' seeks, pauses and resumes. The next commit records that it has.
func (m *member) watchRequests(ctx context.Context) {
	owned := m.owned()
	if len(owned) == 0 {
		return
	}
	pending, err := m.readRequests(ctx, each(owned, nameOf))
	if err != nil {
		m.log.Debug("reading operator requests", "error", err)
		return
	}
	var asked []*partition
	for _, p := range owned {
		if pending[p.name].ID > p.request {
			asked = append(asked, p)
		}
	}
	if len(asked) == 0 {
		return
	}
	// If the member leaves meanwhile, these calls still get their time.
	m.finishCalls(context.WithoutCancel(ctx), asked)
	// The command may have given up during that wait. Then the partitions go on from where they are, as
	// they do if this read fails.
	pending, _ = m.readRequests(ctx, each(asked, nameOf))
	m.do(ctx, func() {
		for _, p := range asked {
			from, _ := p.position(offsets.DefaultLimit)
			request := pending[p.name]
			if to := from.Follow(request); m.replace(p, to) && to.Request != from.Request {
				m.log.Info("following an operator's request", "partition", p.name.String(),
					"seek", request.Seek, "from", from.Base, "to", to.Base, "paused", to.Paused)
			}
		}
	})
}

// rewind starts a partition again after its log went back to offset. The records that we hold and the marks
// that we made may be of records that no longer exist.
func (m *member) rewind(p *partition, offset int64) {
	from, _ := p.position(offsets.DefaultLimit)
	if to := from.MovedTo(min(from.Base, offset)); m.replace(p, to) {
		m.log.Warn("the log was truncated; offsets from here on may name new records", "partition", p.name.String(), "from", p.next, "to", to.Base)
	}
}

// sameTopic reports whether what was polled for p is of the topic that p began with. If not, p has ended.
func (m *member) sameTopic(p *partition) bool {
	topic := m.topicWatch.Source(m.staying, p.name.Topic)
	if !topic.Replaces(p.topic) {
		return true
	}
	m.followTopic(topic)
	return false
}

// followTopic starts the partitions of a recreated topic at its beginning, and drops those that it no longer has.
func (m *member) followTopic(topic kafkaclient.Topic) {
	var gone []*partition
	for _, p := range m.owned() {
		// Where topics have no ids, only fewer partitions show that one was recreated.
		missing := int(p.name.Partition) >= topic.Partitions
		switch {
		case p.name.Topic != topic.Name:
		case missing && (topic.Replaces(p.topic) || topic.ID == ""):
			gone = append(gone, p)
			m.missing[p.name] = true
		case topic.Replaces(p.topic):
			from, _ := p.position(offsets.DefaultLimit)
			from.Topic = topic.Fingerprint()
			m.replace(p, from.MovedTo(0))
			m.parts[p.name].end.Store(0)
			m.log.Warn(recreatedLine, "partition", p.name.String(), "from", p.next, "to", 0)
		}
	}
	if len(gone) > 0 {
		m.forget(gone)
		m.dispatcher.Abandon(each(gone, lanesOf)...)
		m.log.Warn("the topic was recreated with fewer partitions; dropping the others", "partitions", each(gone, labelOf))
		m.notify(dispatcher.Rebalance{Lost: each(gone, nameOf)})
	}
	for tp := range m.missing {
		if tp.Topic == topic.Name && int(tp.Partition) < topic.Partitions {
			m.quit(rejoin("partition " + tp.String() + " exists again"))
		}
	}
}

// replace ends old, if we still own it, and goes on with its partition from a new position.
func (m *member) replace(old *partition, to start.Position) bool {
	if m.parts[old.name] != old {
		return false
	}
	m.dispatcher.Abandon(old.lanes)
	p := m.newPartition(old.name, to)
	p.end.Store(old.end.Load())
	m.parts[p.name] = p
	m.publish()
	if p.paused {
		m.pause([]*partition{p})
	} else {
		m.fetchFromNext([]*partition{p})
	}
	return true
}
