// Package grpctarget carries records to an app that serves pushka.v1.HandlerService, in single, batch
// and stream mode, and turns its answers into verdicts.
package grpctarget

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/record/traceheader"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

const (
	// maxAnswer bounds one answer. No app is likely to have the same odd limit for requests, so an
	// error that quotes it is ours.
	maxAnswer = 16<<20 + 1
	// window is the flow-control window for answers. Fixing it turns off the pings that would size it.
	window = 4 << 20
	// writeBuffer lets a typical batch go out in one system call.
	writeBuffer = 256 << 10
)

// reconnect notices an app's return within a second; gRPC's default takes up to two minutes.
var reconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
	MinConnectTimeout: 5 * time.Second,
}

// client is the part of the transport that is the same in every mode.
type client struct {
	link *link.Link
	sub  *config.Subscription
	conn *grpc.ClientConn
}

// New returns the transport to sub's app, and does not connect yet.
func New(sub *config.Subscription) (dispatcher.Transport, error) {
	l, err := link.New(sub.Target)
	if err != nil {
		return nil, err
	}
	security := insecure.NewCredentials()
	if l.TLSConfig != nil {
		security = credentials.NewTLS(l.TLSConfig)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(security),
		// A dialer of our own also keeps proxy variables from applying.
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialSocket(ctx) }),
		grpc.WithConnectParams(reconnect),
		grpc.WithIdleTimeout(0),
		grpc.WithDisableRetry(),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithUserAgent("pushka"),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{}), grpc.MaxCallRecvMsgSize(maxAnswer)),
	}
	conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(l.Host), options...)
	if err != nil {
		return nil, fmt.Errorf("target %s: %w", l.Name, err)
	}
	c := &client{link: l, sub: sub, conn: conn}
	switch sub.Target.Mode {
	case config.ModeStream:
		return newStreamer(c), nil
	case config.ModeBatch:
		return batcher{c}, nil
	}
	return single{c}, nil
}

// Size implements dispatcher.Transport.
func (c *client) Size(r *record.Record) int { return len(c.sub.Name) + sizeBound(r) }

// Check implements dispatcher.Transport.
func (c *client) Check(ctx context.Context) error {
	if c.conn.GetState() != connectivity.Ready {
		if err := c.link.Accepts(ctx); err != nil {
			return err
		}
		c.awaitReconnect(ctx)
	}
	service := c.sub.Target.Health
	if service == "" {
		return nil
	}
	answer, err := grpc_health_v1.NewHealthClient(c.conn).Check(c.outgoing(ctx, nil), &grpc_health_v1.HealthCheckRequest{Service: service})
	if err != nil {
		return c.link.Down(fmt.Sprintf("health service %q: %s", service, describe(status.Convert(err))))
	}
	if answer.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return c.link.Down(fmt.Sprintf("health service %q is %s", service, answer.GetStatus()))
	}
	return nil
}

// awaitReconnect cuts the channel's backoff short, so that calls do not fail on an old error just after
// Check has found the app up.
func (c *client) awaitReconnect(ctx context.Context) {
	if c.conn.GetState() != connectivity.TransientFailure {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, reconnect.Backoff.MaxDelay)
	defer cancel()
	c.conn.ResetConnectBackoff()
	c.conn.WaitForStateChange(ctx, connectivity.TransientFailure)
}

// Notify implements dispatcher.Transport.
func (c *client) Notify(ctx context.Context, change dispatcher.Rebalance) error {
	if c.sub.Target.OnRebalance == "" {
		return nil
	}
	_, err := pushkav1.NewHandlerServiceClient(c.conn).OnRebalance(c.outgoing(ctx, nil), &pushkav1.OnRebalanceRequest{
		Subscription: c.sub.Name,
		Assigned:     partitions(change.Assigned),
		Revoked:      partitions(change.Revoked),
		Lost:         partitions(change.Lost),
	})
	if err != nil {
		return fmt.Errorf("OnRebalance at %s: %s", c.link.Name, c.link.Reason(describe(status.Convert(err)), ""))
	}
	return nil
}

func partitions(list []record.TopicPartition) []*pushkav1.TopicPartition {
	out := make([]*pushkav1.TopicPartition, len(list))
	for i, tp := range list {
		out[i] = &pushkav1.TopicPartition{Topic: tp.Topic, Partition: tp.Partition}
	}
	return out
}

// Close implements dispatcher.Transport.
func (c *client) Close() error { return c.conn.Close() }

// outgoing adds a call's metadata to ctx.
func (c *client) outgoing(ctx context.Context, trace *dispatcher.Trace) context.Context {
	var pairs []string
	for _, h := range c.link.Credentials().Headers {
		pairs = append(pairs, h.Name, h.Value)
	}
	if trace != nil {
		pairs = append(pairs, traceheader.Parent, trace.Parent)
		if trace.State != "" {
			pairs = append(pairs, traceheader.State, trace.State)
		}
	}
	if pairs == nil {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, pairs...)
}
