package grpctarget

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

var bidirectional = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

// stream is one HandleStream call. It takes frames until it is retired, and gives answers until it ends.
type stream struct {
	*client
	answers dispatcher.Answers
	// frames has no buffer, so a frame that was not taken was certainly never written.
	frames chan *frame

	retired context.Context
	retire  context.CancelFunc
	// verdict stands for every record still open. It is set before ended is closed.
	verdict dispatcher.Verdict
	ended   chan struct{}

	opened atomic.Bool
	// busy says that the stream's end is a busy app's. It is set before that end retires the stream.
	busy atomic.Bool
	// heard counts the answers that named a record; mumbled says that one did not.
	heard   atomic.Uint64
	mumbled atomic.Bool
	// largest is the size of the largest frame taken.
	largest atomic.Int64
}

func newStream(c *client, answers dispatcher.Answers) *stream {
	s := &stream{client: c, answers: answers, frames: make(chan *frame), ended: make(chan struct{})}
	s.retired, s.retire = context.WithCancel(context.Background())
	return s
}

// run is the stream's whole life.
func (s *stream) run() {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(s.outgoing(context.Background(), nil))
	defer cancel()
	// Retired first, so that whoever learns of the end finds a new stream.
	defer close(s.ended)
	defer s.retire()

	call, err := s.conn.NewStream(ctx, bidirectional, pushkav1.HandlerService_HandleStream_FullMethodName)
	if err != nil {
		s.verdict = s.unsent(err)
		return
	}
	s.opened.Store(true)
	helpers.Go(func() { s.write(call) })
	helpers.Go(func() {
		s.watch()
		// Every record that the stream took is out of time after this, so none is given up early.
		select {
		case <-time.After(s.sub.Target.Timeout):
			cancel()
		case <-ctx.Done():
		}
	})
	s.verdict = s.read(ctx, call)
	s.busy.Store(s.verdict.Kind == dispatcher.Busy)
}

// write is a goroutine of its own because SendMsg cannot be interrupted while flow control blocks it.
func (s *stream) write(call grpc.ClientStream) {
	for {
		select {
		case f := <-s.frames:
			s.largest.Store(max(s.largest.Load(), int64(f.size)))
			if call.SendMsg(f) != nil {
				return // read gets the cause.
			}
		case <-s.retired.Done():
			_ = call.CloseSend() // Always nil.
			return
		}
	}
}

// watch returns once the stream is retired, and retires it when the app says GOAWAY. A graceful stop
// waits for open streams, so ours has to end for the app to exit.
func (s *stream) watch() {
	// The channel starts to place calls just before it reports that it is ready.
	for state := s.conn.GetState(); state == connectivity.Connecting || state == connectivity.TransientFailure; state = s.conn.GetState() {
		if !s.conn.WaitForStateChange(s.retired, state) {
			return
		}
	}
	s.conn.WaitForStateChange(s.retired, connectivity.Ready)
	s.retire()
}

// read passes answers on until the stream ends, and returns the verdict on the records still open.
func (s *stream) read(ctx context.Context, call grpc.ClientStream) dispatcher.Verdict {
	var answer listAnswer
	for {
		if err := call.RecvMsg(&answer); err != nil {
			if ctx.Err() != nil {
				return link.Timeout
			}
			return s.judgeEnd(call, err)
		}
		if answer.err != nil {
			return s.garbled(answer.err)
		}
		acked, failed := answer.GetAcked(), s.failures(answer.GetFailed())
		if slices.ContainsFunc(acked, func(id uint64) bool { return id != 0 }) ||
			slices.ContainsFunc(failed, func(f dispatcher.Failure) bool { return f.ID != 0 }) {
			s.heard.Add(1)
			s.answers.Answer(acked, failed)
		} else {
			s.mumbled.Store(true)
		}
	}
}

// judgeEnd blames no record by a status: any of those open may have made the handler fail, and Broken
// has the scheduler find out which.
func (s *stream) judgeEnd(call grpc.ClientStream, err error) dispatcher.Verdict {
	if errors.Is(err, io.EOF) {
		// A second refusal can look like this, as in failed. The app's own end comes with headers or trailers.
		if header, _ := call.Header(); header == nil && len(call.Trailer()) == 0 {
			return s.refused()
		}
		if s.retired.Err() != nil {
			return s.link.Verdict(dispatcher.Busy, "the app ended a stream that had been closed for new records")
		}
		return s.link.Verdict(dispatcher.Broken, "the app ended the stream with records unanswered")
	}
	verdict := s.failed(call.Trailer(), err, int(s.largest.Load()))
	if verdict.Kind == dispatcher.Retry || verdict.Kind == dispatcher.Reject ||
		verdict.Kind == dispatcher.Misrouted && s.heard.Load() > 0 {
		return s.link.Verdict(dispatcher.Broken, "the stream ended: "+verdict.Reason)
	}
	return verdict
}
