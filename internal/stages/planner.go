package stages

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/stages/rules"
)

// warnEvery is the least time between two warnings about one expression.
const warnEvery = time.Minute

var skipTombstone = &record.Plan{Skip: record.Tombstone}

// unorderedTombstone keeps from the app a tombstone whose key's updates are in a lane that cannot be known. Were it
// to overtake them, a late update would silently bring back what was deleted. Its cause is not Rule, because
// under attempts: 0 it must wait.
var unorderedTombstone = &record.Plan{Divert: record.Diversion{Cause: record.Undecodable,
	Reason: "ordering_key reads the value and a tombstone has none, so it could overtake its key's updates; " +
		"order by the key or a header, or set tombstones: skip, or tombstones: deliver to accept that"}}

// unknownLane takes every record on which ordering_key fails: the strictest order that is to be had.
var unknownLane = []byte("(ordering_key failed)")

type rule struct {
	expression
	plan *record.Plan
}

// expression is a compiled expression, and the account of its failures.
type expression struct {
	*rules.Expr
	log     *slog.Logger
	warning string

	failures   atomic.Uint64
	quietUntil atomic.Int64 // Unix nanoseconds
}

func (e *expression) failed(r *record.Record, now time.Time, err error) {
	failures := e.failures.Add(1)
	until := e.quietUntil.Load()
	if now.UnixNano() >= until && e.quietUntil.CompareAndSwap(until, now.Add(warnEvery).UnixNano()) {
		// The error may quote the record, at any length.
		e.log.Warn(e.warning, "error", fmt.Sprintf("%.200s", err), "failures", failures,
			"topic", r.Topic, "partition", r.Partition, "offset", r.Offset)
	}
}

// planner is one goroutine's share of an Apply.
type planner struct {
	*Stages
	now   time.Time
	scope rules.Scope
}

func (p *planner) planAll(ctx context.Context, records []*record.Record) {
	for _, r := range records {
		if ctx.Err() != nil {
			return
		}
		p.scope.Reset(r, p.now)
		plan, err := p.plan(ctx, r)
		switch {
		case err != nil:
			plan = &record.Plan{Divert: record.Diversion{Cause: record.Undecodable, Reason: err.Error()}}
		case p.key != nil && r.Key != nil && p.scope.KeyJSON == nil:
			// A rule took the record before its key was tried, so the key's decoder may yet be wrong.
		// A key says little about the decoder of values.
		case p.scope.ValueJSON != nil, p.value == nil && p.scope.KeyJSON != nil:
			r.Decoded = true
		}
		r.Plan = plan
	}
}

// plan decodes as late as it can, so that a rule on headers can take out records of another format.
// Its only errors are those of decoding.
func (p *planner) plan(ctx context.Context, r *record.Record) (*record.Plan, error) {
	if p.skipTombstones && r.Value == nil {
		return skipTombstone, nil
	}
	if plan, err := p.match(ctx, r); plan != nil || err != nil {
		return plan, err
	}
	if err := p.decode(ctx, r, true, true); err != nil {
		return nil, err
	}
	var lane []byte
	if p.ordering != nil {
		var err error
		if lane, err = p.ordering.Key(&p.scope); err != nil {
			if p.divertTombstones && r.Value == nil && r.Key != nil {
				return unorderedTombstone, nil
			}
			p.ordering.failed(r, p.now, err)
			lane = unknownLane
		}
	}
	if p.scope.KeyJSON == nil && p.scope.ValueJSON == nil && lane == nil {
		return nil, nil
	}
	return &record.Plan{
		Key: p.scope.KeyJSON, Value: p.scope.ValueJSON, KeySchema: p.scope.KeySchema, ValueSchema: p.scope.ValueSchema, OrderingKey: lane,
	}, nil
}

// match returns the plan of the first rule that holds, or nil.
func (p *planner) match(ctx context.Context, r *record.Record) (*record.Plan, error) {
	// Once a rule that would have kept the record has failed, no later one may discard it.
	keep := false
	for _, rule := range p.rules {
		if err := p.decode(ctx, r, rule.UsesKey, rule.UsesValue); err != nil {
			return nil, err
		}
		switch holds, err := rule.Holds(&p.scope); {
		case err != nil:
			rule.failed(r, p.now, err)
			keep = keep || rule.plan.Skip == ""
		case holds && keep && rule.plan.Skip != "":
			return nil, nil
		case holds:
			return rule.plan, nil
		}
	}
	return nil, nil
}

// decode puts the wanted parts into the scope, unless they are null or already there.
func (p *planner) decode(ctx context.Context, r *record.Record, key, value bool) (err error) {
	if key && p.key != nil && r.Key != nil && p.scope.KeyJSON == nil {
		if p.scope.KeyJSON, p.scope.KeySchema, err = p.key(ctx, r); err != nil {
			return fmt.Errorf("key: %w", err)
		}
	}
	if value && p.value != nil && r.Value != nil && p.scope.ValueJSON == nil {
		if p.scope.ValueJSON, p.scope.ValueSchema, err = p.value(ctx, r); err != nil {
			return fmt.Errorf("value: %w", err)
		}
	}
	return nil
}
