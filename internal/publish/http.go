package publish

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record/httpwire"
)

// ServeHTTP serves POST /v1/publish/TOPIC and POST /v1/publish/TOPIC/batch.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

func (s *Service) newRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.Handle("POST /v1/publish/{topic}", s.endpoint(readSingle, func(results []producer.Result) []byte {
		return appendPosition(nil, results[0])
	}))
	routes.Handle("POST /v1/publish/{topic}/batch", s.endpoint(readBatch, encodePositions))
	return routes
}

// request holds one request's bytes. It can be used again, since the producer keeps none of them.
type request struct {
	header http.Header
	body   bytes.Buffer
	parser parser
}

// pools keeps requests by size, so that one never holds buffers far larger than the budget has counted for it.
var pools [bits.UintSize + 1]sync.Pool

// poolFor returns the pool for bodies of about this size.
func poolFor(size int64) *sync.Pool { return &pools[bits.Len(uint(size/smallBody))] } //nolint:gosec // No size is below -1.

// A reader makes records of a request.
type reader func(*request) ([]producer.Record, error)

func (s *Service) endpoint(read reader, answer func([]producer.Result) []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		results, err := s.publishRequest(w, r, read)
		if err == nil {
			_, _ = w.Write(append(answer(results), '\n')) // the caller may have gone
			return
		}
		kind := classify(err)
		if kind == full || kind == unconfirmed {
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader(kind.http)
		_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()})
	}
}

func (s *Service) publishRequest(w http.ResponseWriter, r *http.Request, read reader) ([]producer.Result, error) {
	topic := r.PathValue("topic")
	if err := s.admit(topic); err != nil {
		return nil, err
	}
	if err := s.checkHead(r); err != nil {
		return nil, err
	}
	body, err := s.budget.admit(w, r, func([]byte) int64 { return r.ContentLength })
	defer body.release()
	if err != nil {
		// Most clients send all of a request before they look for an answer, and would see only a broken connection.
		_, _ = io.CopyN(io.Discard, body, int64(s.cfg.MaxRequest))
		return nil, err
	}
	in, ok := poolFor(max(r.ContentLength, body.reserved)).Get().(*request)
	if !ok {
		in = new(request)
	}
	defer func() { poolFor(int64(in.body.Len())).Put(in) }()
	in.header = r.Header
	if err := s.readBody(&in.body, http.MaxBytesReader(w, body, int64(s.cfg.MaxRequest)), r.ContentLength); err != nil {
		return nil, err
	}
	body.keep(int64(in.body.Len()))
	records, err := read(in)
	if err != nil {
		if !errors.Is(err, errTooMany) {
			err = refusal{invalid, err}
		}
		return nil, err
	}
	return s.publish(r.Context(), topic, records)
}

func (s *Service) checkHead(r *http.Request) error {
	if r.ContentLength > int64(s.cfg.MaxRequest) {
		return s.tooLarge()
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return invalid.errorf("the body has Content-Encoding %.50q; send it uncompressed", encoding)
	}
	return nil
}

func (s *Service) readBody(into *bytes.Buffer, body io.Reader, size int64) error {
	into.Reset()
	// This also keeps an empty body from being nil, which would make it a tombstone.
	into.Grow(int(max(size, 0)) + bytes.MinRead)
	switch _, err := into.ReadFrom(body); {
	case err == nil, errors.Is(err, errStalled):
		return err
	case errors.As(err, new(*http.MaxBytesError)):
		return s.tooLarge()
	default:
		return invalid.errorf("reading the body: %w", err)
	}
}

// readSingle reads a record in the form in which HTTP delivers a single one.
func readSingle(in *request) ([]producer.Record, error) {
	header, body := in.header, in.body.Bytes()
	r := producer.Record{Value: body}
	var err error
	if r.Key, err = httpwire.ParseKey(header); err != nil {
		return nil, err
	}
	if r.Headers, err = httpwire.ParseHeaders(strings.Join(header.Values(httpwire.Headers), "&")); err != nil {
		return nil, err
	}
	if text := header.Get(httpwire.Timestamp); text != "" {
		if r.TimestampMs, err = strconv.ParseInt(text, 10, 64); err != nil {
			return nil, fmt.Errorf("%s is %.50q; give milliseconds since 1970", httpwire.Timestamp, text)
		}
	}
	switch tombstone := strings.ToLower(header.Get(httpwire.Tombstone)); {
	case tombstone == "true" && len(body) == 0:
		r.Value = nil
	case tombstone != "" && tombstone != "false":
		return nil, fmt.Errorf(`%s must be "true", and the body empty`, httpwire.Tombstone)
	}
	return []producer.Record{r}, nil
}

func readBatch(in *request) ([]producer.Record, error) { return in.parser.batch(in.body.Bytes()) }

func appendPosition(b []byte, r producer.Result) []byte {
	b = strconv.AppendInt(append(b, `{"partition":`...), int64(r.Partition), 10)
	b = strconv.AppendInt(append(b, `,"offset":`...), r.Offset, 10)
	return append(b, '}')
}

func encodePositions(results []producer.Result) []byte {
	b := append(make([]byte, 0, 40*len(results)+20), `{"positions":[`...)
	for i, r := range results {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendPosition(b, r)
	}
	return append(b, "]}"...)
}
