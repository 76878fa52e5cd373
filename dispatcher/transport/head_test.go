package transport_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
)

// serveLikeTomcat answers 400 to a request whose first line and headers are over 8,192 bytes together. It passes on
// the headers of the others.
func serveLikeTomcat(got chan<- http.Header) func(net.Listener) func() {
	answer := func(conn net.Conn) {
		defer conn.Close()
		status := "400 Bad Request"
		if req, err := http.ReadRequest(bufio.NewReader(io.LimitReader(conn, 8192))); err == nil {
			status = "204 No Content"
			got <- req.Header
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 "+status+"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	}
	return func(listener net.Listener) func() {
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go answer(conn)
			}
		}()
		return func() {}
	}
}

func TestTheWholeHeadFitsAServerWithTheUsualLimit(t *testing.T) {
	text := func(n int) string { return strings.Repeat("x", n) }
	for name, c := range map[string]struct {
		change    func(*config.Target, *dispatcher.Delivery)
		truncated string
	}{
		"nothing else": {func(*config.Target, *dispatcher.Delivery) {}, ""},
		"a token":      {func(to *config.Target, _ *dispatcher.Delivery) { to.Token.Text = text(2000) }, "true"},
		"a short one":  {func(to *config.Target, _ *dispatcher.Delivery) { to.Token.Text = text(1200) }, ""},
		"a long query": {func(to *config.Target, _ *dispatcher.Delivery) { to.URL += text(2000) }, "true"},
		"headers and CloudEvents": {func(to *config.Target, _ *dispatcher.Delivery) {
			to.Headers, to.Format = map[string]config.Secret{"X-Key": {Text: text(1700)}}, config.FormatCloudEvents
		}, "true"},
		"a tracestate": {func(_ *config.Target, d *dispatcher.Delivery) {
			d.Trace = &dispatcher.Trace{Parent: text(55), State: text(8000)}
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			a, got := newApp(t, way{"http", config.ModeSingle, "tcp"}), make(chan http.Header, 1)
			a.stop()
			a.startWith(serveLikeTomcat(got))
			d := withHeaders(header("large", text(6100)), header("small", "1"))
			c.change(&a.sub.Target, &d)
			if verdict := a.send(d); verdict.Kind != dispatcher.Ack {
				t.Fatalf("got %+v", verdict)
			}
			head := <-got
			if head.Get("Pushka-Truncated") != c.truncated || head.Get("Pushka-Key") != "key" || !strings.HasSuffix(head.Get("Pushka-Headers"), "small=1") {
				t.Errorf("the app got %.40q", head)
			}
		})
	}
}

func TestATokenOverTheUsualLimitCostsTheRecordNothing(t *testing.T) {
	inWays(t, "http/single/tcp", func(t *testing.T, a *app) {
		a.sub.Target.Token.Text = strings.Repeat("x", 9000)
		if got := a.deliver(withHeaders(header("a", strings.Repeat("x", 6000)))).metadata; got["Pushka-Truncated"] != nil {
			t.Errorf("the app got %.40q", got)
		}
	})
}
