package publish

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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

var requests = sync.Pool{New: func() any { return new(request) }}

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
	in := requests.Get().(*request)
	defer requests.Put(in)
	in.header = r.Header
	if err := s.readBody(&in.body, w, r); err != nil {
		return nil, err
	}
	records, err := read(in)
	if err != nil {
		if !errors.Is(err, errTooMany) {
			err = refusal{invalid, err}
		}
		return nil, err
	}
	return s.publish(r.Context(), topic, records)
}

func (s *Service) readBody(body *bytes.Buffer, w http.ResponseWriter, r *http.Request) error {
	limit := int64(s.cfg.MaxRequest)
	if r.ContentLength > limit {
		return s.tooLarge()
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return invalid.errorf("the body has Content-Encoding %.50q; send it uncompressed", encoding)
	}
	body.Reset()
	// This also keeps an empty body from being nil, which would make it a tombstone.
	body.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead)
	_, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, limit))
	if _, past := errors.AsType[*http.MaxBytesError](err); past {
		return s.tooLarge()
	}
	if err != nil {
		return invalid.errorf("reading the body: %w", err)
	}
	return nil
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
