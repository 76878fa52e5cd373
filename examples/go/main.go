// Orders is an example app. It handles orders over HTTP in single mode, with the standard library alone.
package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	if err := serve("127.0.0.1:" + cmp.Or(os.Getenv("PORT"), "8080")); err != nil {
		log.Fatal(err)
	}
}

func serve(address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	mux := http.NewServeMux()
	mux.Handle("POST /orders", handler(newLedger()))
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	log.Printf("listening on %q", address)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.Background())
	}
}

func handler(l *ledger) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch err := process(l, r); {
		case err == nil: // Ack.
			w.WriteHeader(http.StatusNoContent)
		case errors.Is(err, errInvalidOrder): // Reject: a dead letter now.
			w.Header().Set("Pushka-Permanent", "true")
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		case errors.Is(err, errUnavailable): // Busy: counts no attempt, so an outage makes no dead letters.
			w.Header().Set("Retry-After", "1")
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default: // Retry, and after the last attempt a dead letter.
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func process(l *ledger, r *http.Request) error {
	// A tombstone and an empty value both have no body. Only this header tells them apart.
	if r.Header.Get("Pushka-Tombstone") == "true" {
		customer, err := url.PathUnescape(r.Header.Get("Pushka-Key"))
		if err == nil {
			l.forget(customer)
		}
		return err
	}
	value, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return l.charge(value)
}
