package sidecar

import (
	"context"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

const (
	// notifyTimeout bounds a rebalance event's call.
	notifyTimeout = 2 * time.Second
	// The commit that ends a drain gets what is left of drain_timeout, within these bounds.
	shortestLastCommit = 2 * time.Second
	longestLastCommit  = 15 * time.Second
)

// rebalance is the client's callback. It runs on the poll goroutine, and always assigns or unassigns
// itself, because the client hangs if its own attempt to do so fails.
func (m *member) rebalance(_ *kafka.Consumer, event kafka.Event) error {
	m.flush()
	m.changedAt.Store(time.Now().UnixNano())
	m.idle.Store("")
	cooperative := m.consumer.GetRebalanceProtocol() == "COOPERATIVE"
	switch e := event.(type) {
	case kafka.AssignedPartitions:
		m.assign(e.Partitions, cooperative)
	case kafka.RevokedPartitions:
		m.revoke(e.Partitions, cooperative)
	}
	return nil
}

func (m *member) assign(assigned []kafka.TopicPartition, cooperative bool) {
	gained := make([]record.TopicPartition, len(assigned))
	for i, tp := range assigned {
		gained[i] = kafkaclient.Name(tp)
	}
	var parts, paused []*partition
	positions, err := m.locate(gained)
	if err != nil {
		// The partitions are taken but never read, and go back to the group when we leave.
		m.quit(rejoin("the group's offsets could not be read: " + err.Error()))
	} else {
		for i, name := range gained {
			from, exists := positions[name]
			if !exists {
				m.missing[name] = true
				continue
			}
			p := m.newPartition(name, from)
			m.parts[name], assigned[i], parts = p, nextOf(p), append(parts, p)
			if p.paused {
				paused = append(paused, p)
			}
		}
		m.publish()
	}

	if cooperative {
		m.must("take its assignment", m.consumer.IncrementalAssign(assigned))
	} else {
		m.must("take its assignment", m.consumer.Assign(assigned))
	}
	if m.staying.Err() != nil {
		return
	}
	m.pause(paused)
	m.phase.Store(status.Running)
	m.lostAll.Store(false)
	m.faults.note(consuming, nil)
	m.faults.note(joining, nil)
	if len(parts) > 0 {
		m.rebalances.Add(1)
		m.log.Info("partitions assigned", "partitions", each(parts, labelOf), "owned", len(m.parts))
	}
	if len(paused) > 0 {
		m.log.Warn("partitions are paused; pushka resume starts them", "partitions", each(paused, labelOf))
	}
	m.notify(dispatcher.Rebalance{Assigned: each(parts, nameOf)})
}

func (m *member) revoke(revoked []kafka.TopicPartition, cooperative bool) {
	var parts []*partition
	for _, tp := range revoked {
		delete(m.missing, kafkaclient.Name(tp))
		if p := m.parts[kafkaclient.Name(tp)]; p != nil {
			parts = append(parts, p)
		}
	}
	// Unassigning clears this, so it is read first.
	m.release(parts, m.consumer.AssignmentLost())

	// A rebalance leaves our own pauses in place, to stall the partitions when they come back.
	if len(revoked) > 0 {
		m.must("resume a partition", m.consumer.Resume(revoked))
	}
	if cooperative {
		m.must("give up partitions", m.consumer.IncrementalUnassign(revoked))
	} else {
		m.must("give up partitions", m.consumer.Unassign())
	}
}

// release gives up partitions: with a drain and a commit, unless another member may own them already.
func (m *member) release(parts []*partition, lost bool) {
	if len(parts) == 0 {
		return
	}
	m.rebalances.Add(1)
	if lost {
		m.lostAll.Store(true)
		m.forget(parts)
		m.dispatcher.Abandon(each(parts, lanesOf)...)
		m.log.Warn("partitions lost: what was acked since the last commit will be repeated", "partitions", each(parts, labelOf))
		m.notify(dispatcher.Rebalance{Lost: each(parts, nameOf)})
		return
	}
	m.drain(parts)
	m.forget(parts)
	m.log.Info("partitions revoked", "partitions", each(parts, labelOf), "owned", len(m.parts))
	m.notify(dispatcher.Rebalance{Revoked: each(parts, nameOf)})
}

// drain waits for the partitions' calls and commits what they finished. Any goroutine may call it.
func (m *member) drain(parts []*partition) {
	deadline := time.Now().Add(m.drainTimeout())
	m.finishCalls(context.Background(), parts)
	ctx, cancel := context.WithTimeout(context.Background(), min(max(time.Until(deadline), shortestLastCommit), longestLastCommit))
	defer cancel()
	if err := m.commitForGood(ctx, parts); err != nil {
		m.log.Warn("the last commit failed: what was acked since the one before will be repeated",
			"partitions", each(parts, labelOf), "error", m.explain(err))
	}
}

// finishCalls starts nothing new on the partitions, and waits up to drain_timeout for what is under way.
func (m *member) finishCalls(ctx context.Context, parts []*partition) {
	ctx, cancel := context.WithTimeout(ctx, m.drainTimeout())
	defer cancel()
	if !m.dispatcher.Drain(ctx, each(parts, lanesOf)...) {
		m.log.Warn("the drain timed out, and abandoned the calls and dead letters under way; they will be repeated",
			"partitions", each(parts, labelOf), "drain_timeout", m.drainTimeout().String())
	}
}

func (m *member) forget(parts []*partition) {
	for _, p := range parts {
		delete(m.parts, p.name)
		m.pauses.Remember(p.name, p.paused)
	}
	m.publish()
}

// notify tells the app of a rebalance, if it asked for that.
func (m *member) notify(change dispatcher.Rebalance) {
	if m.cfg.Target.OnRebalance == "" || len(change.Assigned)+len(change.Revoked)+len(change.Lost) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	if err := m.transport.Notify(ctx, change); err != nil {
		m.log.Warn("the app did not take a rebalance event", "error", err)
	}
}
