package dispatcher

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/destination"
	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Each kind of line may come in a burst of this many, and then once per period.
const (
	logBurst  = 5
	logPeriod = 2 * time.Second
)

// reporter logs what a scheduler observes, without flooding. The Dispatcher's lock guards it.
type reporter struct {
	log    *slog.Logger
	quotas map[string]*quota
	// logged is the health that the log last told of.
	logged destination.Health
	// toldOfDecoding says that it has told of records that do not decode, and they still wait.
	toldOfDecoding bool
}

type quota struct {
	// spentUntil is when the quota is whole again.
	spentUntil time.Time
	omitted    int
}

func newReporter(log *slog.Logger) *reporter {
	return &reporter{log: log, quotas: map[string]*quota{}, logged: destination.Healthy}
}

func where(r *record.Record) slog.Attr {
	return slog.String("record", fmt.Sprintf("%s/%d/%d", r.Topic, r.Partition, r.Offset))
}

// say logs a line unless its quota is spent. attrs is called only if it does.
func (p *reporter) say(level slog.Level, msg string, attrs func() []any) bool {
	q, now := p.quotas[msg], time.Now()
	if q == nil {
		q = new(quota)
		p.quotas[msg] = q
	}
	if q.spentUntil.Before(now) {
		q.spentUntil = now
	}
	if q.spentUntil.Sub(now) > (logBurst-1)*logPeriod {
		q.omitted++
		return false
	}
	q.spentUntil = q.spentUntil.Add(logPeriod)
	args := attrs()
	if q.omitted > 0 {
		args = append(args, "lines_omitted", q.omitted)
		q.omitted = 0
	}
	p.log.Log(context.Background(), level, msg, args...)
	return true
}

func (p *reporter) Failed(r *record.Record, v verdict.Verdict, attempts int) {
	level, msg := slog.LevelWarn, "a delivery failed"
	switch v.Kind {
	case verdict.Busy:
		level, msg = slog.LevelInfo, "the app is busy with a record"
	case verdict.Misrouted:
		level, msg = slog.LevelError, "a call did not reach a working handler"
	default:
	}
	p.say(level, msg, func() []any {
		return []any{where(r), "verdict", v.Kind.String(), "attempts", attempts, "reason", v.Reason}
	})
}

func (p *reporter) Stuck(r *record.Record, why record.Diversion) {
	p.diversion(slog.LevelError, "a record cannot be sent and retry.attempts is 0, so its key waits; pushka skip moves it on", r, why)
}

func (p *reporter) DeadLettered(r *record.Record, why record.Diversion) {
	switch {
	case why.Cause == record.Held:
		// The line of the letter that it follows has said all.
	case why.Hold != 0 && why.Cause == record.Exhausted:
		p.diversion(slog.LevelWarn, "dead-lettered a record; its key is held, and it will be tried again", r, why)
	case why.Hold != 0:
		p.diversion(slog.LevelError, "dead-lettered a record; its key is held until pushka dlq redrive or pushka dlq discard", r, why)
	default:
		p.diversion(slog.LevelWarn, "dead-lettered a record", r, why)
	}
}

func (p *reporter) Unheld(r *record.Record, why record.Diversion, refusal string) {
	p.say(slog.LevelError, "a record that would be a dead letter waits in the source, with its key; pushka skip moves it on", func() []any {
		return []any{where(r), "because", refusal, "cause", why.Cause, "reason", why.Reason}
	})
}

func (p *reporter) Released(r *record.Record) {
	p.say(slog.LevelInfo, "a dead letter has gone through; its key is being released", func() []any { return []any{where(r)} })
}

func (p *reporter) diversion(level slog.Level, msg string, r *record.Record, why record.Diversion) {
	p.say(level, msg, func() []any {
		return []any{where(r), "cause", why.Cause, "attempts", why.Attempts, "reason", why.Reason}
	})
}

var healthLines = map[destination.Health]string{
	destination.Failing:    "the app is failing, not the records: sending only probes until it recovers",
	destination.Overloaded: "the app is busy for every key: sending only probes until it takes one",
	destination.Down:       "the app is unreachable: records wait until it is back",
}

func (p *reporter) health(health destination.Health, reason string) {
	switch {
	case health == p.logged:
	case health == destination.Healthy:
		p.log.Info("the app has recovered")
		p.logged = health
	case p.say(slog.LevelWarn, healthLines[health], func() []any { return []any{"reason", reason} }):
		p.logged = health
	}
}

func (p *reporter) slowed(reason string) {
	if reason != "" && !p.toldOfDecoding {
		p.say(slog.LevelError, "decoding fails for every record, so dead letters are slowed to a trickle; "+
			"check the decode settings, or set retry.outage_guard: false if the records are at fault",
			func() []any { return []any{"error", reason} })
	}
	p.toldOfDecoding = reason != ""
}
