package control

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// fake is a sidecar whose drain takes until the test ends it.
type fake struct {
	Sidecar
	draining, drained chan struct{}

	mu    sync.Mutex
	sub   status.Subscription
	skips []Skip
}

func newFake() *fake {
	return &fake{draining: make(chan struct{}, 1), drained: make(chan struct{}), sub: status.Subscription{Name: "orders", Phase: status.Running}}
}

func (f *fake) change(change func(*status.Subscription)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.sub)
}

func (f *fake) Status() (subs []status.Subscription) {
	f.change(func(s *status.Subscription) { subs = append(subs, *s) })
	return subs
}

func (*fake) Live() error                { return nil }
func (f *fake) Drain()                   { f.draining <- struct{}{} }
func (f *fake) Drained() <-chan struct{} { return f.drained }

func (f *fake) Skip(_ context.Context, subscription string, tp record.TopicPartition, offset int64, discard bool) error {
	if tp.Topic != "orders" {
		return errors.New("no such record")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.skips = append(f.skips, Skip{subscription, tp, offset, discard})
	return nil
}

// serve puts a control address before a sidecar, with gRPC's health service standing in for publishing.
func serve(t *testing.T, s Sidecar, address string) (actual string, stop func()) {
	t.Helper()
	l, err := listenControl(address)
	if err != nil {
		t.Fatal(err)
	}
	rpc := grpc.NewServer()
	healthpb.RegisterHealthServer(rpc, health.NewServer())
	a := &api{sidecar: s, version: "test"}
	publisher := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { say(w, http.StatusOK, "published") })
	stop = start(a, slog.New(slog.DiscardHandler), map[net.Listener]http.Handler{l: a.handler(publisher, rpc)})
	t.Cleanup(stop)
	actual, _ = addressOf(l)
	return actual, stop
}

// socketPath is short enough for a socket, which t.TempDir's may not be.
func socketPath(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "control")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func TestCommandsAndGRPCShareOneAddress(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", unixScheme + socketPath(t)} {
		s := newFake()
		address, _ := serve(t, s, address)
		client, err := NewClient(address)
		if err != nil {
			t.Fatal(err)
		}
		if report, err := client.Status(t.Context()); err != nil || report.Subscriptions[0].Name != "orders" {
			t.Errorf("status: %+v, %v", report, err)
		}
		skip := Skip{"s", record.TopicPartition{Topic: "orders", Partition: 3}, 1 << 60, true}
		if err := client.Skip(t.Context(), skip); err != nil || len(s.skips) != 1 || s.skips[0] != skip {
			t.Errorf("skip: %+v, %v", s.skips, err)
		}
		skip.Topic = "other"
		if err := client.Skip(t.Context(), skip); err == nil || err.Error() != "no such record" {
			t.Errorf("a refused skip: %v", err)
		}
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{}); err != nil {
			t.Errorf("gRPC at %s: %v", address, err)
		}
		_ = conn.Close()
	}
}

func TestOtherSitesAreRefusedAndChangeNothing(t *testing.T) {
	s := newFake()
	address, _ := serve(t, s, "127.0.0.1:0")
	for _, c := range []struct {
		request, host, headers string
		want                   int
	}{
		{"GET /", "", "", 200},
		{"GET /main.js", "localhost:1234", "Sec-Fetch-Site=same-origin", 200},
		{"GET /debug/pprof/goroutine", "[::1]:9465", "Sec-Fetch-Site=none", 200},
		{"GET /", "", "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=document", 200},
		{"POST /v1/publish/orders", "", "Origin=http://" + address, 200},
		{"GET /", "", "Sec-Fetch-Site=cross-site Sec-Fetch-Dest=iframe", 403},
		{"GET /v1/status", "site.example:9465", "Sec-Fetch-Site=same-origin", 403},
		{"GET /v1/status", "127.0.0.1.site.example", "", 403},
		{"GET /debug/pprof/profile", "", "Sec-Fetch-Site=cross-site", 403},
		{"POST /v1/drain", "", "Origin=http://site.example", 403},
		{"POST /v1/drain", "", "Origin=null", 403},
		{"POST /v1/drain", "", "Origin=http://127.0.0.1:3000 Sec-Fetch-Site=same-site", 403},
		{"POST /v1/publish/orders", "site.example", "Origin=http://site.example", 403},
		{"GET /v1/drain", "", "", 405},
		{"GET /debug/pprof/cmdline", "", "", 404},
		{"POST /v1/skip", "", "", 400},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		req, _ := http.NewRequestWithContext(t.Context(), method, "http://"+address+path, strings.NewReader(`{"topic":"orders","partition":0}`))
		req.Host = cmp.Or(c.host, address)
		for header := range strings.FieldsSeq(c.headers) {
			name, value, _ := strings.Cut(header, "=")
			req.Header.Set(name, value)
		}
		resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if resp.StatusCode != c.want {
			t.Errorf("%+v: got %s", c, resp.Status)
		}
	}
	if len(s.draining) > 0 || len(s.skips) > 0 {
		t.Error("a refused request reached the sidecar")
	}
}

func TestDrainSucceedsOnlyIfTheDrainEnded(t *testing.T) {
	for _, ends := range []bool{true, false} {
		s := newFake()
		address, stop := serve(t, s, "127.0.0.1:0")
		client, _ := NewClient(address)
		result := make(chan error)
		go func() { result <- client.Drain(t.Context()) }()
		<-s.draining
		if ends {
			close(s.drained)
		}
		stop()
		if err := <-result; (err == nil) != ends {
			t.Errorf("the drain ended: %v, and the command got %v", ends, err)
		}
	}
}

func TestTheMetricsAddressNeitherActsNorShowsRecordData(t *testing.T) {
	s := newFake()
	get := func(request string) (int, string) {
		method, path, _ := strings.Cut(request, " ")
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		w := httptest.NewRecorder()
		probeHandler(s, http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, path, nil))
		return w.Code, w.Body.String()
	}
	expect := func(wants map[string]int) {
		t.Helper()
		for request, want := range wants {
			if code, body := get(request); code != want || strings.Contains(body, "private") {
				t.Errorf("%s: got %d %q, want %d", request, code, body, want)
			}
		}
	}
	expect(map[string]int{"GET /readyz": 200, "GET /drained": 503, "POST /drained": 405, "POST /v1/drain": 404, "GET /v1/status": 404, "GET /debug/pprof/": 404})
	s.sub.Health, s.sub.HealthReason = dispatcher.Failing, "private"
	close(s.drained)
	expect(map[string]int{"GET /readyz": 503, "GET /livez": 200, "GET /drained": 200})
	if len(s.draining) > 0 {
		t.Error("a probe started a drain")
	}
}

func TestOnlyLoopbackOrASocketIsAControlAddress(t *testing.T) {
	for _, address := range []string{":9465", "0.0.0.0:9465", "[::]:9465", "192.0.2.1:9465", "site.example:9465", "127.0.0.1", "unix://"} {
		if _, _, err := splitAddress(address); err == nil || !strings.Contains(err.Error(), address) {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestOnlyADeadSocketIsReplaced(t *testing.T) {
	path := socketPath(t)
	first, err := listenControl(unixScheme + path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := listenControl(unixScheme + path); err == nil {
		t.Error("a live socket was taken over")
	}
	first.(*net.UnixListener).SetUnlinkOnClose(false) // as after SIGKILL
	_ = first.Close()
	second, err := listenControl(unixScheme + path)
	if err != nil {
		t.Fatal(err)
	}
	_ = second.Close()
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := listenControl(unixScheme + path); err == nil {
		t.Error("a file was replaced")
	}
}

func TestAnotherServersOKIsNoDrain(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	defer other.Close()
	client, _ := NewClient(other.URL)
	_, statusErr := client.Status(t.Context())
	for _, err := range []error{statusErr, client.Drain(t.Context())} {
		if err == nil || !strings.Contains(err.Error(), "listen.control") {
			t.Errorf("got %v", err)
		}
	}
}
