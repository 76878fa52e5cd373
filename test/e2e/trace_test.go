package e2e

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	collector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// otlpSink is a collector that keeps what it is sent, by path.
type otlpSink struct {
	mu     sync.Mutex
	bodies map[string][]byte
}

func (c *otlpSink) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	c.mu.Lock()
	defer c.mu.Unlock()
	// Protobuf messages that are joined read as one.
	c.bodies[r.URL.Path] = append(c.bodies[r.URL.Path], body...)
}

// spans returns the spans by the traceparent that names each.
func (c *otlpSink) spans(t *testing.T) map[string]*otlp.Span {
	t.Helper()
	var export collector.ExportTraceServiceRequest
	if err := proto.Unmarshal(c.bodies["/v1/traces"], &export); err != nil {
		t.Fatal(err)
	}
	spans := map[string]*otlp.Span{}
	for _, resource := range export.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				spans["00-"+hex.EncodeToString(span.GetTraceId())+"-"+hex.EncodeToString(span.GetSpanId())+"-01"] = span
			}
		}
	}
	return spans
}

func TestATraceRunsFromTheProducerToTheAppAndTheDeadLetter(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		const traceID, producerSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
		sink := &otlpSink{bodies: map[string][]byte{}}
		server := httptest.NewServer(sink)
		defer server.Close()
		s := harness.New(t, harness.Options{Mode: mode})
		s.App.Handle(func(*harness.Record) harness.Answer { return harness.Reject("private reason") })
		id := s.Produce(&kgo.Record{Key: []byte("private key"), Value: []byte("private value"), Headers: []kgo.RecordHeader{
			{Key: "traceparent", Value: []byte("00-" + traceID + "-" + producerSpan + "-01")},
		}})[0]
		s.StartWithEnv([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_BSP_SCHEDULE_DELAY=50", "OTEL_METRIC_EXPORT_INTERVAL=500"})
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
		s.Await("both spans and the metrics", func() bool {
			sink.mu.Lock()
			defer sink.mu.Unlock()
			return len(sink.spans(t)) >= 2 && bytes.Contains(sink.bodies["/v1/metrics"], []byte("pushka.lag"))
		})

		delivery := s.App.DeliveriesOf(id)[0]
		inApp := delivery.Metadata.Get("traceparent")
		if mode.Name != "single" {
			inApp = testkafka.Header(&kgo.Record{Headers: delivery.Headers}, "traceparent")
		}
		sink.mu.Lock()
		defer sink.mu.Unlock()
		for name, parent := range map[string]string{"process " + s.Topic: inApp, "dead_letter": testkafka.Header(s.DeadLetters()[id], "traceparent")} {
			span := sink.spans(t)[parent]
			if !strings.Contains(parent, traceID) || span.GetName() != name || hex.EncodeToString(span.GetParentSpanId()) != producerSpan {
				t.Errorf("%s: traceparent %q names the span %v", name, parent, span)
			}
		}
		for path, body := range sink.bodies {
			if bytes.Contains(body, []byte("private")) {
				t.Errorf("%s got record data", path)
			}
		}
	})
}
