package app

import (
	"cmp"
	"context"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
)

// codec moves bytes in and out of a call.
type codec struct{}

func (codec) Name() string { return "proto" }

// Marshal copies, because gRPC writes the answer after the call's memory is reused.
func (codec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.Copy(v.(*call).out, mem.DefaultBufferPool())}, nil
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	c := v.(*call)
	c.in = slices.Grow(c.in[:0], data.Len())[:data.Len()]
	data.CopyTo(c.in)
	return nil
}

var errFailed = status.Error(codes.Internal, reason)

// serveGRPC serves one method. On the wire a unary method is a stream of one message each way.
func serveGRPC(l net.Listener, service string, method grpc.StreamDesc) (stop func()) {
	const window = 16 << 20 // fixed, so that the server sends no pings to size it
	server := grpc.NewServer(grpc.ForceServerCodecV2(codec{}), grpc.MaxRecvMsgSize(maxRequest), grpc.WaitForHandlers(true),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window), grpc.NumStreamWorkers(64))
	server.RegisterService(&grpc.ServiceDesc{ServiceName: service, Streams: []grpc.StreamDesc{method}}, nil)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) })
	return func() {
		server.Stop()
		serving.Wait()
	}
}

func overGRPC(service, method string, read reader, answer answerer) protocol {
	return func(a *App, l net.Listener) func() {
		return serveGRPC(l, service, grpc.StreamDesc{StreamName: method, Handler: func(_ any, stream grpc.ServerStream) error {
			return a.exchange(stream, read, answer)
		}})
	}
}

// exchange takes one message and answers it.
func (a *App) exchange(stream grpc.ServerStream, read reader, answer answerer) error {
	c := a.calls.Get().(*call)
	defer a.calls.Put(c)
	if err := stream.RecvMsg(c); err != nil {
		return err
	}
	if !a.serve(c, c.in, read, answer) {
		return errFailed
	}
	return stream.SendMsg(c)
}

// overStream answers a frame with a frame. A slow app answers each record as it finishes.
func overStream(a *App, l net.Listener) func() {
	read := readEntries(pushkaValue)
	handle := func(_ any, stream grpc.ServerStream) error {
		if a.behaviour.Delay > 0 || a.behaviour.Hang {
			return a.streamSlowly(stream, read)
		}
		for {
			if err := a.exchange(stream, read, answerPushkaMany); err != nil {
				return err
			}
		}
	}
	return serveGRPC(l, pushkaService, grpc.StreamDesc{StreamName: "HandleStream", Handler: handle, ClientStreams: true, ServerStreams: true})
}

func (a *App) streamSlowly(stream grpc.ServerStream, read reader) error {
	frames := make(chan *call)
	var answering sync.WaitGroup
	defer answering.Wait()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	answering.Go(func() { a.answerWhenDue(ctx, stream, frames) })
	for {
		c := a.calls.Get().(*call)
		if err := stream.RecvMsg(c); err != nil {
			return err
		}
		if !a.receive(c, c.in, read) {
			return errFailed
		}
		if a.behaviour.Hang {
			continue
		}
		select {
		case frames <- c:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A job is a record that a slow stream is working on. It has its own copy of the id, to outlive the frame.
type job struct {
	due     time.Duration
	n       int
	verdict entry
	id      [binary.MaxVarintLen64]byte
	idSize  uint8
}

// answerWhenDue stands in for a goroutine and a timer for each record.
func (a *App) answerWhenDue(ctx context.Context, stream grpc.ServerStream, frames <-chan *call) {
	var (
		jobs   []job // the next one due is last
		answer call
		timer  = time.NewTimer(time.Hour)
	)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case c := <-frames:
			jobs = a.schedule(jobs, c.items)
			a.calls.Put(c)
		case <-timer.C:
		}
		answer.items = answer.items[:0]
		for now := time.Since(a.began); len(jobs) > 0 && jobs[len(jobs)-1].due <= now; jobs = jobs[:len(jobs)-1] {
			j := &jobs[len(jobs)-1]
			answer.items = append(answer.items, item{n: j.n, id: j.id[:j.idSize], verdict: j.verdict})
		}
		if len(answer.items) > 0 {
			a.journal.note(answer.items, false, true)
			answer.out, _ = answerPushkaMany(answer.out[:0], answer.items)
			_ = stream.SendMsg(&answer) // a failure ends the stream, and so ctx
		}
		if len(jobs) > 0 {
			timer.Reset(jobs[len(jobs)-1].due - time.Since(a.began))
		}
	}
}

func (a *App) schedule(jobs []job, items []item) []job {
	now := time.Since(a.began)
	for _, it := range items {
		j := job{due: now + a.delay(it.n), n: it.n, verdict: it.verdict}
		j.idSize = uint8(copy(j.id[:], it.id))
		at, _ := slices.BinarySearchFunc(jobs, j.due, func(other job, due time.Duration) int { return cmp.Compare(due, other.due) })
		jobs = slices.Insert(jobs, at, j)
	}
	return jobs
}
