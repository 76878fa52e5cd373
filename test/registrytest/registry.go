// Package registrytest is a schema registry for tests: as much of Confluent's and Apicurio's REST APIs as
// serializers and decoders use, with a switch for outages.
package registrytest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Schema is a schema as Confluent's API carries it. Its subject may begin with a context, as in ":.eu:money".
type Schema struct {
	Type       string          `json:"schemaType,omitempty"`
	Text       string          `json:"schema"`
	References []Reference     `json:"references,omitempty"`
	RuleSet    json.RawMessage `json:"ruleSet,omitempty"`
	Subject    string          `json:"subject,omitempty"`
	Version    int             `json:"version"`
	ID         int             `json:"id"`
}

// Reference names another schema.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// GUID is a hash of the schema's content, so it is the same in every context.
func (s Schema) GUID() []byte {
	hash := sha256.Sum256(fmt.Append(nil, s.Text, s.References))
	return hash[:16]
}

// context returns the ":.eu:" of ":.eu:money", which is empty in the default context.
func (s Schema) context() string { return s.Subject[:strings.LastIndex(s.Subject, ":")+1] }

// Registry is an http.Handler that holds schemas. It serves Confluent's API at its root and under /apis/ccompat/v7.
type Registry struct {
	// URL is set by Start.
	URL      string
	Requests atomic.Int64
	// Before8 makes it like Confluent's before version 8, which has no GUIDs and gives no subject with an id's schema.
	Before8 atomic.Bool

	mu      sync.Mutex
	schemas []Schema
	fault   http.HandlerFunc
	// apicurio is the version of Apicurio's own API that is served, if any.
	apicurio string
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
// Each context counts its ids from 1.
func (r *Registry) Add(s Schema) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.add(s).ID
}

func (r *Registry) add(s Schema) Schema {
	s.ID, s.Version = 1, 1
	for _, old := range r.schemas {
		if old.Subject == s.Subject && old.Text == s.Text {
			return old
		} else if old.Subject == s.Subject {
			s.Version++
		}
		if old.context() == s.context() {
			s.ID++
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

// Frame puts the wire format's prefix before data.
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
	mux.HandleFunc("GET /schemas/ids/{id}", r.serveID)
	mux.HandleFunc("GET /schemas/ids/{id}/versions", func(w http.ResponseWriter, req *http.Request) {
		found := r.byID(req)
		reply(w, found, "40403", func() any { return found })
	})
	if !r.Before8.Load() {
		mux.HandleFunc("GET /schemas/guids/{guid}", r.serveGUID)
		mux.HandleFunc("GET /schemas/guids/{guid}/ids", r.serveGUIDPlaces)
	}
	mux.HandleFunc("GET /subjects/{subject}/versions/{version}", func(w http.ResponseWriter, req *http.Request) {
		found := r.byVersion(req.PathValue("subject"), req.PathValue("version"))
		reply(w, found, "40402", func() any { return found[0] })
	})
	mux.HandleFunc("POST /subjects/{subject}/versions", r.register)
	mux.HandleFunc("POST /subjects/{subject}", r.register)
	mux.Handle("/apis/ccompat/v7/", http.StripPrefix("/apis/ccompat/v7", mux))
	r.routeApicurio(mux)
	mux.HandleFunc("/", Answer(http.StatusNotFound, `{"error_code":404,"message":"HTTP 404 Not Found","name":"NotFoundException"}`))
	mux.ServeHTTP(w, req)
}

func (r *Registry) where(match func(Schema) bool) []Schema {
	return slices.DeleteFunc(slices.Clone(r.schemas), func(s Schema) bool { return !match(s) })
}

func (r *Registry) byVersion(subject, version string) []Schema {
	return r.where(func(s Schema) bool { return s.Subject == subject && strconv.Itoa(s.Version) == version })
}

// byID looks as Confluent's registry does: under the subject, then under that name in any context, then in the default context.
func (r *Registry) byID(req *http.Request) []Schema {
	subject := req.URL.Query().Get("subject")
	for _, match := range []func(Schema) bool{
		func(s Schema) bool { return s.Subject == subject },
		func(s Schema) bool { return s.Subject == s.context()+subject },
		func(s Schema) bool { return s.context() == "" },
	} {
		if found := r.where(func(s Schema) bool { return strconv.Itoa(s.ID) == req.PathValue("id") && match(s) }); len(found) > 0 {
			return found
		}
	}
	return nil
}

func (r *Registry) byGUID(req *http.Request) []Schema {
	return r.where(func(s Schema) bool {
		return fmt.Sprintf("%x", s.GUID()) == strings.ReplaceAll(req.PathValue("guid"), "-", "")
	})
}

func (r *Registry) serveID(w http.ResponseWriter, req *http.Request) {
	found := r.byID(req)
	reply(w, found, "40403", func() any {
		if r.Before8.Load() {
			found[0].Subject = ""
		}
		return found[0]
	})
}

func (r *Registry) serveGUID(w http.ResponseWriter, req *http.Request) {
	found := r.byGUID(req)
	reply(w, found, "40403", func() any {
		found[0].Subject = ""
		return found[0]
	})
}

func (r *Registry) serveGUIDPlaces(w http.ResponseWriter, req *http.Request) {
	found := r.byGUID(req)
	reply(w, found, "40403", func() any {
		var places []map[string]any
		for _, s := range found {
			places = append(places, map[string]any{"context": "." + strings.Trim(s.context(), ":."), "id": s.ID})
		}
		return places
	})
}

// reply writes a body as JSON if something was found, and otherwise an error with the code.
func reply(w http.ResponseWriter, found []Schema, code string, body func() any) {
	if len(found) == 0 {
		Answer(http.StatusNotFound, `{"error_code":`+code+`,"message":"not found"}`)(w, nil)
		return
	}
	_ = json.NewEncoder(w).Encode(body())
}

func (r *Registry) register(w http.ResponseWriter, req *http.Request) {
	var s Schema
	if err := json.NewDecoder(req.Body).Decode(&s); err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	s.Subject = req.PathValue("subject")
	s = r.add(s)
	guid := s.GUID()
	_ = json.NewEncoder(w).Encode(struct {
		Schema
		GUID string `json:"guid"`
	}{s, fmt.Sprintf("%x-%x-%x-%x-%x", guid[:4], guid[4:6], guid[6:8], guid[8:10], guid[10:])})
}
