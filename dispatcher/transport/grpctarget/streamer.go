package grpctarget

import (
	"context"
	"errors"
	"sync"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
)

// streamer is the transport of stream mode. It opens a stream when there is something to send and no
// stream to take it.
type streamer struct {
	*client
	// running counts the streams' goroutines, which end once the connection is closed.
	running sync.WaitGroup

	mu      sync.Mutex
	current *stream
	closed  bool
}

func newStreamer(c *client) *streamer { return &streamer{client: c} }

// Send implements dispatcher.Transport.
func (t *streamer) Send(ctx context.Context, req *dispatcher.Request, answers dispatcher.Answers) dispatcher.Reply {
	request := encode(t.sub.Name, req.Deliveries, true)
	clear(req.Deliveries)
	return dispatcher.Reply{Rest: t.send(ctx, request, answers)}
}

func (t *streamer) send(ctx context.Context, request *frame, answers dispatcher.Answers) dispatcher.Verdict {
	// A stream may end before it takes the frame. The next one gets it then, but only the next: an app
	// that ends every stream at once must not make this spin.
	for tries := 1; ; tries++ {
		s := t.stream(answers)
		if s == nil {
			return t.link.Verdict(dispatcher.Unreachable, "the transport is closed")
		}
		heard := s.heard.Load()
		select {
		case s.frames <- request:
			return t.await(ctx, s, request.size, heard)
		case <-ctx.Done():
			return t.expire(ctx, s, heard)
		case <-s.retired.Done():
		}
		if !s.opened.Load() || tries == 2 && s.busy.Load() {
			<-s.ended
			return s.verdict
		}
		if tries == 2 {
			return t.link.Verdict(dispatcher.Unreachable, "the app ended the stream before it took the records")
		}
	}
}

// await waits until a frame of size bytes needs no more answers, or can get none.
func (t *streamer) await(ctx context.Context, s *stream, size int, heard uint64) dispatcher.Verdict {
	select {
	case <-ctx.Done():
		return t.expire(ctx, s, heard)
	case <-s.ended:
	}
	// Only the largest frame is certain to have been over the app's limit.
	if s.verdict.Kind == dispatcher.Oversize && int64(size) < s.largest.Load() {
		return t.link.Verdict(dispatcher.Busy, "another frame was too large for the app, and ended the stream")
	}
	return s.verdict
}

// expire returns the verdict on a frame whose context has ended. The stream had given heard answers
// when the frame was offered to it.
func (t *streamer) expire(ctx context.Context, s *stream, heard uint64) dispatcher.Verdict {
	switch {
	case !errors.Is(ctx.Err(), context.DeadlineExceeded):
		return link.Timeout
	case !s.opened.Load():
		return t.link.Verdict(dispatcher.Unreachable, "the stream did not open within target.timeout")
	case s.heard.Load() != heard:
		return link.Timeout
	}
	// Silence for a whole timeout: a handler that reads in a loop may be stuck on one record for good,
	// and only another stream gets the rest past it.
	s.retire()
	if heard == 0 && s.mumbled.Load() {
		return t.link.Misrouted("the stream's answers name no record", listFix)
	}
	return link.Timeout
}

// stream returns the stream that takes frames, or nil after Close.
func (t *streamer) stream(answers dispatcher.Answers) *stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil
	}
	if t.current == nil || t.current.retired.Err() != nil {
		t.current = newStream(t.client, answers)
		t.running.Go(t.current.run)
	}
	return t.current
}

// Close implements dispatcher.Transport.
func (t *streamer) Close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	err := t.client.Close()
	t.running.Wait()
	return err
}
