package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/pushka-sidecar/pushka/test/bench/workload"
)

// mocks is a schema registry with one schema, and a collector that discards traces, at one address.
type mocks struct {
	*httptest.Server
	exports atomic.Int64
}

const tracesPath = "/v1/traces"

func startMocks() *mocks {
	m, mux := new(mocks), http.NewServeMux()
	mux.HandleFunc("GET /schemas/ids/1", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": workload.AvroSchema})
	})
	mux.HandleFunc("POST "+tracesPath, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		m.exports.Add(1)
	})
	m.Server = httptest.NewServer(mux)
	return m
}
