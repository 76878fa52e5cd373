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
		if p.ordering != nil && plan != nil && plan.Divert.Cause != "" && plan.Divert.Cause != record.Forwarded {
			plan = p.placeLetter(ctx, r, plan)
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
	lane := p.lane(r)
	if p.scope.KeyJSON == nil && p.scope.ValueJSON == nil && lane == nil {
		return nil, nil
	}
	return &record.Plan{
		Key: p.scope.KeyJSON, Value: p.scope.ValueJSON, KeySchema: p.scope.KeySchema, ValueSchema: p.scope.ValueSchema, OrderingKey: lane,
	}, nil
}

// lane returns the ordering key of a record that is decoded, or nil to order it by its Kafka key.
func (p *planner) lane(r *record.Record) []byte {
	if p.ordering == nil {
		return nil
	}
	lane, err := p.ordering.Key(&p.scope)
	// A tombstone often lacks what the expression reads, and keeps its place among its Kafka key's records in any lane.
	if err != nil && (r.Value != nil || r.Key == nil) {
		p.ordering.failed(r, p.now, err)
		return unknownLane
	}
	return lane
}

// placeLetter returns the plan of a dead letter with its ordering key, if that can be read from the parts that decode.
// The later records of that key then wait for it.
func (p *planner) placeLetter(ctx context.Context, r *record.Record, plan *record.Plan) *record.Plan {
	// A part that fails is hidden from the expression, which then fails only if it needs that part.
	_ = p.decode(ctx, r, p.ordering.UsesKey && !p.scope.KeyFailed, false)
	_ = p.decode(ctx, r, false, p.ordering.UsesValue && !p.scope.ValueFailed)
	lane, err := p.ordering.Key(&p.scope)
	if err != nil {
		return plan
	}
	return &record.Plan{Divert: plan.Divert, OrderingKey: lane}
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
			p.scope.KeyFailed = true
			return fmt.Errorf("key: %w", err)
		}
	}
	if value && p.value != nil && r.Value != nil && p.scope.ValueJSON == nil {
		if p.scope.ValueJSON, p.scope.ValueSchema, err = p.value(ctx, r); err != nil {
			p.scope.ValueFailed = true
			return fmt.Errorf("value: %w", err)
		}
	}
	return nil
}
