package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"

	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

const (
	// flakyEvery is how seldom a record fails on its first attempt.
	flakyEvery = 97
	// heldCustomer has a record early in the first second, with others right behind it.
	heldCustomer = "customer-007"
	// workTime stands for a call's round trip to a database.
	workTime = 2 * time.Millisecond
)

// app is the built-in order service. It speaks gRPC in every mode, and keeps its own account of what it saw.
type app struct {
	pushkav1.UnimplementedHandlerServiceServer
	url     string
	server  *grpc.Server
	serving sync.WaitGroup

	mu sync.Mutex
	// lastSeq is each customer's latest finished record.
	lastSeq map[string]int
	tally   tally
}

// tally counts an app's answers, and the records that came before or after their turn.
type tally struct{ acked, rejected, outOfTurn int64 }

func startApp() (*app, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting the built-in app: %w", err)
	}
	a := &app{url: "grpc://" + listener.Addr().String(), server: grpc.NewServer(), lastSeq: map[string]int{}}
	pushkav1.RegisterHandlerServiceServer(a.server, a)
	a.serving.Go(func() { _ = a.server.Serve(listener) }) // the sidecar reports an app that is gone
	return a, nil
}

func (a *app) close() {
	a.server.Stop()
	a.serving.Wait()
}

func (a *app) totals() tally {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tally
}

// process returns nil for an ack.
func (a *app) process(r *pushkav1.Record) *pushkav1.Failure {
	a.mu.Lock()
	defer a.mu.Unlock()
	customer := string(r.GetKey())
	// A tombstone has no number of its own, and takes the next.
	o := order{Seq: a.lastSeq[customer] + 1}
	if r.Value != nil && json.Unmarshal(r.GetValue(), &o) != nil {
		return a.reject(r, "the value is not an order")
	}
	if o.Seq != a.lastSeq[customer]+1 {
		a.tally.outOfTurn++
	}
	// This outage lasts until the customer has been held and is tried again, however slow the machine is.
	if customer == heldCustomer && o.Seq == 1 && !r.GetRedriven() {
		return &pushkav1.Failure{DeliveryId: r.GetDeliveryId(), Reason: "the customer's database shard is down"}
	}
	if r.GetOffset()%flakyEvery == flakyEvery/8 && r.GetAttempt() == 1 && !r.GetRedriven() {
		return &pushkav1.Failure{DeliveryId: r.GetDeliveryId(), Reason: "the database transaction was rolled back"}
	}
	a.lastSeq[customer] = o.Seq
	if o.AmountCents < 0 {
		return a.reject(r, "the amount is negative")
	}
	a.tally.acked++
	return nil
}

func (a *app) reject(r *pushkav1.Record, reason string) *pushkav1.Failure {
	a.tally.rejected++
	return &pushkav1.Failure{DeliveryId: r.GetDeliveryId(), Reason: reason, Permanent: true}
}

func (a *app) call(records ...*pushkav1.Record) (acked []uint64, failed []*pushkav1.Failure) {
	time.Sleep(workTime)
	for _, r := range records {
		if failure := a.process(r); failure != nil {
			failed = append(failed, failure)
		} else {
			acked = append(acked, r.GetDeliveryId())
		}
	}
	return acked, failed
}

func (a *app) Handle(_ context.Context, request *pushkav1.HandleRequest) (*pushkav1.HandleResponse, error) {
	if _, failed := a.call(request.GetRecord()); failed != nil {
		return &pushkav1.HandleResponse{Outcome: &pushkav1.HandleResponse_Failure{Failure: failed[0]}}, nil
	}
	return &pushkav1.HandleResponse{Outcome: &pushkav1.HandleResponse_Ack{Ack: true}}, nil
}

func (a *app) HandleBatch(_ context.Context, request *pushkav1.HandleBatchRequest) (*pushkav1.HandleBatchResponse, error) {
	acked, failed := a.call(request.GetRecords()...)
	return &pushkav1.HandleBatchResponse{Acked: acked, Failed: failed}, nil
}

func (a *app) HandleStream(stream pushkav1.HandlerService_HandleStreamServer) error {
	for {
		request, err := stream.Recv()
		if err == nil {
			acked, failed := a.call(request.GetRecords()...)
			err = stream.Send(&pushkav1.HandleStreamResponse{Acked: acked, Failed: failed})
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
