package telemetry

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// onlyEnv makes these the only OTEL_* variables, so that no test exports to a developer's collector.
func onlyEnv(t testing.TB, variables ...string) {
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, v := range variables {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func scrape(t testing.TB, s status.Subscription) string {
	t.Helper()
	onlyEnv(t)
	tel, err := Start(t.Context(), "test", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer tel.Shutdown(t.Context()) //nolint:errcheck // nothing is exported
	if tel.Tracer() != nil {
		t.Error("tracing is on, though nothing asked for it")
	}
	tel.Observe(func() []status.Subscription { return []status.Subscription{s} })
	w := httptest.NewRecorder()
	tel.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func busySubscription() status.Subscription {
	s := status.Subscription{Name: "s", Group: "g", Phase: status.Running, Consumed: 9}
	s.Partitions = []status.Partition{{Topic: "orders", Partition: 2, Lag: 40, OldestAge: 1500 * time.Millisecond, Paused: true}}
	s.Verdicts[dispatcher.Ack], s.Forwarded = 7, 4
	s.Latency.Counts[2], s.Latency.Counts[5], s.Latency.SumSeconds = 3, 4, 0.5
	s.DeadLetters, s.Skipped = map[record.Cause]uint64{record.Rejected: 2}, map[record.Cause]uint64{"novel": 3}
	s.HotKeys = []dispatcher.HotKey{{Key: []byte("private")}}
	s.Troubled, s.HealthReason = []dispatcher.Trouble{{Key: []byte("private"), Reason: "private"}}, "private"
	return s
}

func TestMetricsShowTheSnapshotAndNoRecordData(t *testing.T) {
	page := scrape(t, busySubscription())
	const process = `group="g",messaging_consumer_group_name="g",messaging_operation_name="process",messaging_system_name="kafka",subscription="s"`
	for _, line := range []string{
		`pushka_lag{group="g",partition="2",subscription="s",topic="orders"} 40`,
		`pushka_oldest_record_age_seconds{group="g",partition="2",subscription="s",topic="orders"} 1.5`,
		`pushka_deliveries_total{group="g",subscription="s",verdict="ack"} 7`,
		`pushka_dead_letters_total{cause="rejected",group="g",subscription="s"} 2`,
		`pushka_dead_letters_total{cause="crashed",group="g",subscription="s"} 0`,
		`pushka_skipped_total{cause="novel",group="g",subscription="s"} 3`,
		`pushka_forwarded_total{group="g",subscription="s"} 4`,
		`pushka_ready{group="g",subscription="s"} 1`,
		`messaging_process_duration_seconds_bucket{` + process + `,le="0.001"} 3`,
		`messaging_process_duration_seconds_count{` + process + `} 7`,
		`# TYPE go_goroutines gauge`,
	} {
		if !strings.Contains(page, line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	if strings.Contains(page, "private") || t.Failed() {
		t.Errorf("the metrics are:\n%s", page)
	}
}

func TestTheManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../docs/observability.md")
	if err != nil {
		t.Fatal(err)
	}
	names := regexp.MustCompile(`(?m)^# TYPE ((?:pushka|messaging)_\S+)`).FindAllStringSubmatch(scrape(t, busySubscription()), -1)
	if len(names) != len(instruments)+1 {
		t.Errorf("%d metrics are served, of %d", len(names), len(instruments)+1)
	}
	for _, name := range names {
		if !strings.Contains(string(manual), "`"+name[1]+"`") {
			t.Errorf("%s is not in the manual", name[1])
		}
	}
}

func TestOTLPIsOnOnlyWhenTheEnvironmentAsks(t *testing.T) {
	for variables, want := range map[string]string{
		"":                                 "",
		"SERVICE_NAME=x":                   "",
		"EXPORTER_OTLP_METRICS_ENDPOINT=x": "",
		"EXPORTER_OTLP_ENDPOINT=x":         overHTTP,
		"EXPORTER_OTLP_TRACES_ENDPOINT=x":  overHTTP,
		"TRACES_EXPORTER=console,otlp":     overHTTP,
		"EXPORTER_OTLP_ENDPOINT=x TRACES_EXPORTER=none":                                            "",
		"EXPORTER_OTLP_ENDPOINT=x SDK_DISABLED=TRUE":                                               "",
		"TRACES_EXPORTER=otlp EXPORTER_OTLP_PROTOCOL=http/json EXPORTER_OTLP_TRACES_PROTOCOL=grpc": overGRPC,
		"TRACES_EXPORTER=otlp EXPORTER_OTLP_PROTOCOL=udp":                                          `OTEL_EXPORTER_OTLP_PROTOCOL is "udp"; set it to http/protobuf or grpc`,
	} {
		onlyEnv(t, strings.Fields(variables)...)
		got, err := otlpProtocol("TRACES")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", variables, got, want)
		}
	}
}

func TestShutdownSendsWhatIsLeftToACollectorOverGRPC(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var called sync.Map
	collector := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		called.Store(method, true)
		return stream.SendMsg(&emptypb.Empty{})
	}))
	go collector.Serve(l) //nolint:errcheck // it ends with Stop
	defer collector.Stop()

	onlyEnv(t, "EXPORTER_OTLP_PROTOCOL=grpc", "EXPORTER_OTLP_ENDPOINT=http://"+l.Addr().String())
	tel, err := Start(t.Context(), "test", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	tel.Observe(func() []status.Subscription { return []status.Subscription{busySubscription()} })
	_, end := tel.Tracer().StartDiversion("s", &record.Record{}, record.Diversion{Cause: record.Forwarded, Topic: "heavy"})
	end()
	if err := tel.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, service := range []string{"trace.v1.TraceService", "metrics.v1.MetricsService"} {
		if _, ok := called.Load("/opentelemetry.proto.collector." + service + "/Export"); !ok {
			t.Errorf("%s was not called", service)
		}
	}
}

func TestEachRecordOfABatchStaysInItsOwnTrace(t *testing.T) {
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	recorder := tracetest.NewSpanRecorder()
	tr := &tracer{spans: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder), sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.AlwaysSample()))).Tracer("test")}
	req := &dispatcher.Request{}
	for i, parent := range []string{"00-" + traceID + "-00f067aa0ba902b7-01", "00-private\r\n", "00-" + traceID + "-00f067aa0ba902b7-00"} {
		req.Deliveries = append(req.Deliveries, dispatcher.Delivery{ID: uint64(10 + i), Record: &record.Record{
			Topic: "orders", Key: []byte("private"), Value: []byte("private"),
			Headers: []record.Header{{Key: "traceparent", Value: []byte(parent)}, {Key: "tracestate", Value: []byte("a=b")}},
		}})
	}
	end := tr.StartCall("s", req)
	continued, fresh, unsampled := *req.Deliveries[0].Trace, *req.Deliveries[1].Trace, *req.Deliveries[2].Trace
	clear(req.Deliveries) // as a stream does
	end(dispatcher.Reply{Acked: []uint64{9, 10, 11, 99}, Failed: []dispatcher.Failure{{ID: 11, Kind: dispatcher.Retry, Reason: "private"}}})

	spans := recorder.Ended()
	if len(spans) != 2 {
		t.Fatalf("%d spans were recorded, want the two that are sampled", len(spans))
	}
	if want := fmt.Sprintf("00-%s-%s-01", traceID, spans[0].SpanContext().SpanID()); continued.Parent != want || continued.State != "a=b" || spans[0].Status().Code == codes.Error {
		t.Errorf("the acked record has %+v and %v, want %s", continued, spans[0].Status(), want)
	}
	if spans[1].Parent().IsValid() || !strings.Contains(fresh.Parent, spans[1].SpanContext().TraceID().String()) || spans[1].Status().Description != "retry" {
		t.Errorf("the failed record with a damaged header has %+v and %v", fresh, spans[1].Status())
	}
	if !strings.Contains(unsampled.Parent, traceID) || !strings.HasSuffix(unsampled.Parent, "-00") {
		t.Errorf("the unsampled record has %+v", unsampled)
	}
	for _, span := range spans {
		for _, attr := range span.Attributes() {
			if strings.Contains(attr.Value.String(), "private") {
				t.Errorf("%s holds record data", attr.Key)
			}
		}
	}
}

// BenchmarkScrape is all that metrics cost, set-up included: nothing is done per record.
func BenchmarkScrape(b *testing.B) {
	s := busySubscription()
	for p := range int32(100) {
		s.Partitions = append(s.Partitions, status.Partition{Topic: "wide", Partition: p})
	}
	for b.Loop() {
		scrape(b, s)
	}
}
