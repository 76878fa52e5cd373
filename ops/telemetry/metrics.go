package telemetry

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// An instrument is one metric and the way to read it from a snapshot.
type instrument struct {
	name, unit, description string
	counter                 bool
	read                    reader
}

type (
	reader       func(s *subscription, emit func(value float64, attrs ...attribute.KeyValue))
	subscription = status.Subscription
	partition    = status.Partition
)

const counter, gauge = true, false

var instruments = []instrument{
	{"messaging.client.consumed.messages", "{message}", "Records taken from Kafka.", counter,
		func(s *subscription, emit func(float64, ...attribute.KeyValue)) {
			emit(float64(s.Consumed), messaging(s, "poll")...)
		}},
	{"pushka.calls", "{call}", "Calls made to the app.", counter, one(func(s *subscription) uint64 { return s.Calls })},
	{"pushka.deliveries", "{record}", "Records sent to the app, by verdict.", counter,
		func(s *subscription, emit func(float64, ...attribute.KeyValue)) {
			for kind, n := range s.Verdicts {
				emit(float64(n), attribute.Stringer("verdict", dispatcher.Kind(kind)))
			}
		}},
	{"pushka.dead_letters", "{record}", "Dead letters that the broker confirmed, by cause.", counter,
		byCause(func(s *subscription) map[record.Cause]uint64 { return s.DeadLetters },
			record.Exhausted, record.Rejected, record.Crashed, record.Undecodable,
			record.TooLarge, record.Rule, record.Operator, record.Held)},
	{"pushka.skipped", "{record}", "Records finished without being delivered or copied, by cause.", counter,
		byCause(func(s *subscription) map[record.Cause]uint64 { return s.Skipped },
			record.TooOld, record.Superseded, record.Tombstone, record.Rule, record.Operator)},
	{"pushka.forwarded", "{record}", "Records that a rule moved to another topic.", counter, one(func(s *subscription) uint64 { return s.Forwarded })},
	{"pushka.expired", "{offset}", "Offsets that retention removed before the group reached them.", counter, one(func(s *subscription) uint64 { return s.Expired })},
	{"pushka.rebalances", "{rebalance}", "Changes of this member's assignment.", counter, one(func(s *subscription) uint64 { return s.Rebalances })},
	{"pushka.commit_errors", "{error}", "Commits that failed.", counter, one(func(s *subscription) uint64 { return s.CommitErrors })},

	{"pushka.lag", "{record}", "Offsets from the oldest unfinished record to the end of the partition.", gauge,
		byPartition(func(p *partition) float64 { return float64(p.Lag) })},
	{"pushka.unfinished", "{record}", "The lag without the offsets in it that are finished.", gauge,
		byPartition(func(p *partition) float64 { return float64(p.Unfinished) })},
	{"pushka.cursors", "{key}", "Keys whose waiting records are left in the log, to be read again.", gauge,
		byPartition(func(p *partition) float64 { return float64(p.Cursors) })},
	{"pushka.retention.margin", "{offset}", "Offsets from the start of the log to the oldest unfinished record.", gauge,
		byPartition(func(p *partition) float64 { return float64(max(p.Offset-p.First, 0)) })},
	{"pushka.retention", "s", "How long the topic keeps records; 0 if for ever, or unknown.", gauge,
		byPartition(func(p *partition) float64 { return p.Retention.Seconds() })},
	{"pushka.oldest_record.age", "s", "Age of the oldest unfinished record held.", gauge,
		byPartition(func(p *partition) float64 { return p.OldestAge.Seconds() })},
	{"pushka.paused", "", "1 while an operator has paused the partition.", gauge,
		byPartition(func(p *partition) float64 { return bit(p.Paused) })},
	{"pushka.partitions", "{partition}", "Partitions assigned to this member.", gauge, one(func(s *subscription) int { return len(s.Partitions) })},
	{"pushka.in_flight", "", "Calls with the app; in stream mode, records.", gauge, one(func(s *subscription) int { return s.InFlight })},
	{"pushka.concurrency.limit", "", "The adaptive limit on what is in flight.", gauge, one(func(s *subscription) int { return s.Limit })},
	{"pushka.concurrency.max", "", "The configured ceiling of that limit.", gauge, one(func(s *subscription) int { return s.Max })},
	{"pushka.batch.limit", "{record}", "The adaptive limit on a batch.", gauge, one(func(s *subscription) int { return s.BatchLimit })},
	{"pushka.held", "{record}", "Records held that are not with the app, by what they wait for.", gauge,
		func(s *subscription, emit func(float64, ...attribute.KeyValue)) {
			for state, n := range map[string]int{"ready": s.Ready, "waiting": s.Waiting, "backoff": s.Backoff, "diverting": s.Diverting} {
				emit(float64(n), attribute.String("state", state))
			}
		}},
	{"pushka.held_keys", "{key}", "Keys that wait behind a failed record, by what would release them.", gauge,
		func(s *subscription, emit func(float64, ...attribute.KeyValue)) {
			held := s.Held
			for state, n := range map[string]int{"retrying": held.Keys - held.ForOperator, "operator": held.ForOperator, "in_source": held.InSource} {
				emit(float64(n), attribute.String("state", state))
			}
		}},
	{"pushka.held_letters", "{record}", "Records of held keys in the dead-letter topic.", gauge, one(func(s *subscription) int64 { return s.Held.Letters })},
	{"pushka.oldest_held_key.age", "s", "How long the oldest held key has been held.", gauge, one(oldestHold)},
	{"pushka.buffer.used", "By", "Memory taken by the records held.", gauge, one(func(s *subscription) int64 { return s.BufferBytes })},
	{"pushka.buffer.limit", "By", "The subscription's share of the buffer.", gauge, one(func(s *subscription) int64 { return s.BufferLimit })},
	{"pushka.app.up", "", "1 while the app can be reached and is not failing every record.", gauge, one(func(s *subscription) float64 { return bit(s.AppTrouble() == "") })},
	{"pushka.kafka.up", "", "1 while Kafka can be reached.", gauge, one(func(s *subscription) float64 { return bit(s.KafkaError == "") })},
	{"pushka.ready", "", "1 while the subscription passes /readyz.", gauge, one(func(s *subscription) float64 { return bit(s.Unready() == "") })},
}

func one[N int | int64 | uint64 | float64](value func(*subscription) N) reader {
	return func(s *subscription, emit func(float64, ...attribute.KeyValue)) { emit(float64(value(s))) }
}

func byPartition(value func(*partition) float64) reader {
	return func(s *subscription, emit func(float64, ...attribute.KeyValue)) {
		for _, p := range s.Partitions {
			emit(value(&p), attribute.String("topic", p.Topic), attribute.String("partition", strconv.Itoa(int(p.Partition))))
		}
	}
}

// byCause reports the expected causes from the start: Prometheus sees no increase in a series that
// first appears at 1, and an alert would miss the first dead letter.
func byCause(counts func(*subscription) map[record.Cause]uint64, expected ...record.Cause) reader {
	return func(s *subscription, emit func(float64, ...attribute.KeyValue)) {
		counted := counts(s)
		causes := slices.Clone(expected)
		for cause := range counted {
			if !slices.Contains(causes, cause) {
				causes = append(causes, cause)
			}
		}
		for _, cause := range causes {
			emit(float64(counted[cause]), attribute.String("cause", string(cause)))
		}
	}
}

func oldestHold(s *subscription) float64 {
	if len(s.Held.Oldest) == 0 {
		return 0
	}
	return max(time.Since(s.Held.Oldest[0].Since).Seconds(), 0)
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// messaging returns what the semantic conventions require of their own metrics.
func messaging(s *subscription, operation string) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingSystemNameKafka, semconv.MessagingOperationName(operation), semconv.MessagingConsumerGroupName(s.Group),
	}
}

func labels(s *subscription, more []attribute.KeyValue) attribute.Set {
	return attribute.NewSet(append(more, attribute.String("subscription", s.Name), attribute.String("group", s.Group))...)
}

// producer turns one snapshot into all metrics, so that they agree with each other and a revoked
// partition's series ends at once.
type producer struct {
	scope    instrumentation.Scope
	start    time.Time
	snapshot atomic.Pointer[func() []status.Subscription]
}

func (p *producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	snapshot := p.snapshot.Load()
	if snapshot == nil {
		return nil, nil
	}
	subs, now := (*snapshot)(), time.Now()
	metrics := []metricdata.Metrics{p.latency(subs, now)}
	for _, in := range instruments {
		var points []metricdata.DataPoint[float64]
		for i := range subs {
			in.read(&subs[i], func(value float64, attrs ...attribute.KeyValue) {
				points = append(points, metricdata.DataPoint[float64]{Attributes: labels(&subs[i], attrs), StartTime: p.start, Time: now, Value: value})
			})
		}
		if len(points) == 0 {
			continue
		}
		var data metricdata.Aggregation = metricdata.Gauge[float64]{DataPoints: points}
		if in.counter {
			data = metricdata.Sum[float64]{DataPoints: points, Temporality: metricdata.CumulativeTemporality, IsMonotonic: true}
		}
		metrics = append(metrics, metricdata.Metrics{Name: in.name, Unit: in.unit, Description: in.description, Data: data})
	}
	return []metricdata.ScopeMetrics{{Scope: p.scope, Metrics: metrics}}, nil
}

func (p *producer) latency(subs []subscription, now time.Time) metricdata.Metrics {
	var bounds []float64
	for _, bound := range dispatcher.LatencyBounds {
		bounds = append(bounds, bound.Seconds())
	}
	data := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality}
	for _, s := range subs {
		point := metricdata.HistogramDataPoint[float64]{
			Attributes: labels(&s, messaging(&s, "process")), StartTime: p.start, Time: now,
			Bounds: bounds, BucketCounts: s.Latency.Counts[:], Sum: s.Latency.SumSeconds,
		}
		for _, n := range s.Latency.Counts {
			point.Count += n
		}
		data.DataPoints = append(data.DataPoints, point)
	}
	return metricdata.Metrics{Name: "messaging.process.duration", Unit: "s", Description: "Time from sending a record to the app's answer.", Data: data}
}
