package harness

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

type grpcApp struct {
	pushkav1.UnimplementedHandlerServiceServer
	healthv1.UnimplementedHealthServer
	*server
}

func (s *server) listenGRPC() (serve func(net.Listener) error, stop func()) {
	var options []grpc.ServerOption
	if limit := s.app.options.MaxBody; limit > 0 {
		options = append(options, grpc.MaxRecvMsgSize(limit))
	}
	g, app := grpc.NewServer(options...), grpcApp{server: s}
	pushkav1.RegisterHandlerServiceServer(g, app)
	healthv1.RegisterHealthServer(g, app)
	return g.Serve, g.Stop
}

func (g grpcApp) Check(context.Context, *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	if g.app.healthy() {
		return &healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_SERVING}, nil
	}
	return &healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_NOT_SERVING}, nil
}

func (g grpcApp) OnRebalance(ctx context.Context, req *pushkav1.OnRebalanceRequest) (*pushkav1.OnRebalanceResponse, error) {
	var event Rebalance
	text, err := json.Marshal(req)
	if err == nil {
		err = json.Unmarshal(text, &event)
	}
	g.app.noteRebalance(event, metadataOf(ctx))
	return &pushkav1.OnRebalanceResponse{}, err
}

func (g grpcApp) Handle(ctx context.Context, req *pushkav1.HandleRequest) (*pushkav1.HandleResponse, error) {
	answers, whole := g.serve(call{ctx, req.GetSubscription(), metadataOf(ctx), fromProto(req.GetRecord())})
	switch {
	case whole.endsCall():
		return nil, whole.grpcError()
	case answers[0].kind == ack:
		return &pushkav1.HandleResponse{Outcome: &pushkav1.HandleResponse_Ack{Ack: true}}, nil
	default:
		return &pushkav1.HandleResponse{Outcome: &pushkav1.HandleResponse_Failure{Failure: answers[0].failure(0)}}, nil
	}
}

func (g grpcApp) HandleBatch(ctx context.Context, req *pushkav1.HandleBatchRequest) (*pushkav1.HandleBatchResponse, error) {
	records := fromProto(req.GetRecords()...)
	answers, whole := g.serve(call{ctx, req.GetSubscription(), metadataOf(ctx), records})
	if whole.endsCall() {
		return nil, whole.grpcError()
	}
	response := &pushkav1.HandleBatchResponse{}
	for i, r := range records {
		answers[i].appendTo(&response.Acked, &response.Failed, r.deliveryID)
	}
	return response, nil
}

type streamAnswer struct {
	Answer
	deliveryID uint64
}

// HandleStream handles each record in a goroutine of its own. Those end with the stream's context.
func (g grpcApp) HandleStream(stream pushkav1.HandlerService_HandleStreamServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	answers := make(chan streamAnswer, 1024)
	go g.receive(ctx, stream, answers)
	for first := range answers {
		response := &pushkav1.HandleStreamResponse{}
		for next := first; ; next = <-answers {
			if next.endsCall() {
				cancel()
				g.app.mu.Lock()
				defer g.app.mu.Unlock()
				g.app.history.Disconnected(ownerOf(metadataOf(ctx)))
				return next.grpcError()
			}
			next.appendTo(&response.Acked, &response.Failed, next.deliveryID)
			if len(answers) == 0 {
				break
			}
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
	return nil
}

func (g grpcApp) receive(ctx context.Context, stream pushkav1.HandlerService_HandleStreamServer, answers chan<- streamAnswer) {
	var handlers sync.WaitGroup
	defer close(answers)
	defer handlers.Wait()
	md := metadataOf(ctx)
	for {
		req, err := stream.Recv()
		if err != nil {
			return
		}
		for _, r := range fromProto(req.GetRecords()...) {
			handlers.Go(func() {
				answer, whole := g.serve(call{ctx, req.GetSubscription(), md, []*Record{r}})
				if !whole.endsCall() {
					whole = answer[0]
				}
				select {
				case answers <- streamAnswer{whole, r.deliveryID}:
				case <-ctx.Done():
				}
			})
		}
	}
}

func metadataOf(ctx context.Context) http.Header {
	md, _ := metadata.FromIncomingContext(ctx)
	header := make(http.Header, len(md))
	for name, values := range md {
		header[http.CanonicalHeaderKey(name)] = values
	}
	return header
}

func fromProto(protos ...*pushkav1.Record) []*Record {
	records := make([]*Record, len(protos))
	for i, p := range protos {
		records[i] = &Record{
			Topic: p.GetTopic(), Partition: p.GetPartition(), Offset: p.GetOffset(),
			Key: p.GetKey(), Value: p.GetValue(), TimestampMs: p.GetTimestampMs(), Attempt: int(p.GetAttempt()),
			Redriven: p.GetRedriven(), deliveryID: p.GetDeliveryId(),
		}
		for _, h := range p.GetHeaders() {
			records[i].Headers = append(records[i].Headers, kgo.RecordHeader{Key: h.GetKey(), Value: h.GetValue()})
		}
	}
	return records
}

func (a Answer) appendTo(acked *[]uint64, failed *[]*pushkav1.Failure, deliveryID uint64) {
	if a.kind == ack {
		*acked = append(*acked, deliveryID)
	} else {
		*failed = append(*failed, a.failure(deliveryID))
	}
}

func (a Answer) failure(deliveryID uint64) *pushkav1.Failure {
	f := &pushkav1.Failure{DeliveryId: deliveryID, Reason: a.reason, Permanent: a.kind == reject}
	if a.kind == busy {
		f.RetryAfter = durationpb.New(a.retryAfter)
	}
	return f
}

func (a Answer) grpcError() error {
	code, ok := map[int]codes.Code{
		http.StatusBadRequest:         codes.InvalidArgument,
		http.StatusUnauthorized:       codes.Unauthenticated,
		http.StatusForbidden:          codes.PermissionDenied,
		http.StatusNotFound:           codes.Unimplemented,
		http.StatusTooManyRequests:    codes.ResourceExhausted,
		http.StatusServiceUnavailable: codes.Unavailable,
	}[a.status]
	if !ok {
		code = codes.Internal
	}
	return grpcstatus.Error(code, a.reason)
}
