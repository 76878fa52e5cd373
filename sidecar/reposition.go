package sidecar

import (
	"context"
	"errors"

	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

const recreatedLine = "the topic was recreated; starting at its beginning"

// movedTo is p at another offset, where its marks and counts mean nothing.
func (p position) movedTo(offset int64) position {
	moved := at(offset)
	moved.Topic, moved.Request, moved.Paused = p.Topic, p.Request, p.Paused
	return moved
}

// follow returns the position that an operator's request leads to. A request applies once.
func follow(from position, request requests.Request) position {
	if request.ID <= from.Request {
		return from
	}
	if request.Seek {
		from = from.movedTo(request.Offset)
	}
	from.Request, from.Paused = request.ID, request.Paused
	return from
}

// Follow returns the state and leader epoch that a request leads to, for a command that stands in for the
// members of a stopped group.
func Follow(from offsets.State, epoch int32, request requests.Request) (offsets.State, int32) {
	if request.Seek && request.ID > from.Request {
		// The offset is of the topic as it is now, which need not be the one of the last commit.
		from.Topic = 0
	}
	to := follow(position{from, epoch}, request)
	return to.State, to.epoch
}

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
			if to := follow(from, request); m.replace(p, to) && to.Request != from.Request {
				m.log.Info("following an operator's request", "partition", p.name.String(),
					"seek", request.Seek, "from", from.Base, "to", to.Base, "paused", to.Paused)
			}
		}
	})
}

// rewind starts a partition again after its log went back to offset, or was replaced. The records that
// we hold and the marks that we made may be of records that no longer exist.
func (m *member) rewind(p *partition, offset int64, topic uint32) {
	from, _ := p.position(offsets.DefaultLimit)
	to, line := from.movedTo(min(from.Base, offset)), "the log was truncated; offsets from here on may name new records"
	if recreated(p.topic, topic) {
		to, line = from.movedTo(0), recreatedLine
	}
	to.Topic = topic
	if m.replace(p, to) {
		m.log.Warn(line, "partition", p.name.String(), "from", p.next, "to", to.Base)
	}
}

// currentFingerprint asks the cluster about p's topic. If that fails, watchTopics will notice a change.
func (m *member) currentFingerprint(p *partition) uint32 {
	ctx, cancel := context.WithTimeout(m.staying, adminTimeout)
	defer cancel()
	topics, err := m.cluster.Topics(ctx, []string{p.name.Topic})
	if err != nil || topics[0].Err != nil {
		return p.topic
	}
	return fingerprint(topics[0])
}

// replace ends old, if we still own it, and goes on with its partition from a new position.
func (m *member) replace(old *partition, to position) bool {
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
