package transport_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport"
	"github.com/pushka-sidecar/pushka/internal/config"
)

const page = `<!doctype html><html lang="en"><head><title>Shop</title></head><body><div id="root"></div></body></html>`

func TestAnHTMLDocumentAcksNothing(t *testing.T) {
	inWays(t, "http", func(_ *testing.T, a *app) {
		for _, body := range []string{
			page, "\uFEFF\r\n" + page, "<!-- Licence\n<> -->\n" + page, `<?xml version="1.0"?>` + page, "<HTML>\n<BODY>Sign in", "<head><title>x</title>",
			`<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.01//EN">`, page + strings.Repeat(" ", 100_000),
		} {
			a.gives(reply(200, body, "Content-Type", "text/html"), dispatcher.Misrouted, "200", "catch-all", a.address)
		}
		a.gives(reply(200, page, "Content-Type", "text/plain"), dispatcher.Misrouted, "HTML page")
		for _, body := range []string{"", "ok", "<p>done</p>", "<header>done</header>", `<?xml version="1.0"?><ok/>`, "stored " + page} {
			a.gives(reply(200, body, "Content-Type", "text/html; charset=utf-8"), dispatcher.Ack)
		}
	})
}

// serve replaces the app with routes, each of which answers with its text.
func (a *app) serve(routes map[string]string) {
	mux := http.NewServeMux()
	for pattern, body := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	a.stop()
	a.startWith(func(listener net.Listener) func() {
		server := &http.Server{Handler: mux} //nolint:gosec // Only the test calls it.
		go server.Serve(listener)            //nolint:errcheck // It ends with Close.
		return func() { _ = server.Close() }
	})
}

func TestACatchAllIsFoundWithoutARecord(t *testing.T) {
	inWays(t, "http", func(t *testing.T, a *app) {
		batch := a.mode == config.ModeBatch
		for _, c := range []struct {
			routes         map[string]string
			found, certain bool
		}{
			{map[string]string{"POST /records": "ok"}, false, false},
			{map[string]string{"/": page}, true, batch},
			{map[string]string{"/": page, "POST /records": "ok"}, !batch, false},
		} {
			a.serve(c.routes)
			if certain, err := transport.FindCatchAll(t.Context(), &a.sub); (err != nil) != c.found || certain != c.certain {
				t.Errorf("with %.10q: got %v, certain %v", c.routes, err, certain)
			}
		}
	})
}

func TestARebalanceEventThatGetsAPageHasFailed(t *testing.T) {
	inWays(t, "http/single/tcp", func(t *testing.T, a *app) {
		a.sub.Target.OnRebalance = "/rebalanse"
		a.serve(map[string]string{"/": page})
		if err := a.transport().Notify(t.Context(), dispatcher.Rebalance{}); err == nil || !strings.Contains(err.Error(), "catch-all") {
			t.Errorf("got %v", err)
		}
	})
}
