package sidecar

import (
	"context"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// handoverTime is how long a new member usually waits for partitions that others must give up first.
const handoverTime = 10 * time.Second

// watchLag asks for the partitions' ends. The client's own figures come from fetches, and so stand still
// while a partition is paused.
func (m *member) watchLag(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	var err error
	if parts := m.owned(); len(parts) > 0 {
		var ends map[kafkaclient.TP]int64
		ends, err = m.cluster.Latest(ctx, each(parts, nameOf))
		for _, p := range parts {
			if end, ok := ends[p.name]; ok {
				p.end.Store(end)
			}
		}
	}
	m.faults.note("read the end offsets", err)
}

// watchStanding looks for a reason to leave the group, and explains an empty assignment.
func (m *member) watchStanding(ctx context.Context) {
	select {
	case <-m.consumer.Stale():
		m.quit(rejoin("the certificates for Kafka have changed"))
	default:
	}
	if m.app.absent() {
		m.quit(errAppAbsent)
	}
	if said, _ := m.idle.Load().(string); said != "" || len(m.owned()) > 0 {
		return
	}
	if why := m.whyIdle(ctx); why != "" && len(m.owned()) == 0 {
		m.idle.Store(why)
		m.faults.note(joining, nil)
		m.phase.CompareAndSwap(status.Joining, status.Running)
		m.log.Info("this member is idle", "reason", why)
	}
}

// whyIdle returns nothing while partitions may still be on their way.
func (m *member) whyIdle(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	group, err := m.cluster.Group(ctx, m.cfg.Group)
	if err != nil {
		return ""
	}
	partitions := partitionsOf(*m.topics.Load())
	switch members := len(group.Members); {
	case group.State != kafka.ConsumerGroupStateStable || partitions == 0:
		return ""
	case m.lostAll.Load():
		// The group may still list our old session, and have given it partitions.
		return ""
	case members > partitions:
		return fmt.Sprintf("the group has more members (%d) than partitions (%d)", members, partitions)
	case m.phase.Load() == status.Running && time.Since(time.Unix(0, m.changedAt.Load())) > handoverTime:
		return fmt.Sprintf("the group's other members hold all %d partitions", partitions)
	}
	return ""
}
