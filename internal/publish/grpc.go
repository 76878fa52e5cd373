package publish

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/producer"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

// Register adds the PublisherService to a server, whose receive limit must be publish.max_request.
func (s *Service) Register(server *grpc.Server) {
	pushkav1.RegisterPublisherServiceServer(server, grpcService{service: s})
}

type grpcService struct {
	pushkav1.UnimplementedPublisherServiceServer
	service *Service
}

func (g grpcService) Publish(ctx context.Context, request *pushkav1.PublishRequest) (*pushkav1.PublishResponse, error) {
	results, err := g.publish(ctx, request)
	if err != nil {
		return nil, status.Error(classify(err).grpc, err.Error())
	}
	positions := make([]pushkav1.Position, len(results))
	response := &pushkav1.PublishResponse{Positions: make([]*pushkav1.Position, len(results))}
	for i, result := range results {
		positions[i].Partition, positions[i].Offset = result.Partition, result.Offset
		response.Positions[i] = &positions[i]
	}
	return response, nil
}

func (g grpcService) publish(ctx context.Context, request *pushkav1.PublishRequest) ([]producer.Result, error) {
	if err := g.service.admit(request.GetTopic()); err != nil {
		return nil, err
	}
	switch n := len(request.GetRecords()); {
	case n == 0:
		// Some clients drop a misspelt field in silence, and that must not look like success.
		return nil, invalid.errorf("the request has no records")
	case n > maxRecords:
		return nil, errTooMany
	}
	records := make([]producer.Record, len(request.GetRecords()))
	headers := make([]dispatcher.Header, 0, len(records))
	for i, in := range request.GetRecords() {
		r := &records[i]
		r.Key, r.TimestampMs = in.GetKey(), in.GetTimestampMs()
		if value, ok := in.GetContent().(*pushkav1.PublishRecord_Value); ok {
			r.Value = present(value.Value)
		} else if !in.GetTombstone() {
			return nil, invalid.errorf("record %d: set value, or tombstone to true", i)
		}
		first := len(headers)
		for _, h := range in.GetHeaders() {
			headers = append(headers, dispatcher.Header{Key: h.GetKey(), Value: h.GetValue()})
		}
		r.Headers = headers[first:]
	}
	return g.service.publish(ctx, request.GetTopic(), records)
}

// present keeps empty bytes from passing for a null.
func present(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}
