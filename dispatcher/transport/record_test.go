package transport_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

func header(key, value string) record.Header {
	return record.Header{Key: key, Value: []byte(value)}
}

func withHeaders(headers ...record.Header) dispatcher.Delivery {
	d := plain()
	d.Headers = headers
	return d
}

// names lists the headers that the app got, with their values if short.
func names(c *call) string {
	var list []string
	for _, h := range c.records[0].GetHeaders() {
		list = append(list, h.GetKey()+"="+string(h.GetValue()[:min(len(h.GetValue()), 5)]))
	}
	return strings.Join(list, " ")
}

func TestRecordsArriveAsWritten(t *testing.T) {
	records := []record.Record{
		{},
		{Key: []byte{}, Value: []byte{}},
		{Key: []byte(" a+b%20&注文\r\n"), Value: []byte("\x00\xff"), Partition: math.MaxInt32, Offset: math.MaxInt64, TimestampMs: -1},
		{Key: []byte{0xff, 0}, Value: bytes.Repeat([]byte("large"), 100_000), TimestampMs: 1_700_000_000_000},
		{Headers: []record.Header{
			header("a", "1"), header("a", "2"), header("A", "3"), {Key: "null"}, header("empty", ""), header("", "nameless"),
			header("with space", "\x02\xff\r\nInjected: yes"), header("注文", "注文 + &=%"), header("\xff\xfe\"\\\x01", "bad name"),
		}},
	}
	inWays(t, "", func(t *testing.T, a *app) {
		for _, r := range records {
			r.Topic = "orders.eu-1"
			c := a.deliver(dispatcher.Delivery{Record: &r, Attempt: 3})
			got := c.records[0]
			want := &pushkav1.Record{
				DeliveryId: got.GetDeliveryId(), Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
				Key: r.Key, Value: r.Value, TimestampMs: r.TimestampMs, Attempt: 3,
			}
			for _, h := range r.Headers {
				want.Headers = append(want.Headers, &pushkav1.Header{Key: string([]rune(h.Key)), Value: h.Value})
			}
			if !proto.Equal(got, want) || c.subscription != "orders" || c.metadata.Get("Injected") != "" {
				t.Errorf("%s got %.500v\nwant %.500v", c.subscription, got, want)
			}
			size := len(c.body)
			if a.scheme == "grpc" {
				size = proto.Size(&pushkav1.HandleRequest{Subscription: c.subscription, Record: got})
			}
			if bound := a.transport().Size(&r); bound < size {
				t.Errorf("Size is %d for a request of %d", bound, size)
			}
		}
	})
}

func TestDecodedKeysAndValuesReplaceTheBytes(t *testing.T) {
	inWays(t, "tcp", func(t *testing.T, a *app) {
		d := withHeaders(header("content-type", "application/avro"))
		d.Plan = &record.Plan{Key: []byte(`"k"`), Value: []byte(`{"n":1}`)}
		if a.scheme == "http" {
			a.always(reply(204, ""))
		}
		c := a.deliver(d)
		if a.scheme == "http" && c.metadata.Get("Content-Type") != "application/json" {
			t.Errorf("the content type is %q", c.metadata.Get("Content-Type"))
		}
		if a.scheme == "http" && a.mode == config.ModeBatch {
			if !bytes.Contains(c.body, []byte(`"key":"k","value":{"n":1},`)) {
				t.Errorf("the body is %s", c.body)
			}
		} else if r := c.records[0]; string(r.GetKey()) != `"k"` || string(r.GetValue()) != `{"n":1}` {
			t.Errorf("the app got %v", r)
		}
	})
}

func TestATraceReachesTheApp(t *testing.T) {
	inWays(t, "tcp", func(t *testing.T, a *app) {
		d := withHeaders(header("traceparent", "old"), header("b", "2"), header("TraceParent", "older"))
		if c := a.deliver(d); c.metadata.Get("Traceparent") != "" {
			t.Error("with tracing off, a record's header became the call's")
		}
		d.Trace = &dispatcher.Trace{Parent: "new", State: "vendor=1"}
		c := a.deliver(d)
		got, want := names(c)+"|"+c.metadata.Get("Traceparent")+"|"+c.metadata.Get("Tracestate"), "traceparent=new b=2||"
		if a.mode == config.ModeSingle {
			want = "traceparent=old b=2 TraceParent=older|new|vendor=1"
		}
		if got != want || string(d.Headers[0].Value) != "old" {
			t.Errorf("headers|traceparent|tracestate are %q, want %q, and the record unchanged", got, want)
		}
	})
}

func TestTheHeadersOfAnHTTPDelivery(t *testing.T) {
	inWays(t, "http/single/tcp", func(t *testing.T, a *app) {
		a.sub.Target.Format = config.FormatCloudEvents
		d := withHeaders(header("a b", "1+1"), record.Header{Key: "null"})
		d.Key, d.Partition, d.Offset, d.TimestampMs = []byte("é +"), 2, 7, 1_700_000_000_250
		got := a.deliver(d).metadata
		for name, want := range map[string]string{
			"Pushka-Key": "%C3%A9%20%2B", "Pushka-Headers": "a%20b=1%2B1&null", "Pushka-Truncated": "", "Pushka-Tombstone": "",
			"Ce-Specversion": "1.0", "Ce-Type": "pushka.record", "Ce-Source": "/topics/orders", "Ce-Id": "2-7", "Ce-Time": "2023-11-14T22:13:20.25Z",
		} {
			if got.Get(name) != want {
				t.Errorf("%s is %q, want %q", name, got.Get(name), want)
			}
		}
		d.Key, d.TimestampMs = []byte{0xff, 0xfe}, math.MaxInt64
		if got = a.deliver(d).metadata; got.Get("Pushka-Key-Base64") != "//4=" || got["Pushka-Key"] != nil || got["Ce-Time"] != nil {
			t.Errorf("a binary key and an impossible time give %v", got)
		}
	})
}

func TestPastSixKiBTheLargestAreLeftOut(t *testing.T) {
	inWays(t, "http/single/tcp", func(t *testing.T, a *app) {
		text := func(n int) string { return strings.Repeat("x", n) }
		hugeKey := withHeaders(header("a", "1"))
		hugeKey.Key = []byte(text(1 << 20))
		for _, c := range []struct {
			dispatcher.Delivery
			want, truncated string
		}{
			{withHeaders(header("a", text(6000))), "key: a=xxxxx", ""},
			{withHeaders(header("a", text(3000)), header("b", text(3500)), header("c", "1")), "key: a=xxxxx c=1", "true"},
			{withHeaders(header("escaped", strings.Repeat("\xff", 2100)), header("b", text(3000))), "key: b=xxxxx", "true"},
			{hugeKey, ": a=1", "true"},
		} {
			got := a.deliver(c.Delivery)
			if have := string(got.records[0].GetKey()) + ": " + names(got); have != c.want || got.metadata.Get("Pushka-Truncated") != c.truncated {
				t.Errorf("the app got %.100q, truncated %q; want %q, %q", have, got.metadata.Get("Pushka-Truncated"), c.want, c.truncated)
			}
		}
		many := a.deliver(withHeaders(slices.Repeat([]record.Header{header("k", "v")}, 100_000)...))
		if size := len(many.metadata.Get("Pushka-Headers")); size < 6000 || size > 6<<10 {
			t.Errorf("100,000 headers take %d bytes", size)
		}
	})
}

func TestTheContentTypeOfAnHTTPDelivery(t *testing.T) {
	const json, binary = "application/json", "application/octet-stream"
	inWays(t, "http/single/tcp", func(t *testing.T, a *app) {
		for _, c := range []struct{ value, header, want string }{
			{` {"a":[1]} `, "", json},
			{`{"a":`, "", binary},
			{``, "", binary},
			{"\"\xff\"", "", binary},
			{strings.Repeat("[", 3<<20), "", binary},
			{"[" + strings.Repeat("{},", 20_000) + "{}]", "", json},
			{`{}`, "text/csv; charset=utf-8", "text/csv; charset=utf-8"},
			{`{}`, "avro", json},
			{`x`, "text/plain\r\nInjected: yes", binary},
			{`x`, "text/" + strings.Repeat("x", 300), binary},
		} {
			d := withValue([]byte(c.value))
			d.Headers = []record.Header{header("Content-Type", c.header)}
			if got := a.deliver(d).metadata.Get("Content-Type"); got != c.want {
				t.Errorf("%.20q with the header %.30q is sent as %q, want %q", c.value, c.header, got, c.want)
			}
		}
		fixed := newApp(t, a.way)
		fixed.sub.Target.ContentType = "text/xml"
		if got := fixed.deliver(withHeaders(header("content-type", "text/csv"))).metadata.Get("Content-Type"); got != "text/xml" {
			t.Errorf("target.content_type gave way to %q", got)
		}
	})
}
