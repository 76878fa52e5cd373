package publish

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

// NewGRPCServer returns a server for the PublisherService, which the caller must stop.
func (s *Service) NewGRPCServer() *grpc.Server {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(int(s.cfg.MaxRequest)), grpc.ForceServerCodecV2(rawRequests{encoding.GetCodecV2(proto.Name)}))
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: pushkav1.PublisherService_ServiceDesc.ServiceName,
		Methods:     []grpc.MethodDesc{{MethodName: "Publish", Handler: s.handleGRPC}},
	}, nil)
	return server
}

// rawRequests is a codec that leaves a request as its bytes.
type rawRequests struct{ encoding.CodecV2 }

func (rawRequests) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*[]byte) = data.Materialize()
	return nil
}

func (s *Service) handleGRPC(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	var request []byte
	if err := receive(&request); err != nil {
		return nil, err
	}
	results, err := s.publishProtobuf(ctx, request)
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

func (s *Service) publishProtobuf(ctx context.Context, request []byte) ([]producer.Result, error) {
	topic, encoded, err := splitRequest(request)
	if err != nil {
		return nil, err
	}
	if err := s.admit(topic); err != nil {
		return nil, err
	}
	records, err := readRecords(encoded)
	if err != nil {
		return nil, err
	}
	return s.publish(ctx, topic, records)
}
