package sidecar

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// handoverTime is how long a new member usually waits for partitions that others must give up first.
const handoverTime = 10 * time.Second

// watchLag asks for the partitions' ends. A client's own figures come from fetches, and so stand still
// while a partition waits.
func (m *member) watchLag(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	var err error
	if parts := m.owner.owned(); len(parts) > 0 {
		var ends map[kafkaclient.TP]int64
		ends, err = m.cluster.Latest(ctx, each(parts, nameOf))
		for _, p := range parts {
			if end, ok := ends[p.Name]; ok {
				p.setEnd(end)
			}
		}
	}
	m.faults.note("read the end offsets", err)
}

// retention is what threatens a partition's oldest records: where its log begins, and how long records are kept.
type retention struct {
	first   int64
	period  time.Duration
	askedAt time.Time
}

// watchRetention renews each partition's retention once a minute.
func (m *member) watchRetention(ctx context.Context) {
	parts := m.owner.owned()
	if !slices.ContainsFunc(parts, func(d *delivery) bool {
		r := d.retention.Load()
		return r == nil || time.Since(r.askedAt) > time.Minute
	}) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	firsts, err := m.cluster.Earliest(ctx, each(parts, nameOf))
	if err != nil {
		m.log.Debug("reading where the logs begin", "error", err)
		return
	}
	periods, err := m.cluster.Retention(ctx, kafkaclient.Names(*m.topics.Load()))
	if err != nil {
		m.log.Debug("reading the topics' retention", "error", err)
	}
	for _, d := range parts {
		d.retention.Store(&retention{firsts[d.Name], periods[d.Name.Topic], time.Now()})
	}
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
	if said, _ := m.idle.Load().(string); said != "" || len(m.owner.owned()) > 0 {
		return
	}
	if why := m.whyIdle(ctx); why != "" && len(m.owner.owned()) == 0 {
		m.idle.Store(why)
		m.faults.note(joining, nil)
		m.phase.CompareAndSwap(status.Joining, status.Running)
		m.log.Info("this member is idle", "reason", why)
	}
}

// watchCompany tells the owner whether the group has other members, until stop is called. A member that stops
// alone stays for its calls, so that its last commit covers them.
func (m *member) watchCompany() (stop func()) {
	tell := func(alone bool) {
		m.owner.step(func(machine *membership.Machine, now time.Time) { machine.Alone(now, alone) })
	}
	tell(true)
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		every(ctx, time.Second, func(ctx context.Context) {
			if group, err := m.cluster.Group(ctx, m.cfg.Group); err == nil {
				tell(len(group.Members) <= 1)
			}
		})
	})
	return func() {
		cancel()
		watching.Wait()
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
