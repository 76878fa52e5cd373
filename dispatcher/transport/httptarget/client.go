// Package httptarget carries records to an app over HTTP/1.1, one to a request or in JSON batches, and
// turns its answers into verdicts. It follows no redirect and uses no proxy.
package httptarget

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/valyala/fasthttp"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

const (
	contentType = "Content-Type"

	jsonType  = "application/json"
	bytesType = "application/octet-stream"
)

// client is the part of the transport that is the same in every mode.
type client struct {
	link *link.Link
	sub  *config.Subscription
	pool *pool
}

// New returns the transport to sub's app, and does not connect yet.
func New(sub *config.Subscription) (dispatcher.Transport, error) {
	c, err := newClient(sub)
	if err != nil {
		return nil, err
	}
	if sub.Target.Mode == config.ModeBatch {
		return newBatcher(c), nil
	}
	return newSingle(c), nil
}

func newClient(sub *config.Subscription) (*client, error) {
	l, err := link.New(sub.Target)
	if err != nil {
		return nil, err
	}
	return &client{link: l, sub: sub, pool: &pool{link: l}}, nil
}

// begin returns an exchange whose request has what every request has. The caller releases it.
func (c *client) begin(method, path string) *exchange {
	x := newExchange()
	x.head.begin(method, path, c.link.Host, c.link.Credentials().Headers)
	return x
}

// Check implements dispatcher.Transport.
func (c *client) Check(ctx context.Context) error {
	path := c.sub.Target.Health
	if path == "" {
		return c.link.Accepts(ctx)
	}
	x := c.begin(fasthttp.MethodGet, path)
	defer x.release()
	if problem := c.aside(ctx, x); problem != "" {
		return c.link.Down("GET target.health: " + problem)
	}
	return nil
}

// Notify implements dispatcher.Transport.
func (c *client) Notify(ctx context.Context, change dispatcher.Rebalance) error {
	path := c.sub.Target.OnRebalance
	if path == "" {
		return nil
	}
	none := []record.TopicPartition{} // So that an empty list is [], not null.
	body, err := json.Marshal(map[string]any{
		"subscription": c.sub.Name,
		"assigned":     append(none, change.Assigned...),
		"revoked":      append(none, change.Revoked...),
		"lost":         append(none, change.Lost...),
	})
	if err != nil {
		return err
	}
	x := c.begin(fasthttp.MethodPost, path)
	defer x.release()
	x.head.add(contentType, jsonType)
	x.body = body
	problem := c.aside(ctx, x)
	if problem == "" && link.IsPage(x.answer) {
		problem = "the answer is an HTML page, as from a catch-all route"
	}
	if problem != "" {
		return fmt.Errorf("POST to target.on_rebalance of %s: %s", c.link.Name, problem)
	}
	return nil
}

// aside makes a call that carries no record, and says what went wrong unless the answer is a 2xx.
func (c *client) aside(ctx context.Context, x *exchange) (problem string) {
	if verdict, answered := c.roundTrip(ctx, x); !answered {
		return verdict.Reason
	}
	if !x.succeeded() {
		return c.link.Reason(c.words(x), "")
	}
	return ""
}

// Close implements dispatcher.Transport.
func (c *client) Close() error {
	c.pool.close()
	return nil
}
