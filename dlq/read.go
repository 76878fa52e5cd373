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

	"github.com/pushka-sidecar/pushka/dispatcher/holds"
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
	// commits is nil in a sidecar, which reads no letters through a Queue.
	commits CommitReader
	// receiptsReady says that NoteEnded last found the receipt topic usable.
	receiptsReady bool
}

// ClientSettings leaves out the properties that are for the subscription's group. No command joins it.
func ClientSettings(cfg config.Kafka) config.Kafka {
	cfg.Properties = maps.Clone(cfg.Properties)
	maps.DeleteFunc(cfg.Properties, func(name, _ string) bool { return strings.HasPrefix(name, "group.") })
	return cfg
}

// NewQueue takes a cluster that was made with ClientSettings.
func NewQueue(cluster *kafkaclient.Cluster, sub *config.Subscription, commits CommitReader, log *slog.Logger) *Queue {
	return &Queue{cluster: cluster, sub: sub, commits: commits, log: log}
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

func (l *Letter) sourcePartition() record.TopicPartition {
	return record.TopicPartition{Topic: l.Record.Topic, Partition: l.Record.Partition}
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
	// Pending leaves out what has been redriven or discarded.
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
		(!f.Pending || e.State == Pending)
}

// State is what has become of a letter.
type State string

// The states.
const (
	Pending   State = "pending"
	Redriven  State = "redriven"
	Discarded State = "discarded"
)

// Entry is a letter, and what has become of it.
type Entry struct {
	Letter
	State State
	// held is nil unless the letter is pending in a hold, so that only its partition's owner may send it.
	held *holds.Stored
}

// Held reports whether the letter keeps its key waiting.
func (e *Entry) Held() bool { return e.held != nil }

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
	if r.loadCommits(ctx); r.commitsErr != nil {
		q.log.Warn("cannot tell which keys are held", "error", r.commitsErr)
	}
	if r.receipts, err = q.loadReceipts(ctx, r.topic); kafkaclient.Code(err) == kafka.ErrTopicAuthorizationFailed {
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
	filter Filter
	// topic is what the filter may take of whole.
	topic, whole *stretch
	receipts     receipts
	// committed is nil after commitsErr.
	committed  *committed
	commitsErr error
	passed     Passed
	// quiet leaves the warnings to another pass.
	quiet bool
	// seen counts records, and may be read meanwhile.
	seen atomic.Int64
}

func (q *Queue) begin(ctx context.Context, filter Filter) (*reading, error) {
	whole, err := q.measure(ctx, q.sub.DeadLetter.Topic)
	if err != nil {
		return nil, err
	}
	if whole.Partitions == 0 {
		return nil, fmt.Errorf("the dead-letter topic %q of group %q does not exist; a sidecar creates it at its start, "+
			"so check the group's name and dead_letter.topic", whole.Name, q.sub.Group)
	}
	topic := &stretch{whole.Topic, maps.Clone(whole.from), maps.Clone(whole.to)}
	if !filter.Since.IsZero() {
		if topic.from, err = q.cluster.At(ctx, topic.List(), filter.Since); err != nil {
			return nil, err
		}
	}
	if at := filter.At; at != nil && at.Topic == "" {
		topic.narrow(*at)
	}
	return &reading{Queue: q, filter: filter, topic: topic, whole: whole}, nil
}

// loadCommits must follow begin and precede loadReceipts. A hold is in a commit before it has a letter, and has
// a receipt before it leaves the commits, so in this order every letter's hold is found in one or the other.
func (r *reading) loadCommits(ctx context.Context) { r.committed, r.commitsErr = r.readCommits(ctx) }

func (r *reading) entry(letter Letter) *Entry {
	e := &Entry{Letter: letter, State: Redriven}
	hold := r.committed.hold(letter.Hold)
	switch at := letter.Position(); {
	case hold != nil && !hold.Closed && letter.Record.Offset >= hold.Next:
		e.State, e.held = Pending, hold
		if letter.Record.Offset == hold.Next && letter.Cause != hold.Cause && hold.Cause != record.Held {
			// It has failed since it was written.
			e.Cause, e.Reason = hold.Cause, hold.Reason
		}
	case r.receipts.discarded.has(at):
		e.State = Discarded
	case hold == nil && !r.receipts.redriven.has(at) && (letter.Hold == 0 || !r.receipts.holds[letter.Hold]):
		e.State = Pending
	}
	return e
}

func (r *reading) each(ctx context.Context, visit func(*Entry) error) error {
	// A hold's letters have rising source offsets, except for the copies that a handover can leave.
	next := map[record.HoldID]int64{}
	return r.merge(ctx, r.topic, func(m *kafka.Message) error {
		r.seen.Add(1)
		letter, err := parseLetter(m)
		if err != nil {
			if r.passed.Invalid++; r.passed.Invalid <= invalidToLog && !r.quiet {
				r.log.Warn("a record in the dead-letter topic cannot be read, and is left where it is", "topic", r.topic.Name,
					"partition", m.TopicPartition.Partition, "offset", int64(m.TopicPartition.Offset), "error", err)
			}
			return nil
		}
		if letter.Hold != 0 {
			if letter.Record.Offset < next[letter.Hold] {
				return nil
			}
			next[letter.Hold] = letter.Record.Offset + 1
		}
		switch e := r.entry(letter); {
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

// measure fixes the stretch from the topic's beginning to its present end. A missing topic has no partitions.
func (q *Queue) measure(ctx context.Context, name string) (*stretch, error) {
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
	s.from, err = q.cluster.Earliest(ctx, s.List())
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
