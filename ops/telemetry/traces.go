package telemetry

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/record/traceheader"
)

// tracer gives each delivery a span of its own, also in a batch, so that every record stays in its
// producer's trace.
type tracer struct {
	spans trace.Tracer
	// groups maps subscriptions to their groups. It is written before the first call.
	groups map[string]string
}

func (t *tracer) StartCall(subscription string, req *dispatcher.Request) func(dispatcher.Reply) {
	// The spans must not refer to the records, which are freed one by one.
	spans := make([]trace.Span, len(req.Deliveries))
	var firstID uint64
	for i := range req.Deliveries {
		d := &req.Deliveries[i]
		if i == 0 {
			firstID = d.ID
		}
		spans[i], d.Trace = t.start(d.Record, "process "+d.Topic, trace.SpanKindConsumer)
		if spans[i].IsRecording() {
			spans[i].SetAttributes(t.origin(subscription, d.Record, len(spans), d.Attempt)...)
		}
	}
	return func(reply dispatcher.Reply) {
		for i, kind := range verdicts(reply, firstID, len(spans)) {
			if kind != dispatcher.Ack {
				// The reason is left out: an app may quote the record in it.
				spans[i].SetStatus(codes.Error, kind.String())
				spans[i].SetAttributes(semconv.ErrorTypeKey.String(kind.String()))
			}
			spans[i].End()
		}
	}
}

func (t *tracer) origin(subscription string, r *record.Record, batch int, attempt uint32) []attribute.KeyValue {
	attrs := []attribute.KeyValue{
		semconv.MessagingSystemNameKafka, semconv.MessagingOperationName("process"), semconv.MessagingOperationTypeProcess,
		semconv.MessagingConsumerGroupName(t.groups[subscription]), semconv.MessagingDestinationName(r.Topic),
		semconv.MessagingDestinationPartitionID(strconv.Itoa(int(r.Partition))), semconv.KafkaOffsetKey.Int64(r.Offset),
		attribute.String("pushka.subscription", subscription), attribute.Int("pushka.attempt", int(attempt)),
	}
	if batch > 1 {
		attrs = append(attrs, attribute.Int("pushka.batch.size", batch))
	}
	if r.Value == nil {
		attrs = append(attrs, semconv.KafkaMessageTombstone(true))
	}
	return attrs
}

// verdicts returns what a reply says about each of n deliveries with consecutive ids.
func verdicts(reply dispatcher.Reply, firstID uint64, n int) []dispatcher.Kind {
	kinds := make([]dispatcher.Kind, n)
	for i := range kinds {
		kinds[i] = reply.Rest.Kind
	}
	set := func(id uint64, kind dispatcher.Kind) {
		if i := id - firstID; i < uint64(n) {
			kinds[i] = kind
		}
	}
	for _, id := range reply.Acked {
		set(id, dispatcher.Ack)
	}
	for _, f := range reply.Failed {
		set(f.ID, f.Kind)
	}
	return kinds
}

func (t *tracer) StartDiversion(subscription string, r *record.Record, d record.Diversion) (*dispatcher.Trace, func()) {
	operation := "dead_letter"
	if d.Cause == record.Forwarded {
		operation = "forward"
	}
	span, child := t.start(r, strings.TrimSpace(operation+" "+d.Topic), trace.SpanKindProducer)
	span.SetAttributes(semconv.MessagingSystemNameKafka, semconv.MessagingOperationName(operation), semconv.MessagingOperationTypeSend,
		attribute.String("pushka.subscription", subscription), attribute.String("pushka.cause", string(d.Cause)))
	if d.Topic != "" {
		span.SetAttributes(semconv.MessagingDestinationName(d.Topic))
	}
	return child, func() { span.End() }
}

// start begins a span in the record's trace, or in a new one if the record names none that is valid,
// and returns the context for whoever comes next.
func (t *tracer) start(r *record.Record, name string, kind trace.SpanKind) (trace.Span, *dispatcher.Trace) {
	var w3c propagation.TraceContext
	ctx, span := t.spans.Start(w3c.Extract(context.Background(), headers(r.Headers)), name, trace.WithSpanKind(kind))
	child := propagation.MapCarrier{}
	w3c.Inject(ctx, child)
	return span, &dispatcher.Trace{Parent: child[traceheader.Parent], State: child[traceheader.State]}
}

// headers lets a propagator read a record's headers. As in Kafka's own clients, the last one wins.
type headers []record.Header

// maxTraceHeader is the length up to which W3C asks that a tracestate be passed on.
const maxTraceHeader = 512

func (h headers) Get(key string) string {
	for _, header := range slices.Backward(h) {
		if traceheader.Is(header, key) && len(header.Value) <= maxTraceHeader {
			return string(header.Value)
		}
	}
	return ""
}

func (headers) Set(string, string) {}
func (headers) Keys() []string     { return []string{traceheader.Parent, traceheader.State} }
