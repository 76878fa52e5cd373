package testsecure

import (
	"crypto/tls"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// The user as whom the test's own clients sign in, and whom every valid token stands for.
const admin, adminPassword = "admin", "admin-password"

// Options say what a broker asks of its clients.
type Options struct {
	// CA turns on TLS, and Mutual has it require a certificate from the same CA.
	CA     *Authority
	Mutual bool
	// SASL turns on authentication, for the users in Fake.
	SASL bool
	// AcceptToken turns on OAUTHBEARER, with sessions of a second. It is given the token and the whole message.
	AcceptToken func(token, message string) bool
	Fake        []kfake.Opt
}

// Broker is a kfake that checks credentials. The embedded clients may do anything.
type Broker struct {
	*testkafka.Cluster
	skew atomic.Int64

	mu          sync.Mutex
	connections []net.Conn
}

// StartBroker starts a broker that is stopped when the test ends.
func StartBroker(t testing.TB, o Options) *Broker {
	t.Helper()
	b := new(Broker)
	server := append([]kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second), kfake.ListenFn(b.listen)}, o.Fake...)
	var client []kgo.Opt
	if o.CA != nil {
		own := []tls.Certificate{o.CA.Issue("broker", 500*time.Hour).Pair}
		settings := &tls.Config{Certificates: own, Time: func() time.Time { return time.Now().Add(time.Duration(b.skew.Load())) }}
		if o.Mutual {
			settings.ClientAuth, settings.ClientCAs = tls.RequireAndVerifyClientCert, o.CA.Pool()
		}
		server = append(server, kfake.TLS(settings))
		client = append(client, kgo.DialTLSConfig(&tls.Config{RootCAs: o.CA.Pool(), Certificates: own}))
	}
	if o.SASL || o.AcceptToken != nil {
		server = append(server, kfake.EnableSASL(), kfake.Superuser("PLAIN", admin, adminPassword))
		client = append(client, kgo.SASL(plain.Auth{User: admin, Pass: adminPassword}.AsMechanism()))
	}
	if o.AcceptToken != nil {
		server = append(server, kfake.BrokerConfigs(map[string]string{"connections.max.reauth.ms": "1000"}))
	}
	fake, err := kfake.NewCluster(server...)
	must(t, err)
	t.Cleanup(fake.Close)
	if o.AcceptToken != nil {
		takeTokens(fake, o.AcceptToken)
	}
	b.Cluster = testkafka.Connect(t, fake.ListenAddrs(), client...)
	b.Fake = fake
	return b
}

// takeTokens has kfake, which knows no OAUTHBEARER, see a valid token as the admin's password.
func takeTokens(fake *kfake.Cluster, accept func(token, message string) bool) {
	fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		switch r := request.(type) {
		case *kmsg.SASLHandshakeRequest:
			r.Mechanism = "PLAIN"
		case *kmsg.SASLAuthenticateRequest:
			message := string(r.SASLAuthBytes)
			_, rest, bearer := strings.Cut(message, "auth=Bearer ")
			if !bearer {
				break
			}
			if token, _, _ := strings.Cut(rest, "\x01"); !accept(token, message) {
				refusal := r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
				refusal.ErrorCode, refusal.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("invalid token")
				return refusal, nil, true
			}
			r.SASLAuthBytes = []byte("\x00" + admin + "\x00" + adminPassword)
		}
		return nil, nil, false
	})
}

// Advance moves on the clock by which the broker judges certificates.
func (b *Broker) Advance(d time.Duration) { b.skew.Add(int64(d)) }

// Disconnect closes every connection, so that each client has to show its credentials again.
func (b *Broker) Disconnect() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.connections {
		_ = c.Close() // many are closed already
	}
	b.connections = nil
}

func (b *Broker) listen(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	return listener{l, b}, err
}

type listener struct {
	net.Listener
	broker *Broker
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err == nil {
		l.broker.mu.Lock()
		defer l.broker.mu.Unlock()
		l.broker.connections = append(l.broker.connections, c)
	}
	return c, err
}
