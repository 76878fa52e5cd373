package publish

import (
	"context"
	"encoding/binary"
	"net/http"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

// GRPCServer serves the PublisherService as an http.Handler.
type GRPCServer struct {
	server *grpc.Server
	budget *budget
}

// NewGRPCServer returns a server, which the caller must stop.
func (s *Service) NewGRPCServer() *GRPCServer {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(int(s.cfg.MaxRequest)), grpc.ForceServerCodecV2(rawRequests{encoding.GetCodecV2(proto.Name)}))
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: pushkav1.PublisherService_ServiceDesc.ServiceName,
		Methods:     []grpc.MethodDesc{{MethodName: "Publish", Handler: s.handleGRPC}},
	}, nil)
	return &GRPCServer{server: server, budget: s.budget}
}

// Stop ends the calls that are in progress.
func (g *GRPCServer) Stop() { g.server.Stop() }

// ServeHTTP applies the budget here, because gRPC has read all of a request by the time that it calls a handler.
func (g *GRPCServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A message begins with a flag and its size.
	body, err := g.budget.admit(w, r, func(start []byte) int64 { return int64(binary.BigEndian.Uint32(start[1:])) })
	defer body.release()
	if err != nil {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", strconv.Itoa(int(classify(err).grpc)))
		w.Header().Set("Grpc-Message", err.Error())
		return
	}
	r.Body = body
	g.server.ServeHTTP(w, r)
}

// rawRequests is a codec that leaves a request as its bytes, in a buffer that the handler frees.
type rawRequests struct{ encoding.CodecV2 }

func (rawRequests) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*mem.Buffer) = data.MaterializeToBuffer(mem.DefaultBufferPool())
	return nil
}

func (s *Service) handleGRPC(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
	var request mem.Buffer
	if err := receive(&request); err != nil {
		return nil, err
	}
	defer request.Free()
	results, err := s.publishProtobuf(ctx, request.ReadOnlyData())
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
