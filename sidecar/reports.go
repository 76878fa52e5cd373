package sidecar

import (
	"context"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
)

// A report on long calls is the metadata of a commit to a group that never has members, so a sidecar can
// write it after it has left its own. Each slot number has such a group.
func (s *subscription) reportGroup(number int) string {
	return fmt.Sprintf("%s.pushka.calls.%d", s.cfg.Group, number)
}

func (o *owner) WriteReports(reports map[membership.Slot]string) {
	go func() {
		err := o.writeReports(reports)
		o.step(func(m *membership.Machine, now time.Time) { m.ReportsWritten(now, err) })
	}()
}

func (o *owner) writeReports(reports map[membership.Slot]string) error {
	ctx, cancel := context.WithTimeout(o.life, adminTimeout)
	defer cancel()
	byNumber := map[int]map[record.TopicPartition]kafkaclient.Commit{}
	for slot, report := range reports {
		if byNumber[slot.Number] == nil {
			byNumber[slot.Number] = map[record.TopicPartition]kafkaclient.Commit{}
		}
		byNumber[slot.Number][slot.Partition] = kafkaclient.Commit{Epoch: -1, Metadata: report}
	}
	for number, commits := range byNumber {
		err := o.cluster.Commit(ctx, o.reportGroup(number), commits)
		if kafkaclient.Code(err) == kafka.ErrGroupAuthorizationFailed {
			return fmt.Errorf("%w: grant Read on the groups that begin with %q", kafkaclient.ErrNotAllowed, o.cfg.Group+".pushka.calls.")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *owner) ReadReports(slots []membership.Slot) {
	go func() {
		stored, err := o.readReports(slots)
		o.step(func(m *membership.Machine, now time.Time) { m.ReportsRead(now, stored, err) })
	}()
}

func (o *owner) readReports(slots []membership.Slot) (map[membership.Slot]string, error) {
	ctx, cancel := context.WithTimeout(o.life, adminTimeout)
	defer cancel()
	byNumber := map[int][]record.TopicPartition{}
	for _, slot := range slots {
		byNumber[slot.Number] = append(byNumber[slot.Number], slot.Partition)
	}
	stored := map[membership.Slot]string{}
	for number, partitions := range byNumber {
		commits, err := o.cluster.Committed(ctx, o.reportGroup(number), partitions)
		if err != nil {
			return stored, err
		}
		for name, commit := range commits {
			stored[membership.Slot{Partition: name, Number: number}] = commit.Metadata
		}
	}
	return stored, nil
}
