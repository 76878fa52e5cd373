package transport_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport"
	"github.com/pushka-sidecar/pushka/internal/config"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

// way is a protocol, a mode and a kind of socket: tcp, unix or tls, which is mutual.
type way struct{ scheme, mode, socket string }

func (w way) String() string { return w.scheme + "/" + w.mode + "/" + w.socket }

// inWays runs test in parallel in every way whose name contains filter.
func inWays(t *testing.T, filter string, test func(*testing.T, *app)) {
	t.Parallel()
	for _, mode := range harness.Modes {
		for _, socket := range []string{"tcp", "unix", "tls"} {
			if w := (way{mode.Scheme, mode.Name, socket}); strings.Contains(w.String(), filter) {
				t.Run(w.String(), func(t *testing.T) {
					t.Parallel()
					test(t, newApp(t, w))
				})
			}
		}
	}
}

// call is what the app got in one request or frame.
type call struct {
	subscription string
	records      []*pushkav1.Record
	metadata     http.Header
	body         []byte
}

// answer is what the app does with a call. The zero value acks every record.
type answer struct {
	// failure is the answer for every record.
	failure *pushkav1.Failure
	// only is an answer that acks these ids, whatever the call had.
	only []uint64
	// code fails a gRPC call, after its headers if late; http writes an HTTP answer.
	code codes.Code
	late bool
	http http.HandlerFunc
	// words is the message of code.
	words string
	// garbage is an answer that is no protobuf; end returns from a stream's handler.
	garbage, end bool
	hang, crash  bool
}

// app is a scriptable server, and the subscription that leads to it.
type app struct {
	way
	t         *testing.T
	sub       config.Subscription
	address   string
	authority *testsecure.Authority
	serverTLS atomic.Pointer[tls.Config]
	transport func() dispatcher.Transport
	unhealthy atomic.Bool
	lastID    atomic.Uint64
	// stop breaks every connection; drain is a gRPC server's graceful stop.
	stop, drain func()

	mu         sync.Mutex
	script     func(*call) answer
	calls      []*call
	rebalances []*pushkav1.OnRebalanceRequest
	conns      []net.Conn
	open       map[uint64]*waiter
}

func newApp(t *testing.T, w way) *app {
	a := &app{way: w, t: t, open: map[uint64]*waiter{}}
	a.sub = config.Subscription{Name: "orders", Target: config.Target{Mode: w.mode, Timeout: testkafka.Patience}}
	path := map[string]string{"http": "/records?key=in-the-query"}[w.scheme]
	if w.socket == "unix" {
		dir, err := os.MkdirTemp("", "app") //nolint:usetesting // A socket's path has to be short.
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		a.address = filepath.Join(dir, "socket")
		a.sub.Target.URL = strings.TrimSuffix(w.scheme+"+unix://"+a.address+":"+path, ":")
	} else {
		a.address = harness.ReservePort(t)
		a.sub.Target.URL = w.scheme + map[string]string{"tls": "s"}[w.socket] + "://" + a.address + path
	}
	if w.socket == "tls" {
		a.sub.Target.TLS = &config.TLS{CAFile: testsecure.File(t, ""), CertFile: testsecure.File(t, ""), KeyFile: testsecure.File(t, "")}
		a.newAuthority()
	}
	// Made at first use, so that a test can change the subscription before.
	a.transport = sync.OnceValue(func() dispatcher.Transport {
		toApp, err := transport.New(&a.sub)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = toApp.Close() })
		return toApp
	})
	a.always(answer{})
	a.start()
	t.Cleanup(func() { a.stop() })
	return a
}

// newAuthority moves the app and the sidecar's files to a new CA.
func (a *app) newAuthority() {
	a.authority = testsecure.NewAuthority(a.t)
	client, files := a.authority.Issue("sidecar", time.Hour), a.sub.Target.TLS
	testsecure.Rewrite(a.t, files.CAFile, a.authority.CertPEM)
	testsecure.Rewrite(a.t, files.CertFile, client.CertPEM)
	testsecure.Rewrite(a.t, files.KeyFile, client.KeyPEM)
	a.serverTLS.Store(&tls.Config{
		Certificates: []tls.Certificate{a.authority.Issue("app", time.Hour).Pair},
		ClientCAs:    a.authority.Pool(),
		ClientAuth:   tls.RequireAndVerifyClientCert,
		NextProtos:   []string{map[string]string{"grpc": "h2", "http": "http/1.1"}[a.scheme]},
	})
}

func (a *app) start() {
	a.startWith(map[string]func(net.Listener) func(){"grpc": a.serveGRPC, "http": a.serveHTTP}[a.scheme])
}

func (a *app) startWith(serve func(net.Listener) (stop func())) {
	network := map[bool]string{true: "unix", false: "tcp"}[a.socket == "unix"]
	listener, err := new(net.ListenConfig).Listen(a.t.Context(), network, a.address)
	if err != nil {
		a.t.Fatal(err)
	}
	listener = tracker{listener, a}
	if a.socket == "tls" {
		current := func(*tls.ClientHelloInfo) (*tls.Config, error) { return a.serverTLS.Load(), nil }
		listener = tls.NewListener(listener, &tls.Config{GetConfigForClient: current})
	}
	stop := serve(listener)
	a.stop = func() {
		_ = listener.Close()
		a.breakConnections()
		stop()
	}
}

// tracker notes connections, so that the app can break them as a crash would.
type tracker struct {
	net.Listener
	app *app
}

func (l tracker) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.app.locked(func() { l.app.conns = append(l.app.conns, conn) })
	}
	return conn, err
}

func (a *app) locked(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	do()
}

func (a *app) breakConnections() {
	a.locked(func() {
		for _, conn := range a.conns {
			_ = conn.Close()
		}
	})
}

func (a *app) handle(script func(*call) answer) { a.locked(func() { a.script = script }) }

func (a *app) always(with answer) { a.handle(func(*call) answer { return with }) }

// take notes a call and returns the script's answer; ok is false if there is to be none.
func (a *app) take(ctx context.Context, c *call) (with answer, ok bool) {
	var script func(*call) answer
	a.locked(func() { script, a.calls = a.script, append(a.calls, c) })
	if with = script(c); with.crash {
		a.breakConnections()
	} else if with.hang {
		<-ctx.Done()
	}
	return with, !with.crash && !with.hang
}

func (a *app) callCount() (calls int) {
	a.locked(func() { calls = len(a.calls) })
	return calls
}

func (a *app) last() (c *call) {
	a.locked(func() { c = a.calls[len(a.calls)-1] })
	return c
}

// lists returns the answer as a batch or a stream gives it.
func (with answer) lists(c *call) (acked []uint64, failed []*pushkav1.Failure) {
	if with.only != nil {
		return with.only, nil
	}
	for _, r := range c.records {
		if f := with.failure; f != nil {
			failed = append(failed, &pushkav1.Failure{
				DeliveryId: r.GetDeliveryId(), Reason: f.GetReason(), Permanent: f.GetPermanent(), RetryAfter: f.GetRetryAfter(),
			})
		} else {
			acked = append(acked, r.GetDeliveryId())
		}
	}
	return acked, failed
}
