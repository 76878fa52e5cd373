package group

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
)

// Lag is how far a group is behind.
type Lag struct {
	Group string    `json:"group"`
	At    time.Time `json:"at"`
	State string    `json:"state"`
	Total int64     `json:"lag"`
	// Unfinished is Total without the offsets that are finished already.
	Unfinished int64          `json:"unfinished"`
	Members    int            `json:"members"`
	Idle       []string       `json:"idle_members"`
	Partitions []PartitionLag `json:"partitions"`
}

// PartitionLag is how far a group is behind on one partition. What is not known is nil: without a
// commit there is no lag, as in Kafka's own tool.
type PartitionLag struct {
	TP
	Committed *int64 `json:"committed"`
	End       int64  `json:"end"`
	// Lag counts from where a sidecar would begin, which is the oldest record if Committed is outside the log.
	Lag *int64 `json:"lag"`
	// Unfinished is Lag without the offsets that the commit's metadata calls finished.
	Unfinished *int64 `json:"unfinished"`
	// OldestAge is the age of the first record from the committed offset on.
	OldestAge *time.Duration `json:"oldest_age_ns"`
	Owner     string         `json:"owner"`
	Paused    bool           `json:"paused"`
}

// Lag works for any consumer group. It needs only Describe; without Read on a topic, ages are unknown.
func (g *Group) Lag(ctx context.Context) (*Lag, error) {
	s, err := g.open(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := g.describe(ctx, s.topics(true))
	if err != nil {
		return nil, err
	}
	starts, partitions, err := g.starts(ctx, topics)
	if err != nil {
		return nil, err
	}
	first, err := g.cluster.Earliest(ctx, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := g.cluster.Ends(ctx, partitions)
	if err != nil {
		return nil, err
	}
	lag := &Lag{Group: g.sub.Group, At: time.Now(), State: s.State.String(), Members: len(s.Members), Idle: idle(s.State, s.Members), Partitions: []PartitionLag{}}
	oldest := map[TP]int64{}
	for _, tp := range partitions {
		row := PartitionLag{TP: tp, End: ends[tp]}
		if owner, ok := s.Owners[tp]; ok {
			row.Owner = memberName(owner)
		}
		from := starts[tp].Position()
		row.Paused = from.Paused
		if starts[tp].HasCommit() {
			next := from.Within(first[tp], row.End)
			row.Committed, row.Lag = new(starts[tp].Stored.Base), new(row.End-next)
			row.Unfinished = new(*row.Lag)
			if next == from.Base {
				*row.Unfinished = max(*row.Lag-from.FinishedAbove(), 0)
			}
			if *row.Lag > 0 {
				lag.Unfinished += *row.Unfinished
				lag.Total += *row.Lag
				oldest[tp] = next
			}
		}
		lag.Partitions = append(lag.Partitions, row)
	}
	stamps := g.timestamps(ctx, oldest)
	for i, row := range lag.Partitions {
		if stamp, ok := stamps[row.TP]; ok {
			lag.Partitions[i].OldestAge = new(max(0, time.Since(stamp)))
		}
	}
	return lag, nil
}

// idle names the members without partitions. During a rebalance Kafka shows none for anybody.
func idle(state kafka.ConsumerGroupState, members []kafka.MemberDescription) []string {
	names := []string{}
	for _, m := range members {
		if state == kafka.ConsumerGroupStateStable && len(m.Assignment.TopicPartitions) == 0 {
			names = append(names, memberName(m))
		}
	}
	slices.Sort(names)
	return names
}

// memberName is short, yet tells apart two members with one client.id and one host.
func memberName(m kafka.MemberDescription) string {
	unique := strings.TrimPrefix(m.ConsumerID, m.ClientID+"-")
	return cmp.Or(m.GroupInstanceID, m.ClientID+"-"+unique[:min(len(unique), 8)]) + "@" + strings.TrimPrefix(m.Host, "/")
}

// agePatience bounds the wait for records whose ages are wanted.
const agePatience = 5 * time.Second

// timestamps reads the first record from each given offset on. It leaves out what it cannot read in
// time: an age is a help, and its lack is no reason to withhold the lag.
func (g *Group) timestamps(ctx context.Context, from map[TP]int64) map[TP]time.Time {
	stamps := map[TP]time.Time{}
	if len(from) == 0 {
		return stamps
	}
	// A consumer that assigns itself partitions does not join the group, and this one never commits.
	consumer, err := g.cluster.Consumer(kafka.ConfigMap{
		"group.id": g.sub.Group, "enable.partition.eof": true, "auto.offset.reset": "earliest",
		"max.partition.fetch.bytes": 16 << 10, "queued.min.messages": 1, "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10,
	})
	if err != nil {
		return stamps
	}
	defer consumer.Close()
	var assignment []kafka.TopicPartition
	waiting := map[TP]bool{}
	for tp, offset := range from {
		assignment = append(assignment, kafka.TopicPartition{Topic: &tp.Topic, Partition: tp.Partition, Offset: kafka.Offset(offset)})
		waiting[tp] = true
	}
	if consumer.Assign(assignment) != nil {
		return stamps
	}
	for deadline := time.Now().Add(agePatience); len(waiting) > 0 && ctx.Err() == nil && time.Now().Before(deadline); {
		switch event := consumer.Poll(50).(type) {
		case *kafka.Message:
			if tp := kafkaclient.Name(event.TopicPartition); waiting[tp] {
				delete(waiting, tp)
				if event.TopicPartition.Error == nil && event.Timestamp.UnixMilli() > 0 {
					stamps[tp] = event.Timestamp
				}
				_ = consumer.Pause([]kafka.TopicPartition{event.TopicPartition}) // only spares the broker
			}
		case kafka.PartitionEOF:
			delete(waiting, kafkaclient.Name(kafka.TopicPartition(event)))
		case kafka.Error:
			if event.Code() == kafka.ErrTopicAuthorizationFailed {
				return stamps
			}
		}
	}
	return stamps
}
