// Package registrytest is a schema registry for tests: as much of Confluent's REST API as serializers
// and decoders use, with a switch for outages.
package registrytest

import (
	"encoding/binary"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

// Schema is a schema as the API carries it.
type Schema struct {
	Type       string      `json:"schemaType,omitempty"`
	Text       string      `json:"schema"`
	References []Reference `json:"references,omitempty"`
	Subject    string      `json:"subject"`
	Version    int         `json:"version"`
	ID         int         `json:"id"`
}

// Reference names another schema.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Registry is an http.Handler that holds schemas.
type Registry struct {
	// URL is set by Start.
	URL      string
	Requests atomic.Int64

	mu      sync.Mutex
	schemas []Schema
	fault   http.HandlerFunc
}

// Start serves an empty registry until the test ends.
func Start(t testing.TB) *Registry {
	r := new(Registry)
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Add registers a schema as its subject's next version, unless it is there already, and returns its id.
func (r *Registry) Add(s Schema) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.add(s).ID
}

func (r *Registry) add(s Schema) Schema {
	s.ID, s.Version = len(r.schemas)+1, 1
	for _, old := range r.schemas {
		if old.Subject == s.Subject && old.Text == s.Text {
			return old
		} else if old.Subject == s.Subject {
			s.Version++
		}
	}
	r.schemas = append(r.schemas, s)
	return s
}

// Fail has another handler answer every request, until it is called with nil.
func (r *Registry) Fail(fault http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
}

// Answer is a fault that always answers the same.
func Answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

// Frame puts the wire format's header before data.
func Frame(id int, data ...byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), data...)
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.Requests.Add(1)
	if r.fault != nil {
		r.fault(w, req)
		return
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /schemas/ids/{id}", r.find("40403", func(s Schema) bool { return strconv.Itoa(s.ID) == req.PathValue("id") }))
	mux.HandleFunc("GET /subjects/{subject}/versions/{version}", r.find("40402", func(s Schema) bool {
		return s.Subject == req.PathValue("subject") && strconv.Itoa(s.Version) == req.PathValue("version")
	}))
	mux.HandleFunc("POST /subjects/{subject}/versions", r.register)
	mux.HandleFunc("POST /subjects/{subject}", r.register)
	mux.HandleFunc("/", Answer(http.StatusNotFound, `{"error_code":404,"message":"HTTP 404 Not Found"}`))
	mux.ServeHTTP(w, req)
}

func (r *Registry) find(code string, match func(Schema) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		i := slices.IndexFunc(r.schemas, match)
		if i < 0 {
			Answer(http.StatusNotFound, `{"error_code":`+code+`,"message":"not found"}`)(w, req)
			return
		}
		_ = json.NewEncoder(w).Encode(r.schemas[i])
	}
}

func (r *Registry) register(w http.ResponseWriter, req *http.Request) {
	var s Schema
	if err := json.NewDecoder(req.Body).Decode(&s); err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	s.Subject = req.PathValue("subject")
	_ = json.NewEncoder(w).Encode(r.add(s))
}
