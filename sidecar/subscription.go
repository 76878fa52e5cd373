package sidecar

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport"
	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/sleep"
	"github.com/pushka-sidecar/pushka/internal/stages"
	"github.com/pushka-sidecar/pushka/sidecar/keeper"
	"github.com/pushka-sidecar/pushka/sidecar/membership"
	"github.com/pushka-sidecar/pushka/sidecar/reader"
	"github.com/pushka-sidecar/pushka/sidecar/status"
	"github.com/pushka-sidecar/pushka/sidecar/topicwatch"
)

const (
	// adminTimeout bounds one round of admin calls, and retryPause is the wait before the next.
	adminTimeout = 5 * time.Second
	retryPause   = time.Second
	// The letters of held keys get this part of the buffer again, while they are read back.
	lettersPart = 4
)

// subscription is what lasts from one membership of a group to the next.
type subscription struct {
	cfg        *config.Subscription
	process    *config.Config
	log        *slog.Logger
	cluster    *kafkaclient.Cluster
	transport  dispatcher.Transport
	dispatcher *dispatcher.Dispatcher
	diverter   *dlq.Writer
	// stages is nil if the subscription uses none.
	stages *stages.Stages
	app    *appWatch
	faults *faults
	// topicWatch notices recreated topics.
	topicWatch *topicwatch.Watch
	reader     *reader.Reader
	// newCursors gets a value when a partition may have some.
	newCursors chan struct{}
	keeper     *keeper.Keeper
	owner      *owner
	states     *states
	events     rebalanceEvents
	// instance tells this subscription from every other in its group.
	instance string
	// buffer is this subscription's even part of the process's.
	buffer int64

	// member is nil while the subscription is outside its group.
	member atomic.Pointer[member]
	phase  atomic.Value // status.Phase

	consumed, commitErrors, expired atomic.Uint64
}

func newSubscription(s *Sidecar, cfg *config.Subscription) (*subscription, error) {
	log := s.opts.Log.With("subscription", cfg.Name)
	planner, err := stages.New(cfg, log)
	if err != nil {
		return nil, err
	}
	toApp, err := transport.New(cfg)
	if err != nil {
		return nil, err
	}
	diverter := dlq.NewWriter(s.producer, cfg, log)
	sub := &subscription{
		cfg: cfg, process: s.cfg, log: log, cluster: s.cluster, transport: toApp, stages: planner, diverter: diverter,
		faults: newFaults(log), topicWatch: topicwatch.New(s.cluster.Topics),
		buffer: int64(s.cfg.Buffer) / int64(len(s.cfg.Subscriptions)),
		dispatcher: dispatcher.New(dispatcher.NewPolicy(cfg), dispatcher.Options{
			Transport: toApp, Diverter: diverter, Tracer: s.opts.Tracer, Log: log,
		}),
	}
	sub.newCursors = make(chan struct{}, 1)
	sub.reader, sub.owner = reader.New(s.cluster, sub.buffer), newOwner(sub)
	sub.states = newStates(sub)
	sub.keeper = keeper.New(keeper.Options{
		Subscription: cfg, Dispatcher: sub.dispatcher, Producer: s.producer, Stages: planner,
		Budget: sub.buffer / lettersPart, Log: log, Note: sub.faults.note,
	})
	sub.instance = strings.ToLower(rand.Text()[:8])
	sub.events.log, sub.events.held = log, map[record.TopicPartition]bool{}
	if cfg.Target.OnRebalance != "" {
		sub.events.transport = toApp
	}
	sub.app = newAppWatch(toApp, sub.dispatcher.Pulse, log)
	sub.phase.Store(status.Starting)
	return sub, nil
}

func (s *subscription) close() {
	s.owner.end()
	s.states.writer.Close()
	s.dispatcher.Close()
	if err := s.transport.Close(); err != nil {
		s.log.Debug("closing the connection to the app", "error", err)
	}
}

// run joins the group whenever the app is up, until ctx ends or something fails for good.
func (s *subscription) run(ctx context.Context) error {
	defer s.phase.Store(status.Drained)
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { s.app.run(ctx) })
	watching.Go(func() { s.topicWatch.Run(ctx) })
	watching.Go(func() { s.feed(ctx) })
	watching.Go(func() { s.reread(ctx) })
	watching.Go(func() { every(ctx, sweepCheck, s.owner.sweep) })

	defer s.owner.await((*membership.Machine).HasLateCalls)

	topics, err := s.awaitTopics(ctx)
	if err == nil {
		s.keeper.CheckAccess(ctx)
		watching.Go(func() { s.keeper.Run(ctx) })
	}
	for err == nil && ctx.Err() == nil {
		s.phase.Store(status.WaitingForApp)
		if !s.app.await(ctx) {
			break
		}
		s.phase.Store(status.Joining)
		err = s.join(ctx, topics)
		if why, ok := errors.AsType[rejoin](err); ok {
			s.log.Warn("left the group, to join it again", "reason", string(why))
			err = nil
			sleep.For(ctx, retryPause)
		}
	}
	return err
}

// rejoin is a reason to end a membership that a new one may cure.
type rejoin string

func (r rejoin) Error() string { return string(r) }

// awaitTopics waits until some topic can be read and its dead letters have somewhere to go. It returns
// no error when ctx ends.
func (s *subscription) awaitTopics(ctx context.Context) ([]kafkaclient.Topic, error) {
	for ctx.Err() == nil {
		topics, err := s.resolve(ctx)
		if err == nil && len(topics) > 0 {
			err = s.ensureDeadLetters(ctx, topics)
			if err == nil || errors.Is(err, dlq.ErrUnusable) {
				return topics, err
			}
		}
		sleep.For(ctx, retryPause)
	}
	return nil, nil
}

// every calls work once a period, or as often as it can, until ctx ends.
func every(ctx context.Context, period time.Duration, work func(context.Context)) {
	for sleep.Beat(ctx, period) {
		work(ctx)
	}
}

func (s *subscription) status() status.Subscription {
	now := time.Now()
	phase, _ := s.phase.Load().(status.Phase)
	snapshot := status.Subscription{
		Name: s.cfg.Name, Group: s.cfg.Group, Mode: s.cfg.Target.Mode, Ordering: s.cfg.Ordering, Phase: phase,
		KafkaError: s.faults.summary(), AppError: s.app.trouble(),
		Partitions: []status.Partition{}, BufferLimit: s.buffer,
		Consumed: s.consumed.Load(), Rebalances: s.events.count.Load(),
		CommitErrors: s.commitErrors.Load(), Expired: s.expired.Load(),
		Stats: s.dispatcher.Stats(),
	}
	if err := s.diverter.Trouble(); err != nil {
		snapshot.WriteError = err.Error()
	}
	if s.stages != nil {
		snapshot.StageError, snapshot.Undecodable = s.stages.Outage(), snapshot.SlowedBy
	}
	m := s.member.Load()
	for _, p := range s.owner.owned() {
		part := p.status(now)
		snapshot.Partitions = append(snapshot.Partitions, part)
		snapshot.BufferBytes += part.BufferBytes
	}
	if m != nil && len(snapshot.Partitions) == 0 && phase == status.Running {
		snapshot.Idle, _ = m.idle.Load().(string)
	}
	return snapshot
}
