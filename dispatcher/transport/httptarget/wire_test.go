package httptarget

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/record/traceheader"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// offline returns a transport that is never made to connect.
func offline[T any](t testing.TB, mode string) T {
	transport, err := New(&config.Subscription{Name: "orders", Target: config.Target{URL: "http://127.0.0.1:1/", Mode: mode}})
	if err != nil {
		t.Fatal(err)
	}
	return transport.(T)
}

func FuzzAnAnswerAcksOnlyWhatItLists(f *testing.F) {
	for _, seed := range []string{"OK", `{"acked":[1,"2"]}`, `{"failed":[{"delivery_id":1,"reason":"\ud800","retry_after_ms":1e400}]}`, `{"acked":[1`} {
		f.Add([]byte(seed))
	}
	transport := offline[*batcher](f, config.ModeBatch)
	f.Fuzz(func(t *testing.T, body []byte) {
		if got, want := isJSON(body), json.Valid(body) && utf8.Valid(body); got != want {
			t.Errorf("isJSON is %v, but encoding/json says %v", got, want)
		}
		reply := transport.reply(&dispatcher.Request{Deliveries: []dispatcher.Delivery{{ID: 1}}}, &exchange{answer: body})
		if reply.Rest.Kind == dispatcher.Ack && json.Valid(body) && utf8.Valid(body) {
			t.Error("a JSON body acked what it did not list")
		}
		for _, failure := range append(reply.Failed, dispatcher.Failure{Verdict: reply.Rest}) {
			if len(failure.Reason) > render.MaxReason || !utf8.ValidString(failure.Reason) || failure.RetryAfter < 0 {
				t.Errorf("the verdict is %+v", failure)
			}
		}
	})
}

func FuzzABatchIsJSONWithinItsSize(f *testing.F) {
	f.Add([]byte{0xff}, "\"\\\x00\xff\u2028")
	transport := offline[*batcher](f, config.ModeBatch)
	f.Fuzz(func(t *testing.T, value []byte, name string) {
		r := &record.Record{Key: value, Value: value, Headers: []record.Header{{Key: name, Value: value}}}
		trace := &dispatcher.Trace{Parent: strings.Repeat("0", traceheader.ParentSize)}
		x := transport.encode([]dispatcher.Delivery{{Record: r, ID: maxID, Trace: trace}})
		defer x.release()
		var got struct{ Records []record.Record }
		if err := json.Unmarshal(x.body, &got); err != nil || len(x.body) > transport.Size(r) {
			t.Fatalf("%d bytes, of at most %d: %v", len(x.body), transport.Size(r), err)
		}
		if h := got.Records[0].Headers[0]; h.Key != string([]rune(name)) || !slices.Equal(h.Value, value) {
			t.Errorf("the header is %q", h)
		}
	})
}

var sample = dispatcher.Delivery{ID: 1 << 20, Record: &record.Record{
	Topic: "orders", Key: []byte("customer-123"), Value: []byte(`{"note":"` + strings.Repeat("x", 245) + `"}`),
	Headers: []record.Header{{Key: "type", Value: []byte("order")}},
}}

func BenchmarkEncodeSingle(b *testing.B) {
	transport := offline[*single](b, config.ModeSingle)
	b.ReportAllocs()
	for b.Loop() {
		transport.encode(&sample).release()
	}
}

func BenchmarkEncodeBatch(b *testing.B) {
	transport, batch := offline[*batcher](b, config.ModeBatch), slices.Repeat([]dispatcher.Delivery{sample}, 500)
	b.ReportAllocs()
	for b.Loop() {
		transport.encode(batch).release()
	}
}

// A redriven record's topic comes from its headers, so even that is the record's to choose.
func FuzzARecordAddsNoHeaderOfItsOwn(f *testing.F) {
	const attack = "a/b\r\nEvil: 1\r\n\r\nGET / HTTP/1.1"
	f.Add(attack, []byte(attack), "content-type", []byte(attack), []byte(attack))
	f.Add("orders", []byte{0xff, '\n'}, attack, []byte("a/b; c=\"\r\n\""), []byte(nil))
	transport := offline[*single](f, config.ModeSingle)
	transport.cloudEvents = true
	f.Fuzz(func(t *testing.T, topic string, key []byte, name string, header, value []byte) {
		r := &record.Record{Topic: topic, Key: key, Value: value, Headers: []record.Header{{Key: name, Value: header}}}
		x := transport.encode(&dispatcher.Delivery{Record: r})
		defer x.release()
		x.head.end(len(x.body))
		wire := bufio.NewReader(bytes.NewReader(slices.Concat([]byte(x.head), x.body)))
		request, err := http.ReadRequest(wire)
		if err != nil {
			t.Fatal(err)
		}
		if body, _ := io.ReadAll(request.Body); !bytes.Equal(body, value) || wire.Buffered() > 0 {
			t.Errorf("the body is %q", body)
		}
		for name, values := range request.Header {
			if !ownHeader.MatchString(name) || len(values) != 1 {
				t.Errorf("%s: %q", name, values)
			}
		}
	})
}

var ownHeader = regexp.MustCompile(`^(Pushka-.*|Ce-.*|Content-Type|Content-Length|User-Agent)$`)

func TestTheUsersHostAndAgentReplaceOurs(t *testing.T) {
	var h head
	h.begin("GET", "/up", "127.0.0.1:80", []link.Header{{Name: "host", Value: "app"}, {Name: "user-agent", Value: "mine"}, {Name: "x-a", Value: "1"}})
	h.end(0)
	if want := "GET /up HTTP/1.1\r\nx-a: 1\r\nHost: app\r\nUser-Agent: mine\r\nContent-Length: 0\r\n\r\n"; string(h) != want {
		t.Errorf("got %q", h)
	}
}
