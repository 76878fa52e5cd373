package sidecar

import (
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/start"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// rebalance is the client's callback. The group waits for it, but the partitions that stay are delivered
// meanwhile. It always assigns or unassigns itself, because the client hangs if its own attempt to do so fails.
func (m *member) rebalance(_ *kafka.Consumer, event kafka.Event) error {
	m.changedAt.Store(time.Now().UnixNano())
	m.idle.Store("")
	var err error
	switch e := event.(type) {
	case kafka.AssignedPartitions:
		if err = m.consumer.Take(e.Partitions); err == nil {
			m.assign(each(e.Partitions, kafkaclient.Name))
		}
	case kafka.RevokedPartitions:
		m.giveUp(each(e.Partitions, kafkaclient.Name), m.consumer.AssignmentLost())
		err = m.consumer.GiveUp(e.Partitions)
	}
	if err != nil {
		m.quit(rejoin("the Kafka client could not follow a rebalance: " + err.Error()))
	}
	return nil
}

// assign starts partitions. Those of a member that is leaving are never read, and go back to the group with it.
func (m *member) assign(gained []record.TopicPartition) {
	starts, err := m.locate(gained)
	if err != nil {
		m.quit(rejoin("the group's offsets could not be read: " + err.Error()))
		return
	}
	waiting := m.completeStarts(starts, gained)
	m.assigning.Lock()
	defer m.assigning.Unlock()
	if m.start(gained, starts, waiting); m.life.Err() != nil {
		return
	}
	m.phase.Store(status.Running)
	m.lostAll.Store(false)
	m.faults.note(consuming, nil)
	m.faults.note(joining, nil)
}

// start gives the owner all of the partitions that need not wait for the state topic. It needs m.assigning.
func (m *member) start(gained []record.TopicPartition, starts start.Starts, waiting map[record.TopicPartition]error) {
	if m.life.Err() != nil {
		return
	}
	m.setUnstarted(gained, waiting)
	gained = slices.DeleteFunc(gained, func(name record.TopicPartition) bool { return waiting[name] != nil })
	var existing []record.TopicPartition
	for _, name := range gained {
		if _, exists := starts[name]; exists {
			existing = append(existing, name)
		}
	}
	m.events.assigned(existing)
	m.owner.step(func(machine *membership.Machine, now time.Time) { machine.Assigned(now, gained, starts) })
}

// giveUp returns once the partitions are drained and committed. Lost ones may be another member's already,
// and get no commit.
func (m *member) giveUp(names []record.TopicPartition, lost bool) {
	if lost {
		m.lostAll.Store(true)
	}
	m.assigning.Lock()
	m.setUnstarted(names, nil)
	m.assigning.Unlock()
	m.owner.step(func(machine *membership.Machine, now time.Time) {
		if lost {
			machine.Lost(now, names)
		} else {
			machine.Revoked(now, names)
		}
	})
	m.owner.await(func(machine *membership.Machine) bool { return machine.Owns(names...) })
	m.events.gone(names, lost)
}
