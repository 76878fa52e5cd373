package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"
)

const (
	overGRPC = "grpc"
	overHTTP = "http/protobuf"
	overJSON = "http/json"
)

// otlpProtocol returns the protocol in which the environment asks for a signal (METRICS or TRACES),
// or "" if it does not ask. The exporters read the other OTEL_* variables themselves.
func otlpProtocol(signal string) (string, error) {
	exporters := os.Getenv("OTEL_" + signal + "_EXPORTER")
	named := slices.Contains(strings.Split(strings.ReplaceAll(strings.ToLower(exporters), " ", ""), ","), "otlp")
	_, endpoint := otlpSetting(signal, "ENDPOINT")
	wanted := named || exporters == "" && endpoint != ""
	if !wanted || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return "", nil
	}
	name, given := otlpSetting(signal, "PROTOCOL")
	switch protocol := strings.ToLower(strings.TrimSpace(given)); {
	case protocol == "":
		return overHTTP, nil
	case protocol == overJSON && signal == "METRICS":
		// The exporter would send Protobuf all the same.
		return "", fmt.Errorf("%s is %q, in which only traces can be sent; set OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=%s, or OTEL_METRICS_EXPORTER=none",
			name, given, overHTTP)
	case protocol == overGRPC, protocol == overHTTP, protocol == overJSON:
		return protocol, nil
	default:
		return "", fmt.Errorf("%s is %q; set it to %s or %s", name, given, overHTTP, overGRPC)
	}
}

// otlpProtocols returns what otlpProtocol does, for both signals.
func otlpProtocols() (metrics, traces string, err error) {
	metrics, metricErr := otlpProtocol("METRICS")
	traces, traceErr := otlpProtocol("TRACES")
	return metrics, traces, cmp.Or(metricErr, traceErr)
}

// CheckEnvironment returns the error for which Start would refuse the OTEL_* variables.
func CheckEnvironment() error {
	_, _, err := otlpProtocols()
	return err
}

// otlpSetting returns the signal's own variable if that is set, and otherwise the general one.
func otlpSetting(signal, setting string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_" + signal + "_" + setting; os.Getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + setting
	}
	return name, os.Getenv(name)
}

func newMetricExporter(ctx context.Context, protocol string) (metric.Exporter, error) {
	if protocol == overGRPC {
		return otlpmetricgrpc.New(ctx)
	}
	return otlpmetrichttp.New(ctx)
}

func newSpanExporter(ctx context.Context, protocol string) (trace.SpanExporter, error) {
	switch protocol {
	case overGRPC:
		return otlptracegrpc.New(ctx)
	case overJSON:
		return otlptracehttp.New(ctx, otlptracehttp.WithEncoding(otlptracehttp.EncodingJSON))
	default:
		return otlptracehttp.New(ctx)
	}
}
