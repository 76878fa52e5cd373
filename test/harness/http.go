package harness

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// The HTTP app's paths. Any other gets 404.
const (
	recordsPath   = "/records"
	healthPath    = "/health"
	rebalancePath = "/rebalance"
	loginPath     = "/login"
)

func (s *server) listenHTTP() (serve func(net.Listener) error, stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc(loginPath, func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET "+healthPath, func(w http.ResponseWriter, _ *http.Request) {
		if !s.app.healthy() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.Handle("POST "+rebalancePath, s.withBody(s.handleRebalance))
	if s.app.options.Mode == HTTPBatch {
		mux.Handle("POST "+recordsPath, s.withBody(s.handleBatch))
	} else {
		mux.Handle("POST "+recordsPath, s.withBody(s.handleSingle))
	}
	h := &http.Server{Handler: mux, ReadHeaderTimeout: testkafka.Patience}
	return h.Serve, func() { _ = h.Close() }
}

// withBody fails the test if handle cannot understand a request that arrived whole.
func (s *server) withBody(handle func(http.ResponseWriter, *http.Request, []byte) error) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		if limit := s.app.options.MaxBody; limit > 0 && len(body) > limit {
			s.app.mu.Lock()
			s.app.counts.Oversize++
			s.app.mu.Unlock()
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else if err := handle(w, req, body); err != nil {
			s.app.t.Errorf("the app cannot understand a request to %s: %v", req.URL, err)
			w.WriteHeader(http.StatusTeapot)
		}
	}
}

func (s *server) handleRebalance(_ http.ResponseWriter, req *http.Request, body []byte) error {
	var event Rebalance
	err := json.Unmarshal(body, &event)
	s.app.noteRebalance(event, req.Header)
	return err
}

func (s *server) handleSingle(w http.ResponseWriter, req *http.Request, body []byte) error {
	r, err := fromHeaders(req.Header)
	if err != nil {
		return err
	}
	if req.Header.Get("Pushka-Tombstone") != "true" {
		r.Value = body
	}
	answers, whole := s.serve(call{req.Context(), req.Header.Get("Pushka-Subscription"), req.Header, []*Record{r}})
	if !whole.endsCall() {
		whole = answers[0]
	}
	whole.write(w)
	return nil
}

func (a Answer) write(w http.ResponseWriter) {
	switch a.kind {
	case ack:
	case retry:
		http.Error(w, a.reason, http.StatusInternalServerError)
	case reject:
		w.Header().Set("Pushka-Permanent", "true")
		http.Error(w, a.reason, http.StatusUnprocessableEntity)
	case busy:
		if seconds := int(a.retryAfter.Seconds()); seconds > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(seconds))
		}
		http.Error(w, a.reason, http.StatusServiceUnavailable)
	case failCall:
		w.Header().Set("Location", loginPath)
		http.Error(w, a.reason, a.status)
	case hang, crash, disconnect:
		panic(http.ErrAbortHandler)
	}
}

func fromHeaders(h http.Header) (*Record, error) {
	var problems error
	note := func(name string, err error) {
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", name, err))
		}
	}
	number := func(name string) int64 {
		n, err := strconv.ParseInt(h.Get(name), 10, 64)
		note(name, err)
		return n
	}
	unescape := func(text string) string {
		plain, err := url.QueryUnescape(text)
		note(text, err)
		return plain
	}
	r := &Record{
		Topic: h.Get("Pushka-Topic"), Partition: int32(number("Pushka-Partition")), Offset: number("Pushka-Offset"),
		TimestampMs: number("Pushka-Timestamp"), Attempt: int(number("Pushka-Attempt")), Redriven: h.Get("Pushka-Redriven") == "true",
	}
	if key, ok := h["Pushka-Key"]; ok {
		r.Key = []byte(unescape(key[0]))
	} else if key, ok := h["Pushka-Key-Base64"]; ok {
		var err error
		r.Key, err = base64.StdEncoding.DecodeString(key[0])
		note(key[0], err)
	}
	for pair := range strings.FieldsFuncSeq(h.Get("Pushka-Headers"), func(c rune) bool { return c == '&' }) {
		name, value, notNull := strings.Cut(pair, "=")
		header := kgo.RecordHeader{Key: unescape(name)}
		if notNull {
			header.Value = []byte(unescape(value))
		}
		r.Headers = append(r.Headers, header)
	}
	return r, problems
}

type batchRequest struct {
	Subscription string
	Records      []struct {
		promise.ID
		DeliveryID  uint64 `json:"delivery_id"`
		TimestampMs int64  `json:"timestamp_ms"`
		Attempt     int
		Redriven    bool
		Key, Value  batchBytes
		Headers     []kgo.RecordHeader
	}
}

// batchBytes is base64 or null, or else decoded JSON, which is kept as it is.
type batchBytes []byte

func (b *batchBytes) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*[]byte)(b)) != nil {
		*b = append(batchBytes{}, text...)
	}
	return nil
}

func (s *server) handleBatch(w http.ResponseWriter, req *http.Request, body []byte) error {
	var batch batchRequest
	if err := json.Unmarshal(body, &batch); err != nil {
		return err
	}
	records := make([]*Record, len(batch.Records))
	for i, r := range batch.Records {
		records[i] = &Record{
			ID: r.ID, Key: r.Key, Value: r.Value, Headers: r.Headers, TimestampMs: r.TimestampMs, Attempt: r.Attempt,
			Redriven: r.Redriven, deliveryID: r.DeliveryID,
		}
	}
	answers, whole := s.serve(call{req.Context(), batch.Subscription, req.Header, records})
	if whole.endsCall() {
		whole.write(w)
		return nil
	}
	acked, failed := []uint64{}, []map[string]any{}
	for i, answer := range answers {
		if answer.kind == ack {
			acked = append(acked, records[i].deliveryID)
			continue
		}
		failure := map[string]any{"delivery_id": records[i].deliveryID, "reason": answer.reason, "permanent": answer.kind == reject}
		if answer.kind == busy {
			failure["retry_after_ms"] = answer.retryAfter.Milliseconds()
		}
		failed = append(failed, failure)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]any{"acked": acked, "failed": failed}) // the sidecar may be gone
	return nil
}
