// Package telemetry owns the process's OpenTelemetry metrics and traces. Metrics are read from status
// snapshots when they are collected, so they cost nothing per record. No key, value or reason from the
// app ever becomes a label or an attribute.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

const scopeName = "github.com/pushka-sidecar/pushka"

// Telemetry is the metrics and traces of one process.
type Telemetry struct {
	producer *producer
	handler  http.Handler
	meters   *metric.MeterProvider
	// traces and tracer are nil while tracing is off.
	traces *sdktrace.TracerProvider
	tracer *tracer
}

// Start sets up Prometheus metrics, and OTLP export where the standard OTEL_* variables ask for it.
func Start(ctx context.Context, version string, log *slog.Logger) (*Telemetry, error) {
	metricProtocol, traceProtocol, err := otlpProtocols()
	if err != nil {
		return nil, err
	}
	otel.SetErrorHandler(&errorLog{log: log})
	res, err := resource.New(ctx,
		// For a random service.instance.id, without which a collector takes the replicas' counters for one.
		resource.WithService(),
		resource.WithAttributes(semconv.ServiceName("pushka"), semconv.ServiceVersion(version)),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		log.Warn("some telemetry resource attributes are left out; check OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}

	scope := instrumentation.Scope{Name: scopeName, Version: version, SchemaURL: semconv.SchemaURL}
	t := &Telemetry{producer: &producer{scope: scope, start: time.Now()}}
	if err := t.startMetrics(ctx, res, metricProtocol); err != nil {
		return nil, fmt.Errorf("setting up metrics: %w", err)
	}
	if traceProtocol != "" {
		exporter, err := newSpanExporter(ctx, traceProtocol)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("setting up traces: %w", err), t.Shutdown(ctx))
		}
		t.traces = sdktrace.NewTracerProvider(sdktrace.WithResource(res), sdktrace.WithBatcher(exporter))
		t.tracer = &tracer{spans: t.traces.Tracer(scopeName, trace.WithInstrumentationVersion(version), trace.WithSchemaURL(semconv.SchemaURL))}
	}
	return t, nil
}

func (t *Telemetry) startMetrics(ctx context.Context, res *resource.Resource, protocol string) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// Compression would cost more memory than a small page is worth.
	t.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true})
	scraped, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithProducer(t.producer), otelprom.WithoutScopeInfo(),
		otelprom.WithTranslationStrategy(otlptranslator.UnderscoreEscapingWithSuffixes))
	if err != nil {
		return err
	}
	options := []metric.Option{metric.WithResource(res), metric.WithReader(scraped)}
	if protocol != "" {
		exporter, err := newMetricExporter(ctx, protocol)
		if err != nil {
			return err
		}
		options = append(options, metric.WithReader(metric.NewPeriodicReader(exporter, metric.WithProducer(t.producer))))
	}
	t.meters = metric.NewMeterProvider(options...)
	return nil
}

// Tracer returns nil while tracing is off, so that the dispatcher skips it altogether.
func (t *Telemetry) Tracer() dispatcher.Tracer {
	if t.tracer == nil {
		return nil
	}
	return t.tracer
}

// Observe names the source of the metrics, and of the groups that spans name. Call it before the
// first record is delivered.
func (t *Telemetry) Observe(snapshot func() []status.Subscription) {
	t.producer.snapshot.Store(&snapshot)
	if t.tracer != nil {
		t.tracer.groups = map[string]string{}
		for _, s := range snapshot() {
			t.tracer.groups[s.Name] = s.Group
		}
	}
}

// Handler serves the metrics to Prometheus.
func (t *Telemetry) Handler() http.Handler { return t.handler }

// Shutdown exports what is left, until ctx ends.
func (t *Telemetry) Shutdown(ctx context.Context) error {
	var err error
	if t.traces != nil {
		err = t.traces.Shutdown(ctx)
	}
	return errors.Join(err, t.meters.Shutdown(ctx))
}

// errorLog keeps an absent collector from flooding the log.
type errorLog struct {
	log        *slog.Logger
	lastMinute atomic.Int64
}

func (e *errorLog) Handle(err error) {
	if minute := time.Now().Unix() / 60; e.lastMinute.Swap(minute) != minute {
		e.log.Warn("telemetry could not be exported; records are not affected", "error", err)
	}
}
