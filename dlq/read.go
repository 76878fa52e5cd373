package dlq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// invalidToLog is how many of the records that are not letters get a log line each.
const invalidToLog = 10

// Queue is one subscription's dead letters.
type Queue struct {
	cluster *kafkaclient.Cluster
	sub     *config.Subscription
	log     *slog.Logger
}

// ClientSettings leaves out the properties that are for the subscription's group. No command joins it.
func ClientSettings(cfg config.Kafka) config.Kafka {
	cfg.Properties = maps.Clone(cfg.Properties)
	maps.DeleteFunc(cfg.Properties, func(name, _ string) bool { return strings.HasPrefix(name, "group.") })
	return cfg
}

// NewQueue takes a cluster that was made with ClientSettings.
func NewQueue(cluster *kafkaclient.Cluster, sub *config.Subscription, log *slog.Logger) *Queue {
	return &Queue{cluster: cluster, sub: sub, log: log}
}

// Position is a place in a topic.
type Position struct {
	// Topic is empty for the dead-letter topic.
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func (p Position) String() string {
	return strings.TrimPrefix(fmt.Sprintf("%s/%d/%d", p.Topic, p.Partition, p.Offset), "/")
}

// Position is where the letter is.
func (l *Letter) Position() Position { return Position{Partition: l.Partition, Offset: l.Offset} }

// Source is where its record came from.
func (l *Letter) Source() Position {
	return Position{l.Record.Topic, l.Record.Partition, l.Record.Offset}
}

// Filter selects letters. Each field that is set narrows it.
type Filter struct {
	// Since is the earliest time of dead-lettering.
	Since  time.Time
	Causes []record.Cause
	// Key is a Kafka key; an empty one is set.
	Key []byte
	// At is the position of a letter, or of its source.
	At *Position
	// Pending leaves out what has been redriven.
	Pending bool
}

// Narrows reports whether the filter may leave a letter out.
func (f *Filter) Narrows() bool {
	return !f.Since.IsZero() || len(f.Causes) > 0 || f.Key != nil || f.At != nil || f.Pending
}

func (f *Filter) takes(e *Entry) bool {
	return !e.Written.Before(f.Since) &&
		(len(f.Causes) == 0 || slices.Contains(f.Causes, e.Cause)) &&
		(f.Key == nil || e.Record.Key != nil && bytes.Equal(f.Key, e.Record.Key)) &&
		(f.At == nil || *f.At == e.Position() || *f.At == e.Source()) &&
		(!f.Pending || !e.Redriven)
}

// Entry is a letter, and whether a redrive has finished with it.
type Entry struct {
	Letter
	Redriven bool
}

// Passed counts the records of the topic that a reading did not take.
type Passed struct {
	// Filtered are the subscription's own letters, and Others those of other groups or source topics.
	Filtered int64 `json:"filtered"`
	Others   int64 `json:"others"`
	// Invalid are not letters that this version can read.
	Invalid int64 `json:"invalid"`
}

// Read visits the letters that exist now and that the filter takes, oldest first.
func (q *Queue) Read(ctx context.Context, filter Filter, visit func(*Entry) error) (Passed, error) {
	r, err := q.begin(ctx, filter)
	if err != nil {
		return Passed{}, err
	}
	if r.redriven, err = q.loadReceipts(ctx, r.topic); kafkaclient.Code(err) == kafka.ErrTopicAuthorizationFailed {
		q.log.Warn("cannot tell which letters have been redriven, so all are shown as pending", "error", err)
	} else if err != nil {
		return Passed{}, err
	}
	err = r.each(ctx, visit)
	return r.passed, err
}

// reading is one pass over the letters that existed when it began.
type reading struct {
	*Queue
	filter   Filter
	topic    *stretch
	redriven positions
	passed   Passed
	// seen counts records, and may be read meanwhile.
	seen atomic.Int64
}

func (q *Queue) begin(ctx context.Context, filter Filter) (*reading, error) {
	topic, err := q.measure(ctx, q.sub.DeadLetter.Topic, filter.Since)
	if err != nil {
		return nil, err
	}
	if topic.Partitions == 0 {
		return nil, fmt.Errorf("the dead-letter topic %q of group %q does not exist; a sidecar creates it at its start, "+
			"so check the group's name and dead_letter.topic", topic.Name, q.sub.Group)
	}
	if at := filter.At; at != nil && at.Topic == "" {
		topic.narrow(*at)
	}
	return &reading{Queue: q, filter: filter, topic: topic}, nil
}

func (r *reading) each(ctx context.Context, visit func(*Entry) error) error {
	return r.merge(ctx, r.topic, func(m *kafka.Message) error {
		r.seen.Add(1)
		letter, err := parseLetter(m)
		if err != nil {
			if r.passed.Invalid++; r.passed.Invalid <= invalidToLog {
				r.log.Warn("a record in the dead-letter topic cannot be read, and is left where it is", "topic", r.topic.Name,
					"partition", m.TopicPartition.Partition, "offset", int64(m.TopicPartition.Offset), "error", err)
			}
			return nil
		}
		switch e := (&Entry{letter, r.redriven.has(letter.Position())}); {
		// Subscriptions that share a group have their own topics, and their own apps.
		case e.Group != r.sub.Group, len(r.sub.Topics) > 0 && !r.sub.Matches(e.Record.Topic):
			r.passed.Others++
		case !r.filter.takes(e):
			r.passed.Filtered++
		default:
			return visit(e)
		}
		return nil
	})
}

// stretch is the part of a topic that is to be read.
type stretch struct {
	kafkaclient.Topic
	from, to map[kafkaclient.TP]int64
}

// measure fixes the stretch from a time, which may be zero, to the present end. A missing topic has no partitions.
func (q *Queue) measure(ctx context.Context, name string, since time.Time) (*stretch, error) {
	topics, err := q.cluster.Topics(ctx, []string{name})
	if err != nil {
		return nil, err
	}
	s := &stretch{Topic: topics[0]}
	if kafkaclient.Code(s.Err) == kafka.ErrUnknownTopicOrPart {
		return s, nil
	} else if s.Err != nil {
		return nil, s.Err
	}
	var toErr error
	s.to, toErr = q.cluster.Latest(ctx, s.List())
	if since.IsZero() {
		s.from, err = q.cluster.Earliest(ctx, s.List())
	} else {
		s.from, err = q.cluster.At(ctx, s.List(), since)
	}
	return s, errors.Join(toErr, err)
}

func (s *stretch) narrow(to Position) {
	for p := range s.from {
		if p.Partition == to.Partition {
			s.from[p], s.to[p] = max(s.from[p], to.Offset), min(s.to[p]-1, to.Offset)+1
		} else {
			s.from[p] = s.to[p]
		}
	}
}

// size counts offsets, some of which may hold no record.
func (s *stretch) size() (n int64) {
	for p, from := range s.from {
		n += max(s.to[p]-from, 0)
	}
	return n
}
