package telemetry

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// export runs one process's telemetry against a collector, and returns the bodies that it posted.
func export(t *testing.T, variables ...string) (metrics, traces string) {
	t.Helper()
	var mu sync.Mutex
	bodies := map[string]string{}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		bodies[r.URL.Path] = string(body)
	}))
	defer collector.Close()
	onlyEnv(t, append(variables, "EXPORTER_OTLP_ENDPOINT="+collector.URL)...)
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
	mu.Lock()
	defer mu.Unlock()
	return bodies["/v1/metrics"], bodies["/v1/traces"]
}

func TestEachReplicaHasAnInstanceIDOfItsOwnUnlessOneIsGiven(t *testing.T) {
	// In Protobuf, four bytes of tags and lengths stand between an attribute's name and its text.
	attribute := func(body, name string) string {
		if m := regexp.MustCompile(`(?s)` + name + `.{4}([\w-]+)`).FindStringSubmatch(body); m != nil {
			return m[1]
		}
		return ""
	}
	const id = "service.instance.id"
	metrics, traces := export(t)
	other, _ := export(t)
	if own := attribute(metrics, id); own == "" || own != attribute(traces, id) || own == attribute(other, id) {
		t.Errorf("metrics have %q, traces %q, and another replica's metrics %q", own, attribute(traces, id), attribute(other, id))
	}
	named, _ := export(t, "RESOURCE_ATTRIBUTES="+id+"=pod-1")
	if attribute(named, id) != "pod-1" || attribute(named, "service.name") != "pushka" {
		t.Errorf("got the instance %q of the service %q", attribute(named, id), attribute(named, "service.name"))
	}
}

func TestJSONIsSentForTracesAndRefusedForMetrics(t *testing.T) {
	const fix = "EXPORTER_OTLP_METRICS_PROTOCOL=http/protobuf"
	onlyEnv(t, "METRICS_EXPORTER=otlp", "EXPORTER_OTLP_PROTOCOL=http/json")
	if err := CheckEnvironment(); err == nil || !strings.Contains(err.Error(), fix) {
		t.Errorf("got %v", err)
	}
	if metrics, traces := export(t, "EXPORTER_OTLP_PROTOCOL=HTTP/JSON", fix); metrics == "" || !json.Valid([]byte(traces)) {
		t.Errorf("got %d bytes of metrics, and the traces %q", len(metrics), traces)
	}
}
