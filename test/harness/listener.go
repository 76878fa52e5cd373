package harness

import (
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/promise"
)

// A server is one life of the app, from a start to a stop or crash.
type server struct {
	app *App
	// dead is guarded by app.mu.
	dead  bool
	close func()
}

// listener is the part of an App that starts and stops servers on one address.
type listener struct {
	t                testing.TB
	network, address string

	life    sync.Mutex
	current *server
	// running counts the servers. Their calls end with their connections.
	running sync.WaitGroup
}

func newApp(t testing.TB, options Options, history *promise.History) *App {
	a := &App{options: options, history: history, owners: map[promise.Owner]bool{}, acked: map[promise.ID]bool{}}
	a.t, a.network = t, "tcp"
	if options.Unix {
		// A test's own directory has a name too long for a socket.
		dir, err := os.MkdirTemp("", "app")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		a.network, a.address = "unix", filepath.Join(dir, "app.sock")
	} else {
		a.address = ReservePort(t)
	}
	t.Cleanup(func() {
		a.Stop()
		a.running.Wait()
	})
	return a
}

// ReservePort returns a loopback address on which nothing listens. A connection that stays open on it keeps
// the system from giving the port to anyone else, yet lets the test listen there.
func ReservePort(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	for _, open := range []func() (net.Conn, error){func() (net.Conn, error) { return net.Dial("tcp", l.Addr().String()) }, l.Accept} {
		conn, err := open()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
	}
	return l.Addr().String()
}

// URL is the app's target.url.
func (a *App) URL() string {
	url, path := a.options.Mode.Scheme+"://"+a.address, recordsPath
	if a.options.Unix {
		url, path = a.options.Mode.Scheme+"+unix://"+a.address, ":"+path
	}
	if a.options.Mode.Scheme == "grpc" {
		return url
	}
	return url + path
}

// Start makes a stopped app listen again.
func (a *App) Start() {
	a.life.Lock()
	defer a.life.Unlock()
	a.start()
}

// Stop breaks the app's connections, calls in flight included, and refuses new ones.
func (a *App) Stop() {
	a.life.Lock()
	defer a.life.Unlock()
	a.stop()
}

// Restart breaks the app's connections, and listens again at once.
func (a *App) Restart() {
	a.Stop()
	a.Start()
}

// restart is Restart for a handler, whose server may have been stopped meanwhile.
func (a *App) restart(s *server) {
	a.life.Lock()
	defer a.life.Unlock()
	if a.current == s {
		a.stop()
		a.start()
	}
}

func (a *App) start() {
	if a.current != nil {
		return
	}
	l, err := net.Listen(a.network, a.address)
	// A sidecar that is being started holds a copy of the old listener until it calls exec.
	for tries := 0; err != nil && tries < 1000; tries++ {
		time.Sleep(10 * time.Millisecond)
		l, err = net.Listen(a.network, a.address)
	}
	if err != nil {
		a.t.Errorf("starting the app: %v", err)
		return
	}
	a.current = &server{app: a}
	listen := a.current.listenHTTP
	if a.options.Mode.Scheme == "grpc" {
		listen = a.current.listenGRPC
	}
	serve, stop := listen()
	stopped := make(chan struct{})
	a.running.Go(func() {
		defer close(stopped)
		_ = serve(l) // it fails only by being stopped
	})
	a.current.close = func() {
		stop()
		<-stopped
	}
}

func (a *App) stop() {
	if a.current != nil {
		a.current.cut()
		a.current.close()
		a.current = nil
	}
}
