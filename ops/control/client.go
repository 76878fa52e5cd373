package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// Client acts on one running sidecar through its control address.
type Client struct {
	address   string
	transport *http.Transport
}

// NewClient does not connect yet. It fails only for an address that no sidecar could listen on.
func NewClient(address string) (*Client, error) {
	network, where, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	if network == "tcp" && strings.HasSuffix(where, ":0") {
		return nil, fmt.Errorf("the control address %q lets the sidecar pick its port; pass the address that it logged as --control", address)
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, where)
	}
	return &Client{address, &http.Transport{DialContext: dial, DisableKeepAlives: true}}, nil
}

// Status returns the sidecar's state and diagnosis.
func (c *Client) Status(ctx context.Context) (status.Report, error) {
	var report status.Report
	body, err := c.call(ctx, http.MethodGet, statusPath, nil)
	if err == nil && (json.Unmarshal(body, &report) != nil || report.Subscriptions == nil) {
		err = c.notASidecar("something that is not a status")
	}
	return report, err
}

// Skip returns once the sidecar has dealt with the record.
func (c *Client) Skip(ctx context.Context, skip Skip) error {
	body, err := json.Marshal(skip)
	if err != nil {
		return err
	}
	return c.act(ctx, skipPath, body, "skipped")
}

// Drain starts the drain and returns once it is done.
func (c *Client) Drain(ctx context.Context) error { return c.act(ctx, drainPath, nil, "drained") }

// act takes only the sidecar's own word for success, in case the address is some other server's.
func (c *Client) act(ctx context.Context, path string, body []byte, done string) error {
	answer, err := c.call(ctx, http.MethodPost, path, body)
	if err == nil && strings.TrimSpace(string(answer)) != done {
		return c.notASidecar("something other than " + done)
	}
	return err
}

func (c *Client) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	u := url.URL{Scheme: "http", Host: "localhost", Path: path}
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := c.transport.RoundTrip(req)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return nil, fmt.Errorf("no sidecar answers at %s (%w); run this beside it, and name its listen.control with --control or --config", c.address, op.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("waiting for the sidecar at %s: %w", c.address, err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, 64<<20))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading from the sidecar at %s: %w", c.address, err)
	case resp.StatusCode == http.StatusOK:
		return answer, nil
	case resp.Header.Get("Content-Security-Policy") == "":
		return nil, c.notASidecar(resp.Status)
	}
	return nil, errors.New(render.Text(render.Cut(strings.TrimSpace(string(answer)), 1000)))
}

func (c *Client) notASidecar(answer string) error {
	return fmt.Errorf("%s answered %s; is it the sidecar's listen.control?", c.address, render.Text(answer))
}
