package telemetry

import (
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
	switch name, protocol := otlpSetting(signal, "PROTOCOL"); strings.ToLower(protocol) {
	case overGRPC:
		return overGRPC, nil
	case "", overHTTP, "http/json": // the HTTP exporters choose the encoding
		return overHTTP, nil
	default:
		return "", fmt.Errorf("%s is %q; set it to %s or %s", name, protocol, overHTTP, overGRPC)
	}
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
	if protocol == overGRPC {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}
