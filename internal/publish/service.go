// Package publish owns the ways in which records come to be published: from the app, over HTTP and gRPC,
// and from a stream of text.
package publish

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"google.golang.org/grpc/codes"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
)

const (
	// maxRecords bounds a request, because tiny records cost far more to hold than to send.
	maxRecords = 10_000
	// maxTimestampMs is in the year 2200. The client counts in nanoseconds, which overflow soon after.
	maxTimestampMs = 7_258_118_400_000
)

// Service publishes records for the app. It is an http.Handler for the paths under /v1/publish/.
type Service struct {
	producer *producer.Producer
	cfg      config.Publish
	budget   *budget
	routes   *http.ServeMux
}

// New returns a service that writes only to cfg.Topics.
func New(p *producer.Producer, cfg config.Publish) *Service {
	s := &Service{producer: p, cfg: cfg, budget: newBudget(int64(cfg.MaxRequest))}
	s.routes = s.newRoutes()
	return s
}

// A class is a kind of refusal, as each protocol says it.
type class struct {
	http int
	grpc codes.Code
}

var (
	invalid     = class{http.StatusBadRequest, codes.InvalidArgument}
	forbidden   = class{http.StatusForbidden, codes.PermissionDenied}
	missing     = class{http.StatusNotFound, codes.NotFound}
	stalled     = class{http.StatusRequestTimeout, codes.Unavailable}
	oversize    = class{http.StatusRequestEntityTooLarge, codes.InvalidArgument}
	full        = class{http.StatusTooManyRequests, codes.Unavailable}
	unconfirmed = class{http.StatusServiceUnavailable, codes.Unavailable}
)

type refusal struct {
	class
	error
}

func (r refusal) Unwrap() error { return r.error }

func (c class) errorf(format string, args ...any) error {
	return refusal{c, fmt.Errorf(format, args...)}
}

var errTooMany = oversize.errorf("the request has more than %d records; send them in several", maxRecords)

// classify takes an error that is not known to be final as one that is worth a retry.
func classify(err error) class {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.class
	}
	if errors.Is(err, producer.ErrFull) {
		return full
	}
	switch kafkaclient.Code(err) {
	case kafka.ErrUnknownTopicOrPart, kafka.ErrUnknownTopic:
		return missing
	case kafka.ErrTopicAuthorizationFailed, kafka.ErrClusterAuthorizationFailed:
		return forbidden
	case kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge:
		return oversize
	case kafka.ErrInvalidRecord, kafka.ErrInvalidTimestamp, kafka.ErrTopicException:
		return invalid
	default:
		return unconfirmed
	}
}

// admit makes the checks that need no records, so that a request can be refused unread.
func (s *Service) admit(topic string) error {
	if !slices.Contains(s.cfg.Topics, topic) {
		return forbidden.errorf("topic %.250q is not in the sidecar's publish.topics; add it there", topic)
	}
	if s.producer.Full() {
		return producer.ErrFull
	}
	return nil
}

func (s *Service) tooLarge() error {
	return oversize.errorf("the request is larger than publish.max_request, %v; send less at once, or raise that", s.cfg.MaxRequest)
}

// publish writes records to an admitted topic. It fails unless every one is confirmed, so that an app
// which looks only at the status loses nothing.
func (s *Service) publish(ctx context.Context, topic string, records []producer.Record) ([]producer.Result, error) {
	for i := range records {
		records[i].Topic = topic
		if err := check(&records[i]); err != nil {
			return nil, invalid.errorf("record %d: %w", i, err)
		}
	}
	results, err := s.producer.SendOnMerit(ctx, records)
	if err != nil {
		return nil, err
	}
	first, failed := producer.Failures(results)
	if failed > 0 {
		// A record that the broker refuses takes the rest of its batch with it, and no retry would help them.
		first = max(first, slices.IndexFunc(results, func(r producer.Result) bool { return r.Err != nil && classify(r.Err) != unconfirmed }))
		return nil, fmt.Errorf("%d of %d records for topic %q were not confirmed; record %d: %w", failed, len(results), topic, first, results[first].Err)
	}
	return results, nil
}

// check refuses a record that the Kafka client would alter without saying so.
func check(r *producer.Record) error {
	if r.TimestampMs < 0 || r.TimestampMs > maxTimestampMs {
		return fmt.Errorf("the timestamp %d is not in milliseconds since 1970", r.TimestampMs)
	}
	for _, h := range r.Headers {
		if strings.IndexByte(h.Key, 0) >= 0 {
			return fmt.Errorf("the header name %.50q has a NUL byte", h.Key)
		}
	}
	return nil
}
