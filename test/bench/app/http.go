package app

import (
	"bytes"
	"encoding/base64"
	"io"
	"log"
	"net"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/pushka-sidecar/pushka/test/bench/workload"
)

// Path is where the HTTP protocols take records.
const Path = "/records"

const maxRequest = 256 << 20

func overHTTP(read reader, answer answerer) protocol {
	return func(a *App, l net.Listener) func() {
		server := &fasthttp.Server{
			Handler:                       func(ctx *fasthttp.RequestCtx) { a.serveHTTP(ctx, read, answer) },
			MaxRequestBodySize:            maxRequest,
			ReadBufferSize:                16 << 10,
			DisableHeaderNamesNormalizing: true,
			NoDefaultServerHeader:         true,
			NoDefaultDate:                 true,
			NoDefaultContentType:          true,
			// Killing the gateway breaks every connection.
			Logger: log.New(io.Discard, "", 0),
		}
		var serving sync.WaitGroup
		serving.Go(func() { _ = server.Serve(l) })
		return func() {
			_ = server.Shutdown()
			_ = l.Close() // in case Serve had not begun
			serving.Wait()
		}
	}
}

func (a *App) serveHTTP(ctx *fasthttp.RequestCtx, read reader, answer answerer) {
	if !ctx.IsPost() || string(ctx.RequestURI()) != Path {
		ctx.SetStatusCode(fasthttp.StatusNotFound)
		return
	}
	c := a.calls.Get().(*call)
	defer a.calls.Put(c)
	switch ok := a.serve(c, ctx.PostBody(), read, answer); {
	case !ok && len(c.items) > 0 && c.items[0].verdict == busy:
		ctx.SetStatusCode(fasthttp.StatusServiceUnavailable)
		ctx.Response.Header.Set("Retry-After", "1")
	case !ok:
		ctx.SetStatusCode(fasthttp.StatusInternalServerError)
	case len(c.out) > 0:
		ctx.SetContentType("application/json")
		ctx.SetBody(c.out)
	}
}

func readRaw(c *call, body []byte) { c.add(nil, body) }

func readLines(c *call, body []byte) {
	for line := range bytes.Lines(body) {
		c.add(nil, line)
	}
}

// readEnvelope reads JSON that holds values in base64. A search for how every value begins is enough to
// find them. The nth value's id is what stands between the nth idName and idEnd.
func readEnvelope(idName string, idEnd byte) reader {
	const encodedHead = workload.Head / 3 * 4
	name, start := []byte(idName), []byte(workload.Base64Start)
	return func(c *call, body []byte) {
		for ids := body; ; {
			at := bytes.Index(body, start)
			if at < 0 || len(body) < at+encodedHead {
				return
			}
			var head [workload.Head]byte
			size, _ := base64.StdEncoding.Decode(head[:], body[at:at+encodedHead]) // a short head has no number
			var id []byte
			if len(name) > 0 {
				_, ids, _ = bytes.Cut(ids, name)
				id = ids[:max(bytes.IndexByte(ids, idEnd), 0)]
			}
			c.add(id, head[:size])
			// IndexByte passes over the rest of the value faster than Index would.
			body = body[at+max(bytes.IndexByte(body[at:], '"'), encodedHead):]
		}
	}
}

func answerDaprJSON(out []byte, items []item) ([]byte, bool) {
	out = append(out, `{"statuses":[`...)
	for _, it := range items {
		out = append(append(append(out, `{"entryId":"`...), it.id...), `","status":"SUCCESS"},`...)
	}
	return append(trimComma(out), "]}"...), allAcked(items)
}

// answerPushkaJSON lists every id, as the answer to Dapr has to, though an empty answer would ack them all.
func answerPushkaJSON(out []byte, items []item) ([]byte, bool) {
	out = append(out, `{"acked":[`...)
	for _, it := range items {
		if it.verdict == acked {
			out = append(append(out, it.id...), ',')
		}
	}
	out = append(trimComma(out), `],"failed":[`...)
	for _, it := range items {
		switch it.verdict {
		case failed:
			out = append(append(append(out, `{"delivery_id":`...), it.id...), `,"reason":"`+reason+`"},`...)
		case busy:
			out = append(append(append(out, `{"delivery_id":`...), it.id...), `,"retry_after_ms":1000},`...)
		}
	}
	return append(trimComma(out), "]}"...), true
}

func trimComma(b []byte) []byte { return bytes.TrimSuffix(b, []byte(",")) }
