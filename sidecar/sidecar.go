// Package sidecar owns the life of each subscription: waiting for Kafka and the app, and joining its
// group. It connects the membership and the reader to Kafka and to the dispatcher.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// Options are what a Sidecar reports to.
type Options struct {
	Log *slog.Logger
	// Tracer is nil when tracing is off.
	Tracer dispatcher.Tracer
}

// Sidecar runs a configuration's subscriptions. Its methods are safe for concurrent use.
type Sidecar struct {
	cfg      *config.Config
	opts     Options
	cluster  *kafkaclient.Cluster
	producer *producer.Producer
	subs     []*subscription

	drainOnce         sync.Once
	draining, drained chan struct{}
}

// New sets a sidecar up without connecting to anything. Run must follow, once.
func New(cfg *config.Config, opts Options) (*Sidecar, error) {
	cluster, err := kafkaclient.New(cfg.Kafka, opts.Log)
	if err != nil {
		return nil, err
	}
	s := &Sidecar{
		cfg: cfg, opts: opts, cluster: cluster, producer: producer.New(cluster, opts.Log),
		draining: make(chan struct{}), drained: make(chan struct{}),
	}
	for i := range cfg.Subscriptions {
		sub, err := newSubscription(s, &cfg.Subscriptions[i])
		if err != nil {
			s.close()
			return nil, fmt.Errorf("subscription %s: %w", cfg.Subscriptions[i].Name, err)
		}
		s.subs = append(s.subs, sub)
	}
	return s, nil
}

// Run delivers records until ctx ends, and then drains and returns nil. If a subscription meets an
// error that waiting cannot cure, all of them drain and Run returns that error.
func (s *Sidecar) Run(ctx context.Context) error {
	defer s.close()
	working, stop := context.WithCancel(ctx)
	defer stop()
	group, working := errgroup.WithContext(working)
	group.Go(func() error {
		select {
		case <-s.draining:
			stop()
		case <-working.Done():
		}
		return nil
	})
	for _, sub := range s.subs {
		group.Go(func() error {
			if err := sub.run(working); err != nil {
				return fmt.Errorf("subscription %s: %w", sub.cfg.Name, err)
			}
			return nil
		})
	}
	err := group.Wait()
	close(s.drained)
	if err == nil {
		s.opts.Log.Info("drained")
		// The app may still publish until the pod stops.
		<-ctx.Done()
	}
	return err
}

func (s *Sidecar) close() {
	for _, sub := range s.subs {
		sub.close()
	}
	s.producer.Close()
	s.cluster.Close()
}

// Drain makes every subscription finish its calls, commit and leave its group, for good.
func (s *Sidecar) Drain() { s.drainOnce.Do(func() { close(s.draining) }) }

// Drained is closed once the sidecar makes no more calls and has left its groups.
func (s *Sidecar) Drained() <-chan struct{} { return s.drained }

// Status returns a snapshot of each subscription.
func (s *Sidecar) Status() []status.Subscription {
	all := make([]status.Subscription, len(s.subs))
	for i, sub := range s.subs {
		all[i] = sub.status()
	}
	return all
}

// Live fails only if the process itself is stuck, never for Kafka or the app.
func (s *Sidecar) Live() error {
	for _, sub := range s.subs {
		if m := sub.member.Load(); m != nil {
			if err := m.live(); err != nil {
				return fmt.Errorf("subscription %s: %w", sub.cfg.Name, err)
			}
		}
	}
	return nil
}

// Skip dead-letters or discards one record, and waits until it is finished. The subscription's name
// may be empty if only one has the partition.
func (s *Sidecar) Skip(ctx context.Context, name string, tp record.TopicPartition, offset int64, discard bool) error {
	var owner *subscription
	var part *delivery
	for _, sub := range s.subs {
		if p := sub.owner.delivery(tp); p != nil && (name == "" || name == sub.cfg.Name) {
			if owner != nil {
				return fmt.Errorf("subscriptions %s and %s both have %s; pick one with --subscription", owner.cfg.Name, sub.cfg.Name, tp)
			}
			owner, part = sub, p
		}
	}
	if owner == nil {
		return fmt.Errorf("this sidecar does not own %s; pushka lag shows which does", tp)
	}
	err := owner.dispatcher.Skip(ctx, part.lanes, offset, discard)
	if errors.Is(err, dispatcher.ErrNotHeld) {
		return fmt.Errorf("%s/%d: %w: it is finished already, or not fetched yet; pushka status lists the stuck ones", tp, offset, err)
	}
	if err == nil {
		owner.log.Warn("an operator skipped a record", "record", fmt.Sprintf("%s/%d", tp, offset), "discarded", discard)
	}
	return err
}

// Cluster returns the Kafka cluster's clients, which are open until Run returns.
func (s *Sidecar) Cluster() *kafkaclient.Cluster { return s.cluster }

// Producer returns the producer, which is open until Run returns.
func (s *Sidecar) Producer() *producer.Producer { return s.producer }
