package control

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/sleep"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// Sidecar is what the listeners need of a sidecar.Sidecar.
type Sidecar interface {
	Status() []status.Subscription
	Live() error
	Drain()
	Drained() <-chan struct{}
	Skip(ctx context.Context, subscription string, tp record.TopicPartition, offset int64, discard bool) error
	SkipKey(ctx context.Context, subscription string, tp record.TopicPartition, key []byte, discard bool) (record.TopicPartition, int64, error)
}

// Skip asks that one record be dead-lettered now, or given up.
type Skip struct {
	// Subscription may be empty if only one holds the record.
	Subscription string `json:"subscription,omitempty"`
	record.TopicPartition
	Offset  int64 `json:"offset"`
	Discard bool  `json:"discard,omitempty"`
}

const (
	statusPath = "/v1/status"
	skipPath   = "/v1/skip"
	drainPath  = "/v1/drain"
)

//go:embed page/index.html page/*.css page/*.js page/*.svg
var pageFiles embed.FS

// api serves the control address.
type api struct {
	sidecar Sidecar
	version string
	monitor status.Monitor
}

// handler routes to the page, the actions, and the publish service in both its forms.
func (a *api) handler(publishHTTP, publishGRPC http.Handler) http.Handler {
	page, _ := fs.Sub(pageFiles, "page") // fails only for a malformed name
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.FileServerFS(page))
	mux.Handle("GET /{file}", http.FileServerFS(page))
	mux.HandleFunc("GET "+statusPath, a.status)
	mux.HandleFunc("POST "+skipPath, a.skip)
	mux.HandleFunc("POST "+skipKeyPath, a.skipKey)
	mux.HandleFunc("POST "+drainPath, func(w http.ResponseWriter, r *http.Request) {
		a.sidecar.Drain()
		awaitDrained(a.sidecar, w, r)
	})
	mux.Handle("/v1/publish/", publishHTTP)
	// pprof's cmdline is left out, because a flag may hold a secret.
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
			publishGRPC.ServeHTTP(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	}))
}

// watch feeds the monitor until ctx ends.
func (a *api) watch(ctx context.Context) {
	for running := true; running; running = sleep.Beat(ctx, status.SampleEvery) {
		a.monitor.Add(time.Now(), a.sidecar.Status())
	}
}

func (a *api) status(w http.ResponseWriter, r *http.Request) {
	report := status.Report{Version: a.version, Subscriptions: a.monitor.Views(time.Now(), a.sidecar.Status())}
	if !r.URL.Query().Has("history") {
		for i := range report.Subscriptions {
			report.Subscriptions[i].History = nil
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(report) // the caller may have gone
}

func (a *api) skip(w http.ResponseWriter, r *http.Request) {
	// A field that is left out must not stand for partition 0 or offset 0.
	skip := Skip{Partition: -1, Offset: -1}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&skip)
	if err == nil && (skip.Topic == "" || skip.Partition < 0 || skip.Offset < 0) {
		err = errors.New("a field is missing or negative")
	}
	if err != nil {
		say(w, http.StatusBadRequest, `send {"topic", "partition", "offset"} as JSON: `+err.Error())
		return
	}
	if err := a.sidecar.Skip(r.Context(), skip.Subscription, skip.TopicPartition, skip.Offset, skip.Discard); err != nil {
		say(w, http.StatusConflict, err.Error())
		return
	}
	say(w, http.StatusOK, "skipped")
}
