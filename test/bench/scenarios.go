package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/test/bench/app"
	"github.com/pushka-sidecar/pushka/test/bench/report"
	"github.com/pushka-sidecar/pushka/test/bench/workload"
)

// A scenario is one kind of work.
type scenario struct {
	name, group, about string
	measure            func(*trial, context.Context) (report.Figures, error)
	load               workload.Spec
	app                app.Behaviour
	targets            []report.Target

	// Either variants are the gateways, or usual names them. Those that are not Pushka run only if it is open.
	variants []gateway
	usual    []string
	open     bool

	// subscription is YAML for Pushka, and peerEnv says the same to the launch scripts.
	subscription string
	peerEnv      []string
	oneCore      bool
	// scrapeEvery is a second if it is zero.
	scrapeEvery time.Duration
	// slowness multiplies the warm-up and the duration, where it takes longer to reach a steady state.
	slowness int
	// once is for figures that hardly vary, and need no rounds.
	once bool
}

func (s *scenario) loadFor(g gateway) workload.Spec {
	spec := s.load
	spec.Avro = g.avro
	return spec
}

func (m match) uses(spec workload.Spec) bool {
	return slices.ContainsFunc(m.gateways, func(g gateway) bool { return m.loadFor(g) == spec })
}

// standard is the usual backlog. It lasts the fastest gateway for a run.
var standard = workload.Spec{Records: 3_000_000, Partitions: 8, Keys: 10_000, Size: 256, Headers: 1}

// like returns the standard backlog, with a change.
func like(records int, change func(*workload.Spec)) workload.Spec {
	spec := standard
	if spec.Records = records; change != nil {
		change(&spec)
	}
	return spec
}

func faster(gateway string, times float64, than string) report.Target {
	return report.Target{Gateway: gateway, Metric: report.Rate, Bound: times, Against: than}
}

func nearIdeal(gateway string, ideal float64) report.Target {
	return report.Target{Gateway: gateway, Metric: report.Rate, Bound: 0.9, Ideal: ideal}
}

// under bounds a metric for each gateway: in its unit, or as a multiple of another gateway's.
func under(metric report.Metric, bound float64, against string, gateways ...string) (targets []report.Target) {
	for _, g := range gateways {
		targets = append(targets, report.Target{Gateway: g, Metric: metric, Bound: bound, Against: against})
	}
	return targets
}

func scenarios() (all []*scenario) {
	for _, group := range []struct {
		name      string
		scenarios []*scenario
	}{{"targets", targetScenarios()}, {"cliffs", cliffScenarios()}, {"features", featureScenarios()}, {"memory", memoryScenarios()}} {
		for _, s := range group.scenarios {
			s.group = group.name
			all = append(all, s)
		}
	}
	return all
}

func targetScenarios() []*scenario {
	fourPartitions := like(400_000, func(s *workload.Spec) { s.Partitions = 4 })
	return []*scenario{{
		name: "backlog", about: "the standard backlog, and an app that acks at once",
		measure: (*trial).steady, load: standard, open: true,
		usual: append([]string{daprGRPC, daprGRPCBulk, daprHTTP, daprHTTPBulk, bentoSingle, bentoBatch, barePoll, pollCallCommit}, pushkaModes...),
		targets: slices.Concat(
			[]report.Target{
				faster(grpcSingle, 2.5, daprGRPC), faster(httpSingle, 2, daprHTTP), faster(httpSingle, 1.6, bentoSingle),
				faster(grpcStream, 10, bentoSingle), faster(grpcBatch, 2.5, daprGRPCBulk), faster(grpcBatch, 1, bentoBatch),
				faster(httpBatch, 2.5, daprHTTPBulk),
			},
			under(report.CPU, 0.5, bentoSingle, httpSingle),
			// Each mode meets the peers that deliver in the same way.
			under(report.RSS, 1, daprGRPC, grpcStream, grpcSingle), under(report.RSS, 1, daprHTTP, httpSingle),
			under(report.RSS, 1, daprGRPCBulk, grpcBatch), under(report.RSS, 1, daprHTTPBulk, httpBatch),
			under(report.RSS, 1, bentoSingle, grpcStream, grpcSingle, httpSingle), under(report.RSS, 1, bentoBatch, grpcBatch, httpBatch)),
	}, {
		name: "slow", about: "a handler of 20 ms on average (exponential), 4 partitions, max: 1000",
		measure: (*trial).steady, load: fourPartitions, app: app.Behaviour{Delay: 20 * time.Millisecond, Exponential: true}, slowness: 2,
		open: true, usual: []string{grpcStream, grpcSingle, httpSingle, bentoSingle},
		subscription: "concurrency: {max: 1000}", peerEnv: []string{"CONCURRENCY=1000", "BATCH=5000", "BATCH_MS=300"},
		targets: []report.Target{
			nearIdeal(grpcStream, 50_000), faster(grpcStream, 2, bentoSingle), faster(grpcSingle, 1.6, bentoSingle), faster(httpSingle, 1.6, bentoSingle),
		},
	}, {
		name: "fixed", about: "a handler of exactly 20 ms, 4 partitions, max: 256",
		measure: (*trial).steady, load: fourPartitions, app: app.Behaviour{Delay: 20 * time.Millisecond},
		usual: []string{grpcSingle, httpSingle}, subscription: "concurrency: {max: 256}",
		targets: []report.Target{nearIdeal(grpcSingle, 12_800), nearIdeal(httpSingle, 12_800)},
	}, {
		name: "latency", about: "1,000 records a second, from produce to handler",
		measure: (*trial).latency, load: standard, app: app.Behaviour{Timed: true},
		open: true, usual: append([]string{daprGRPC, bentoSingle}, pushkaModes...), peerEnv: []string{"BATCH=1"},
		targets: under(report.P99, 2, "", pushkaModes...),
	}, {
		name: "idle", about: "a member with 8 partitions and nothing to do",
		measure: (*trial).resting, load: like(8, nil), once: true, scrapeEvery: 5 * time.Second,
		open: true, usual: []string{grpcSingle, httpSingle, daprGRPC, bentoSingle},
		targets: slices.Concat(under(report.RSS, 40, "", pushkaModes...), under(report.Cores, 1, "", pushkaModes...)),
	}}
}

// threeModes stand for Pushka where all five would take too long.
var threeModes = []string{grpcStream, grpcBatch, grpcSingle}

func cliffScenarios() []*scenario {
	const many, few = 1_500_000, 200_000
	keys := func(records, n int) workload.Spec { return like(records, func(s *workload.Spec) { s.Keys = n }) }
	partitions := func(n int) workload.Spec { return like(many, func(s *workload.Spec) { s.Partitions = n }) }
	size := func(records, n int) workload.Spec { return like(records, func(s *workload.Spec) { s.Size = n }) }
	cliffs := []*scenario{
		{name: "plain", about: "the standard backlog, to compare the others with", load: standard},
		{name: "failures", about: "1% of the records fail once; backoff: 10ms", load: standard,
			app: app.Behaviour{FailOneIn: 100}, subscription: "retry: {backoff: 10ms}"},
		{name: "stalled-partition", about: "the app is busy for every record of one partition", load: standard, app: app.Behaviour{Stall: true}},
		{name: "one-core", about: "the gateway may use only one core", load: standard, oneCore: true},
		{name: "keys-1", about: "one key", load: keys(few, 1)},
		{name: "keys-10", about: "10 keys", load: keys(3*few, 10)},
		{name: "keys-1m", about: "1,000,000 keys", load: keys(many, 1_000_000)},
		{name: "zipf", about: "the hottest key has 15% of the records; timed to the last record", measure: (*trial).whole,
			load: like(few, func(s *workload.Spec) { s.Zipf = true })},
		{name: "null-keys", about: "null keys", load: keys(many, 0)},
		{name: "partitions-1", about: "one partition", load: partitions(1)},
		{name: "partitions-1000", about: "1,000 partitions", load: partitions(1000)},
		{name: "values-20b", about: "values of 20 bytes", load: size(2*many, 20)},
		{name: "values-1mb", about: "values of 1 MB", load: size(1500, 1_000_000)},
		{name: "headers-20", about: "20 headers on each record", load: like(3*few, func(s *workload.Spec) { s.Headers = 20 })},
	}
	for _, s := range cliffs {
		if s.usual = threeModes; s.measure == nil {
			s.measure = (*trial).steady
		}
	}
	return cliffs
}

func featureScenarios() []*scenario {
	// with makes a variant of the stream, which is the mode that shows a cost most.
	with := func(name string, g gateway) gateway {
		g.name, g.protocol = name, grpcStream
		return g
	}
	return []*scenario{{
		name: "stages", about: "a stream with a header rule that matches nothing, with JSON decoding, and with Avro",
		measure: (*trial).steady, load: standard,
		variants: []gateway{
			pushka(grpcStream),
			with("header-rule", gateway{subscription: `rules: [{when: 'headers["source"] == "load-test"', then: skip}]`}),
			with("decode-json", gateway{subscription: "decode: {value: json}"}),
			with("decode-avro", gateway{avro: true}),
		},
		targets: []report.Target{faster("header-rule", 0.85, grpcStream), faster("decode-json", 0.7, grpcStream), faster("decode-avro", 0.5, grpcStream)},
	}, {
		name: "telemetry", about: "a stream with metrics unread, scraped each second, and with 1% or all of it traced",
		measure: (*trial).steady, load: standard,
		variants: []gateway{
			with("unscraped", gateway{unscraped: true}),
			with("scraped", gateway{}),
			with("traced-1%", gateway{traced: true, env: []string{"OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.01"}}),
			with("traced-all", gateway{traced: true}),
		},
		targets: []report.Target{faster("scraped", 0.97, "unscraped")},
	}, {
		name: "keep-latest", about: "1,000,000 updates of 1,000 keys, a handler of 20 ms, keep_latest: true",
		measure: (*trial).thinned, load: like(1_000_000, func(s *workload.Spec) { s.Keys = 1000 }), app: app.Behaviour{Delay: 20 * time.Millisecond},
		usual: []string{grpcSingle}, subscription: "keep_latest: true",
	}, {
		name: "publish", about: "publishing in batches of 500, 8 calls at once",
		measure: (*trial).publish, load: like(8, nil),
		variants: []gateway{inRole(bareProducer, "raw"), {name: publishGRPC, protocol: grpcBatch}, {name: publishHTTP, protocol: httpBatch}},
		targets:  []report.Target{faster(publishGRPC, 0.7, bareProducer), faster(publishHTTP, 0.7, bareProducer)},
	}, {
		name: "dlq-list", about: "pushka dlq list of 100,000 dead letters, start-up included",
		measure: (*trial).listLetters, load: like(100_000, nil), variants: []gateway{with("list", gateway{})},
	}, {
		name: "dlq-redrive", about: "pushka dlq redrive of 100,000 dead letters, start-up included",
		measure: (*trial).redriveLetters, load: like(100_000, nil), usual: threeModes,
	}}
}

func memoryScenarios() []*scenario {
	bounded := under(report.RSS, 256, "", pushkaModes...)
	return []*scenario{{
		name: "stalled-app", about: "1.6 GB of backlog, and an app that never answers",
		measure: (*trial).resting, load: like(1_600_000, func(s *workload.Spec) { s.Size = 1000 }), app: app.Behaviour{Hang: true},
		usual: threeModes, once: true, targets: bounded,
	}, {
		name: "distinct-keys", about: "ten million records, each with a key of its own",
		measure: (*trial).whole, load: like(10_000_000, func(s *workload.Spec) { s.Keys, s.Size = 1<<30, 128 }),
		usual: []string{grpcStream}, once: true, targets: bounded,
	}}
}

// findScenarios returns the named scenarios in their own order, which keeps a group together.
func findScenarios(names []string) ([]*scenario, error) {
	all := scenarios()
	answers := func(s *scenario, name string) bool { return name == s.name || name == s.group || name == "all" }
	for _, name := range names {
		if !slices.ContainsFunc(all, func(s *scenario) bool { return answers(s, name) }) {
			return nil, fmt.Errorf("no scenario or group is called %q; --list names them", name)
		}
	}
	return slices.DeleteFunc(all, func(s *scenario) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return answers(s, name) })
	}), nil
}

func listScenarios(out io.Writer) error {
	table := render.NewTable(out, "GROUP", "SCENARIO", "WORK", "USUAL GATEWAYS")
	for _, s := range scenarios() {
		names := slices.Clone(s.usual)
		for _, g := range s.variants {
			names = append(names, g.name)
		}
		table.Row(s.group, s.name, s.about, strings.Join(names, " "))
	}
	return table.Flush()
}
