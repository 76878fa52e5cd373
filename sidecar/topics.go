package sidecar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
)

// Patterns are matched here and not by the client, whose patterns cannot leave out dead-letter topics.
// That takes the whole cluster's metadata, so it is done less often.
const (
	namesEvery    = 5 * time.Second
	patternsEvery = 10 * time.Second
)

func topicsEvery(cfg *config.Subscription) time.Duration {
	if slices.ContainsFunc(cfg.Topics, func(t string) bool { return strings.HasPrefix(t, "^") }) {
		return patternsEvery
	}
	return namesEvery
}

// resolve returns the subscription's topics that can be read now, and reports the others.
func (s *subscription) resolve(ctx context.Context) ([]kafkaclient.Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	askedAt := time.Now()
	topics, err := s.cluster.Resolve(ctx, s.cfg)
	s.topicWatch.Note(topics, askedAt)
	s.faults.note("list topics", err)
	if err != nil {
		return nil, err
	}
	for _, t := range topics {
		if slices.Contains(s.cfg.Topics, t.Name) {
			s.faults.note("read topic "+t.Name, t.Allows(kafka.ACLOperationRead))
		}
	}
	if len(topics) == 0 {
		err = fmt.Errorf("no topic matches %s yet", strings.Join(s.cfg.Topics, " or "))
	}
	s.faults.note("find a topic", err)
	s.checkForwards(ctx)
	return slices.DeleteFunc(topics, func(t kafkaclient.Topic) bool { return t.Err != nil }), nil
}

// checkForwards reports the rules' topics that cannot be written to. Only the keys of records that are
// bound for one wait, so the rest goes on.
func (s *subscription) checkForwards(ctx context.Context) {
	for _, rule := range s.cfg.Rules {
		if rule.Then == config.Forward {
			_, err := s.cluster.TopicFor(ctx, rule.Topic, kafka.ACLOperationWrite)
			s.faults.note("forward to topic "+rule.Topic, err)
		}
	}
}

func (s *subscription) ensureDeadLetters(ctx context.Context, sources []kafkaclient.Topic) error {
	ctx, cancel := context.WithTimeout(ctx, 4*adminTimeout)
	defer cancel()
	err := dlq.Ensure(ctx, s.cluster, s.cfg.DeadLetter.Topic, kafkaclient.Names(sources))
	if errors.Is(err, dlq.ErrUnusable) && !dlq.Needed(s.cfg) {
		s.log.Warn("there is no dead-letter topic, so pushka skip works only with --discard", "error", err)
		err = nil
	}
	s.faults.note("use the dead-letter topic", err)
	return err
}

func partitionsOf(topics []kafkaclient.Topic) (n int) {
	for _, t := range topics {
		n += t.Partitions
	}
	return n
}

// describe asks the cluster about topics, and never returns an older topic of a name after a newer one.
func (s *subscription) describe(ctx context.Context, names []string) ([]kafkaclient.Topic, error) {
	askedAt := time.Now()
	topics, err := s.cluster.Topics(ctx, names)
	s.topicWatch.Note(topics, askedAt)
	return topics, err
}

// watchTopics follows topics that appear, go or are recreated.
func (m *member) watchTopics(ctx context.Context) {
	topics, err := m.resolve(ctx)
	if err != nil {
		return
	}
	known := *m.topics.Swap(&topics)
	if len(topics) > 0 && !slices.Equal(kafkaclient.Names(topics), kafkaclient.Names(known)) {
		// A fault is reported, and a dead letter that cannot be written waits, so the rest can go on.
		_ = m.ensureDeadLetters(ctx, topics)
		m.resubscribe.Store(true)
	}
	for _, t := range topics {
		m.followTopic(m.topicWatch.Latest(t.Name))
	}
}

// followTopic tells the owner what a topic is now.
func (s *subscription) followTopic(topic kafkaclient.Topic) {
	var gone []record.TopicPartition
	s.owner.step(func(machine *membership.Machine, now time.Time) {
		gone = machine.Described(now, topic)
		if name, returned := machine.Returned(topic); returned {
			s.member.Load().quit(rejoin("partition " + name.String() + " exists again"))
		}
	})
	s.events.gone(gone, true)
}
