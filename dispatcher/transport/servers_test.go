package transport_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record/httpwire"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

// maxRequest is the apps' limit, over HTTP as over gRPC.
const maxRequest = 4 << 20

// grpcApp reads requests with the generated code, which is what proves the transport's own encoder.
type grpcApp struct {
	pushkav1.UnimplementedHandlerServiceServer
	grpc_health_v1.UnimplementedHealthServer
	app *app
}

func (a *app) serveGRPC(listener net.Listener) (stop func()) {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxRequest))
	pushkav1.RegisterHandlerServiceServer(server, grpcApp{app: a})
	grpc_health_v1.RegisterHealthServer(server, grpcApp{app: a})
	go func() { _ = server.Serve(listener) }()
	a.drain = server.GracefulStop
	return server.Stop
}

func (g grpcApp) take(ctx context.Context, subscription string, records ...*pushkav1.Record) (*call, answer, error) {
	c := &call{subscription: subscription, records: records, metadata: http.Header{}}
	incoming, _ := metadata.FromIncomingContext(ctx)
	for name, values := range incoming {
		c.metadata[http.CanonicalHeaderKey(name)] = values
	}
	with, ok := g.app.take(ctx, c)
	if !ok {
		return c, with, status.FromContextError(cmp.Or(ctx.Err(), context.Canceled)).Err()
	}
	if with.late {
		_ = grpc.SendHeader(ctx, nil)
	}
	return c, with, status.Error(with.code, with.words)
}

func garble[M proto.Message](message M, with answer) M {
	if with.garbage {
		message.ProtoReflect().SetUnknown([]byte{0xff})
	}
	return message
}

func (g grpcApp) Handle(ctx context.Context, req *pushkav1.HandleRequest) (*pushkav1.HandleResponse, error) {
	_, with, err := g.take(ctx, req.GetSubscription(), req.GetRecord())
	response := &pushkav1.HandleResponse{Outcome: &pushkav1.HandleResponse_Ack{Ack: with.only == nil}}
	if with.failure != nil {
		response.Outcome = &pushkav1.HandleResponse_Failure{Failure: with.failure}
	}
	return garble(response, with), err
}

func (g grpcApp) HandleBatch(ctx context.Context, req *pushkav1.HandleBatchRequest) (*pushkav1.HandleBatchResponse, error) {
	c, with, err := g.take(ctx, req.GetSubscription(), req.GetRecords()...)
	acked, failed := with.lists(c)
	return garble(&pushkav1.HandleBatchResponse{Acked: acked, Failed: failed}, with), err
}

// HandleStream takes one frame at a time, so one that hangs holds up its stream.
func (g grpcApp) HandleStream(stream pushkav1.HandlerService_HandleStreamServer) error {
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		c, with, err := g.take(stream.Context(), req.GetSubscription(), req.GetRecords()...)
		if err != nil || with.end {
			return err
		}
		acked, failed := with.lists(c)
		if err := stream.Send(garble(&pushkav1.HandleStreamResponse{Acked: acked, Failed: failed}, with)); err != nil {
			return err
		}
	}
}

func (g grpcApp) OnRebalance(_ context.Context, req *pushkav1.OnRebalanceRequest) (*pushkav1.OnRebalanceResponse, error) {
	if g.app.unhealthy.Load() {
		return nil, status.Error(codes.Internal, "unwell")
	}
	g.app.locked(func() { g.app.rebalances = append(g.app.rebalances, req) })
	return &pushkav1.OnRebalanceResponse{}, nil
}

func (g grpcApp) Check(_ context.Context, req *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	if req.GetService() != "orders" || g.app.unhealthy.Load() {
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}, nil
	}
	return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}, nil
}

// serveRefusals is an HTTP/2 server that turns every stream away unread.
func serveRefusals(listener net.Listener) (stop func()) {
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { refuseStreams(conn) })
		}
	})
	return serving.Wait
}

func refuseStreams(conn net.Conn) {
	defer conn.Close()
	if _, err := io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface))); err != nil {
		return
	}
	framer := http2.NewFramer(conn, conn)
	for err := framer.WriteSettings(); err == nil; {
		var frame http2.Frame
		if frame, err = framer.ReadFrame(); err == nil && frame.Header().Type == http2.FrameHeaders {
			err = framer.WriteRSTStream(frame.Header().StreamID, http2.ErrCodeRefusedStream)
		}
	}
}

func (a *app) serveHTTP(listener net.Listener) (stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /records", a.records)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if a.unhealthy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("POST /rebalance", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		req := &pushkav1.OnRebalanceRequest{}
		if a.unhealthy.Load() || protojson.Unmarshal(body, req) != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
		a.locked(func() { a.rebalances = append(a.rebalances, req) })
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, 0)}
	go func() { _ = server.Serve(listener) }()
	return func() { _ = server.Close() }
}

func (a *app) records(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength > maxRequest {
		w.WriteHeader(http.StatusRequestEntityTooLarge) // Without reading the body, as servers do.
		return
	}
	c := &call{metadata: r.Header}
	c.body, _ = io.ReadAll(r.Body)
	if a.mode == config.ModeSingle {
		a.readSingle(c)
	} else if batch := (&pushkav1.HandleBatchRequest{}); protojson.Unmarshal(c.body, batch) == nil {
		c.subscription, c.records = batch.GetSubscription(), batch.GetRecords()
	}
	with, ok := a.take(r.Context(), c)
	switch {
	case !ok:
		panic(http.ErrAbortHandler)
	case with.http != nil:
		with.http(w, r)
	case a.mode == config.ModeBatch:
		writeLists(w, c, with)
	case with.failure != nil:
		code := http.StatusInternalServerError
		w.Header().Set("Pushka-Permanent", strconv.FormatBool(with.failure.GetPermanent()))
		if after := with.failure.GetRetryAfter(); after != nil {
			w.Header().Set("Retry-After", strconv.FormatInt(after.GetSeconds(), 10))
			code = http.StatusServiceUnavailable
		}
		http.Error(w, with.failure.GetReason(), code)
	}
}

func (a *app) readSingle(c *call) {
	number := func(name string) int64 {
		n, err := strconv.ParseInt(c.metadata.Get(name), 10, 64)
		if err != nil {
			a.t.Errorf("%s: %v", name, err)
		}
		return n
	}
	r := &pushkav1.Record{
		Topic: c.metadata.Get("Pushka-Topic"), Offset: number("Pushka-Offset"), TimestampMs: number("Pushka-Timestamp"),
		Partition: int32(number("Pushka-Partition") & math.MaxInt32), Attempt: uint32(number("Pushka-Attempt") & math.MaxUint32),
	}
	if c.metadata.Get("Pushka-Tombstone") != "true" {
		r.Value = c.body
	}
	key, keyErr := httpwire.ParseKey(c.metadata)
	headers, err := httpwire.ParseHeaders(c.metadata.Get("Pushka-Headers"))
	if err := errors.Join(keyErr, err); err != nil {
		a.t.Error(err)
	}
	r.Key = key
	for _, h := range headers {
		r.Headers = append(r.Headers, &pushkav1.Header{Key: string([]rune(h.Key)), Value: h.Value})
	}
	c.subscription, c.records = c.metadata.Get("Pushka-Subscription"), []*pushkav1.Record{r}
}

func writeLists(w io.Writer, c *call, with answer) {
	acked, failures := with.lists(c)
	var failed []map[string]any
	for _, f := range failures {
		failed = append(failed, map[string]any{
			"delivery_id": f.GetDeliveryId(), "reason": f.GetReason(), "permanent": f.GetPermanent(),
			"retry_after_ms": f.GetRetryAfter().AsDuration().Milliseconds(),
		})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"acked": acked, "failed": failed})
}
