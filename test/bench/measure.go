package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/bench/app"
	"github.com/pushka-sidecar/pushka/test/bench/report"
)

// A reading is the counters at one moment.
type reading struct {
	at          time.Time
	records     int64
	cpu, appCPU time.Duration
}

func (t *trial) read(records int64) reading {
	return reading{time.Now(), records, cpuTime(t.process.cmd.Process.Pid), cpuTime(os.Getpid())}
}

// since gives the rate and the cost of the records between two readings.
func (r reading) since(start reading) report.Figures {
	records, seconds := float64(r.records-start.records), r.at.Sub(start.at).Seconds()
	perRecord := func(cpu time.Duration) float64 { return cpu.Seconds() * 1e6 / max(records, 1) }
	return report.Figures{
		report.Rate: records / seconds, report.Seconds: seconds,
		report.CPU: perRecord(r.cpu - start.cpu), report.AppCPU: perRecord(r.appCPU - start.appCPU),
	}
}

// steady measures a stretch in the middle of a backlog. The stretch ends early before partitions run dry.
func (t *trial) steady(ctx context.Context) (report.Figures, error) {
	exports := t.mocks.exports.Load()
	if err := t.consume(ctx); err != nil {
		return nil, err
	}
	past := func(share float64) func() bool {
		return func() bool { return float64(t.app.Acked()) >= share*float64(t.records.Records) }
	}
	if err := t.hold(ctx, t.Warmup*time.Duration(max(t.scenario.slowness, 1)), past(0.25)); err != nil {
		return nil, err
	}
	t.startProfile(ctx, t.Duration)
	start := t.read(t.app.Acked())
	if err := t.hold(ctx, t.Duration*time.Duration(max(t.scenario.slowness, 1)), past(0.8)); err != nil {
		return nil, err
	}
	figures, audit := t.read(t.app.Acked()).since(start), t.app.Audit(app.Reached)
	figures[report.RSS] = t.process.peakRSS()
	if t.gateway.traced {
		if err := t.await(ctx, "a span", t.Patience, func() (bool, int64) { return t.mocks.exports.Load() > exports, 0 }); err != nil {
			return nil, err
		}
	}
	return t.conclude(ctx, audit, figures)
}

// whole measures from the first record to the last, for work that has no steady state.
func (t *trial) whole(ctx context.Context) (report.Figures, error) {
	if err := t.consume(ctx); err != nil {
		return nil, err
	}
	t.startProfile(ctx, t.Duration)
	start, all := t.read(t.app.Acked()), int64(t.records.Records)
	err := t.await(ctx, "the whole backlog", t.Patience, func() (bool, int64) { return t.app.Acked() >= all, t.app.Acked() })
	if err != nil && !errors.Is(err, errStuck) {
		return nil, err
	}
	figures := t.read(all).since(start)
	return t.conclude(ctx, t.app.Audit(app.All), figures)
}

// thinned measures until each key's last record is acked. Its rate counts the skipped records too.
func (t *trial) thinned(ctx context.Context) (report.Figures, error) {
	if err := t.consume(ctx); err != nil {
		return nil, err
	}
	t.startProfile(ctx, t.Duration)
	start, audit, all := t.read(0), t.app.Audit(app.Newest), int64(t.records.Records)
	if err := t.await(ctx, "each key's last record", t.Patience, func() (bool, int64) { return audit.Missing() == 0, t.app.Acked() }); err != nil {
		return nil, err
	}
	figures := t.read(all).since(start)
	figures[report.Share] = 100 * float64(t.app.Delivered()) / float64(all)
	return t.conclude(ctx, audit, figures)
}

// resting measures a gateway that has nothing to do, or can do nothing.
func (t *trial) resting(ctx context.Context) (report.Figures, error) {
	if err := t.consume(ctx); err != nil {
		return nil, err
	}
	audit := t.app.Audit(app.All)
	if err := cmp.Or(t.settle(ctx, audit), t.hold(ctx, 3*t.Warmup, never)); err != nil {
		return nil, err
	}
	t.startProfile(ctx, 3*t.Duration)
	start := t.read(0)
	if err := t.hold(ctx, 3*t.Duration, never); err != nil {
		return nil, err
	}
	end := t.read(0)
	seconds := end.at.Sub(start.at).Seconds()
	return t.conclude(ctx, audit, report.Figures{
		report.Cores: 100 * (end.cpu - start.cpu).Seconds() / seconds, report.OwnRSS: t.process.ownRSS(), report.Seconds: seconds,
	})
}

// latency produces a record each millisecond, and times each from the call to produce it until it reaches the app.
func (t *trial) latency(ctx context.Context) (report.Figures, error) {
	const pace = time.Millisecond
	// The first record goes alone, and the warm-up's times do not count.
	counted := 1 + int(t.Warmup/pace)
	spec := t.scenario.load
	spec.Records = counted + max(int(t.Duration/pace), 1)
	records, err := t.emptyTopic(ctx, spec)
	if err != nil {
		return nil, err
	}
	defer t.broker.deleteTopic(ctx, records.topic)
	if err := t.serve(ctx, records); err != nil {
		return nil, err
	}
	var (
		sent   = make([]time.Time, spec.Records)
		next   time.Time
		start  reading
		joined error
	)
	err = records.Produce(ctx, t.broker.prompt, records.topic, spec.Records, func(n int, _ *kgo.Record) {
		if n == 1 {
			joined = t.await(ctx, "its first record", startPatience, func() (bool, int64) { return t.app.Acked() > 0, 0 })
			next = time.Now()
		}
		if n == counted {
			t.startProfile(ctx, t.Duration)
			start = t.read(int64(n))
		}
		if next = next.Add(pace); joined == nil {
			time.Sleep(time.Until(next))
		}
		sent[n] = time.Now()
	})
	if err := errors.Join(err, joined); err != nil {
		return nil, err
	}
	figures := t.read(int64(spec.Records)).since(start)
	if _, err := t.conclude(ctx, t.app.Audit(app.All), figures); err != nil {
		return nil, err
	}
	var ms []float64
	for n := counted; n < spec.Records; n++ {
		ms = append(ms, t.app.Arrived(n).Sub(sent[n]).Seconds()*1000)
	}
	slices.Sort(ms)
	figures[report.P50], figures[report.P99] = ms[len(ms)/2], ms[len(ms)*99/100]
	return figures, nil
}
