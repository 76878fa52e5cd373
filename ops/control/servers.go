// Package control wires one process together, and owns its two listeners: the metrics address, which
// is read-only and shows no record data, and the control address, which has the status page and
// every action. It also has the client for the latter.
package control

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// lastWords is how long the listeners, and then the exporters, get to finish once the sidecar has.
const lastWords = 2 * time.Second

// start serves each listener and watches the sidecar, until stop.
func start(a *api, log *slog.Logger, handlers map[net.Listener]http.Handler) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true) // for gRPC
	var wg sync.WaitGroup
	wg.Go(func() { a.watch(ctx) })
	for l, handler := range handlers {
		// There is no write timeout: /drained and profiles take as long as they take.
		server := &http.Server{
			Handler: handler, Protocols: &protocols, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10,
			// The default window of 1 MiB for a connection would make its publishers take turns. A stream's window is what
			// each of them can make us hold before the budget has a say.
			HTTP2:       &http.HTTP2Config{MaxReceiveBufferPerConnection: 4<<20 - 1, MaxReceiveBufferPerStream: 512 << 10},
			BaseContext: func(net.Listener) context.Context { return ctx },
			ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		}
		wg.Go(func() {
			if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
				log.Error("a listener failed; delivery goes on without it", "address", l.Addr().String(), "error", err)
			}
		})
		wg.Go(func() {
			<-ctx.Done()
			grace, cancel := context.WithTimeout(context.Background(), lastWords)
			defer cancel()
			if server.Shutdown(grace) != nil {
				_ = server.Close()
			}
		})
	}
	return func() {
		cancel()
		wg.Wait()
	}
}
