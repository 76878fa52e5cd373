// Package stages decides, before a record reaches the scheduler, what is to become of it: it applies a
// subscription's tombstones, rules, decode and ordering_key settings, and writes the record's Plan.
package stages

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/stages/decode"
	"github.com/pushka-sidecar/pushka/internal/stages/rules"
)

// minShare is the least number of bytes to decode that is worth another goroutine.
const minShare = 64 << 10

// Stages plans the records of one subscription. It is safe for concurrent use.
type Stages struct {
	skipTombstones bool
	key, value     decode.Func
	registry       *decode.Registry // nil unless a decoder needs it
	rules          []*rule
	ordering       *expression
}

// New compiles a subscription's stages. It returns nil if the subscription uses none.
func New(sub *config.Subscription, log *slog.Logger) (*Stages, error) {
	s := &Stages{skipTombstones: sub.Tombstones == config.Skip}
	if sub.Decode.Key == config.DecodeRegistry || sub.Decode.Value == config.DecodeRegistry {
		var err error
		if s.registry, err = decode.NewRegistry(sub.Decode.Registry, log); err != nil {
			return nil, fmt.Errorf("subscription %s: decode.registry: %w", sub.Name, err)
		}
	}
	s.key, s.value = decode.For(sub.Decode.Key, decode.Key, s.registry), decode.For(sub.Decode.Value, decode.Value, s.registry)
	if err := s.compile(sub, log); err != nil {
		return nil, fmt.Errorf("subscription %s: %w", sub.Name, err)
	}
	if !s.skipTombstones && s.key == nil && s.value == nil && len(s.rules) == 0 && s.ordering == nil {
		return nil, nil
	}
	return s, nil
}

// Apply sets each record's Plan, which records may share. It waits while the schema registry is away,
// and fails only when ctx ends; the plans are then incomplete, and the records must not be delivered.
func (s *Stages) Apply(ctx context.Context, records []*record.Record) error {
	now := time.Now()
	planners := make([]planner, s.workers(records))
	var wg sync.WaitGroup
	for i := range planners {
		p := &planners[i]
		p.Stages, p.now = s, now
		share := records[i*len(records)/len(planners) : (i+1)*len(records)/len(planners)]
		if i < len(planners)-1 {
			wg.Go(func() { p.planAll(ctx, share) })
		} else {
			p.planAll(ctx, share)
		}
	}
	wg.Wait()
	return ctx.Err()
}

func (s *Stages) workers(records []*record.Record) int {
	if s.key == nil && s.value == nil {
		return 1
	}
	size := 0
	for _, r := range records {
		size += len(r.Key) + len(r.Value)
	}
	return max(1, min(size/minShare, len(records), runtime.GOMAXPROCS(0)))
}

// CheckRegistry tries the schema registry once, if a decoder uses one.
func (s *Stages) CheckRegistry(ctx context.Context) (used bool, err error) {
	if s.registry == nil {
		return false, nil
	}
	return true, s.registry.Check(ctx)
}

// Outage says why Apply is waiting for the schema registry, or is empty.
func (s *Stages) Outage() string {
	if s.registry == nil {
		return ""
	}
	return s.registry.Outage()
}

func (s *Stages) compile(sub *config.Subscription, log *slog.Logger) error {
	shape := rules.ShapeOf(sub.Decode)
	for i, r := range sub.Rules {
		name := fmt.Sprintf("rules[%d]", i)
		when, err := rules.Compile(r.When, rules.Condition, shape)
		if err != nil {
			return fmt.Errorf("%s.when: %w", name, err)
		}
		s.rules = append(s.rules, &rule{
			Expr: when, log: log.With("rule", name, "when", r.When),
			warning: "a rule failed on a record, and does not apply to it; test for what may be absent, with has() or in",
			plan:    planOf(name, r),
		})
	}
	if sub.OrderingKey == "" {
		return nil
	}
	key, err := rules.Compile(sub.OrderingKey, rules.OrderingKey, shape)
	if err != nil {
		return fmt.Errorf("ordering_key: %w", err)
	}
	s.ordering = &expression{Expr: key, log: log.With("ordering_key", sub.OrderingKey),
		warning: "ordering_key failed on a record, which is ordered only with its partition's other such records"}
	return nil
}

func planOf(name string, r config.Rule) *record.Plan {
	reason := name + ": " + r.When
	switch r.Then {
	case config.Skip:
		return &record.Plan{Skip: record.Rule}
	case config.Forward:
		return &record.Plan{Divert: record.Diversion{Cause: record.Forwarded, Reason: reason, Topic: r.Topic}}
	}
	return &record.Plan{Divert: record.Diversion{Cause: record.Rule, Reason: reason}}
}
