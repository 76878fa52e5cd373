package grpctarget

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

// invoke makes one call, and returns Ack if answer was given a message.
func (c *client) invoke(ctx context.Context, method string, request *frame, answer decoder) dispatcher.Verdict {
	var got struct {
		trailer metadata.MD
		// server is set only if the call was given a stream.
		server peer.Peer
	}
	err := c.conn.Invoke(ctx, method, request, answer, grpc.Peer(&got.server), grpc.Trailer(&got.trailer))
	switch {
	case err == nil:
		return dispatcher.Verdict{Kind: dispatcher.Ack}
	case got.server.Addr == nil:
		return c.unsent(err)
	case timedOut(ctx, err):
		return link.Timeout
	}
	return c.failed(got.trailer, err, request.size)
}

// single is the transport of single mode.
type single struct{ *client }

// Send implements dispatcher.Transport.
func (s single) Send(ctx context.Context, req *dispatcher.Request, _ dispatcher.Answers) dispatcher.Reply {
	var answer singleAnswer
	ctx = s.outgoing(ctx, req.Deliveries[0].Trace)
	verdict := s.invoke(ctx, pushkav1.HandlerService_Handle_FullMethodName, encode(s.sub.Name, req.Deliveries, false), &answer)
	switch {
	case verdict.Kind != dispatcher.Ack || answer.ack:
	case answer.err != nil:
		verdict = s.garbled(answer.err)
	case answer.failure != nil:
		verdict = s.failure(answer.failure)
	default:
		verdict = s.link.Misrouted("the answer has neither ack: true nor a failure", "make Handle set one of them")
	}
	return dispatcher.Reply{Rest: verdict}
}

// singleAnswer is a HandleResponse.
type singleAnswer struct {
	ack     bool
	failure *pushkav1.Failure
	err     error
}

func (a *singleAnswer) decode(data []byte) {
	const ackTrue = "\x08\x01"
	if a.ack = string(data) == ackTrue; a.ack {
		return
	}
	var message pushkav1.HandleResponse
	if a.err = proto.Unmarshal(data, &message); a.err == nil {
		a.ack, a.failure = message.GetAck(), message.GetFailure()
	}
}

// batcher is the transport of batch mode.
type batcher struct{ *client }

// Send implements dispatcher.Transport.
func (b batcher) Send(ctx context.Context, req *dispatcher.Request, _ dispatcher.Answers) dispatcher.Reply {
	var answer listAnswer
	request := encode(b.sub.Name, req.Deliveries, true)
	verdict := b.invoke(b.outgoing(ctx, nil), pushkav1.HandlerService_HandleBatch_FullMethodName, request, &answer)
	switch {
	case verdict.Kind != dispatcher.Ack:
		return dispatcher.Reply{Rest: verdict}
	case answer.err != nil:
		return dispatcher.Reply{Rest: b.garbled(answer.err)}
	}
	return b.link.BatchReply(req, answer.GetAcked(), b.failures(answer.GetFailed()), listFix)
}

const listFix = "list each record's delivery_id in acked or failed (proto-loader needs keepCase: true)"

// listAnswer is a HandleBatchResponse or a HandleStreamResponse, which have the same fields.
type listAnswer struct {
	pushkav1.HandleBatchResponse
	err error
}

func (a *listAnswer) decode(data []byte) { a.err = proto.Unmarshal(data, &a.HandleBatchResponse) }
