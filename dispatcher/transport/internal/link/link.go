// Package link holds what every transport needs to reach the app: its address, the TLS settings and
// headers that identify the sidecar, and a way to quote the app without giving those away.
package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/config/reread"
	"github.com/pushka-sidecar/pushka/internal/config/tlsfiles"
)

// refusalWait is how long Accepts gives a TLS server to turn our certificate down.
const refusalWait = 100 * time.Millisecond

// Link is the way to one app. It is safe for concurrent use.
type Link struct {
	config.Endpoint
	// Name is the target's URL without its query, which may hold a secret.
	Name string
	// Host is the authority that requests name.
	Host string
	// TLSConfig is nil for plain connections.
	TLSConfig *tls.Config

	credentials *reread.Value[*Credentials]
}

// New reads the target's files, and does not connect.
func New(target config.Target) (*Link, error) {
	l := &Link{Endpoint: target.Endpoint(), Host: "localhost"}
	l.Name, _, _ = strings.Cut(target.URL, "?")
	if l.Network == "tcp" {
		l.Host = l.Address
	}
	var err error
	if l.TLS {
		host, _, _ := net.SplitHostPort(l.Address) // Endpoint has joined them.
		if l.TLSConfig, err = tlsfiles.Client(target.TLS, host); err != nil {
			return nil, fmt.Errorf("target.tls: %w", err)
		}
		if l.GRPC {
			l.TLSConfig.NextProtos = []string{"h2"}
		}
	}
	l.credentials, err = reread.New(func(previous *Credentials) (*Credentials, error) {
		return loadCredentials(target, previous)
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Credentials returns what goes with a call made now.
func (l *Link) Credentials() *Credentials { return l.credentials.Get() }

// DialSocket opens a connection without TLS. It is a *Socket.
func (l *Link) DialSocket(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, l.Network, l.Address)
	if err != nil {
		return nil, err
	}
	return newSocket(conn)
}

// Dial opens a connection, and completes the TLS handshake if the target has one.
func (l *Link) Dial(ctx context.Context) (net.Conn, error) {
	socket, err := l.DialSocket(ctx)
	if err != nil || l.TLSConfig == nil {
		return socket, err
	}
	conn := tls.Client(socket, l.TLSConfig)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, HandshakeError(err)
	}
	return conn, nil
}

// Accepts is the default health check: nil if the app accepts a connection from us.
func (l *Link) Accepts(ctx context.Context) error {
	conn, err := l.Dial(ctx)
	if err != nil {
		return l.Down(err.Error())
	}
	defer func() { _ = conn.Close() }()
	if l.TLSConfig == nil {
		return nil
	}
	// In TLS 1.3 the client's handshake ends before the server has judged the client's certificate.
	_ = conn.SetReadDeadline(time.Now().Add(refusalWait))
	if _, err := conn.Read(make([]byte, 1)); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return l.Down(HandshakeError(err).Error())
	}
	return nil
}

// Down returns the error of a failed health check.
func (l *Link) Down(cause string) error {
	return fmt.Errorf("the app at %s is not up: %s", l.Name, l.Reason(cause, ""))
}

// HandshakeError adds the likely fix to the cause of a failed TLS handshake.
func HandshakeError(err error) error {
	return fmt.Errorf("TLS handshake: %w; check target.tls, and that the app serves TLS on this port", err)
}
