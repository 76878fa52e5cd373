package httptarget

import (
	"bytes"
	"cmp"
	"context"
	"mime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/record/httpwire"
	"github.com/pushka-sidecar/pushka/internal/record/traceheader"
	"github.com/pushka-sidecar/pushka/internal/render"
)

const (
	// maxHead bounds a request's first line and headers together. Tomcat and Jetty refuse more than 8,192 bytes,
	// and a proxy on the way may add a little.
	maxHead = 8000
	// maxRecordHead bounds the part of that which a record's key and headers take, once encoded.
	maxRecordHead = 6 << 10
	// closingBound is the most that is still to be written beside those: the names of their headers, and the end.
	closingBound = len(httpwire.KeyBase64+httpwire.Headers+httpwire.Truncated+"true"+"Content-Length"+"1073741824") + 5*len(": \r\n")
	// maxMediaType bounds a record's own content type.
	maxMediaType = 256
)

// single is the transport of single mode: the body is the value, and the rest goes in headers.
type single struct {
	*client
	// name is the subscription's, fit for a header.
	name        string
	cloudEvents bool
}

func newSingle(c *client) *single {
	return &single{
		client:      c,
		name:        string(httpwire.AppendEscaped(nil, c.sub.Name)),
		cloudEvents: c.sub.Target.Format == config.FormatCloudEvents,
	}
}

// Size implements dispatcher.Transport. Like a server's limit it counts the body; the head has a bound
// of its own.
func (s *single) Size(r *record.Record) int {
	value, _ := r.AppValue()
	return len(value)
}

// Send implements dispatcher.Transport.
func (s *single) Send(ctx context.Context, req *dispatcher.Request, _ dispatcher.Answers) dispatcher.Reply {
	x := s.encode(&req.Deliveries[0])
	defer x.release()
	return dispatcher.Reply{Rest: s.call(ctx, x)}
}

func (s *single) encode(d *dispatcher.Delivery) *exchange {
	x := s.begin(fasthttp.MethodPost, s.link.Path)
	x.body, _ = d.AppValue()
	s.setContentType(x, d.Record)
	x.head.add(httpwire.Subscription, s.name)
	x.add(httpwire.Topic, httpwire.AppendEscaped(x.scratch[:0], d.Topic))
	x.head.addNumber(httpwire.Partition, int64(d.Partition))
	x.head.addNumber(httpwire.Offset, d.Offset)
	x.head.addNumber(httpwire.Timestamp, d.TimestampMs)
	x.head.addNumber(httpwire.Attempt, int64(d.Attempt))
	if d.Redriven {
		x.head.add(httpwire.Redriven, "true")
	}
	if x.body == nil {
		x.head.add(httpwire.Tombstone, "true")
	}
	keySchema, valueSchema := d.Schemas()
	x.addSchema(httpwire.KeySchema, keySchema)
	x.addSchema(httpwire.ValueSchema, valueSchema)
	if d.Trace != nil {
		x.head.add(traceheader.Parent, d.Trace.Parent)
	}
	if s.cloudEvents {
		x.addCloudEvent(d.Record)
	}
	x.addWhatFits(d)
	return x
}

// addWhatFits adds the headers whose size is up to the record's producer, as far as the head has room.
func (x *exchange) addWhatFits(d *dispatcher.Delivery) {
	limit := maxHead - closingBound
	if len(x.head) > limit {
		// The user's own headers are too much for a server with the usual limit, so this one has another.
		limit = len(x.head) + maxHead
	}
	key, _ := d.AppKey()
	key, headers, truncated := fit(key, d.Headers, min(limit-len(x.head), maxRecordHead))
	if key != nil {
		value, name := httpwire.AppendKey(x.scratch[:0], key)
		x.add(name, value)
	}
	if len(headers) > 0 {
		x.add(httpwire.Headers, httpwire.AppendHeaders(x.scratch[:0], headers))
	}
	if truncated {
		x.head.add(httpwire.Truncated, "true")
	}
	if d.Trace != nil && d.Trace.State != "" && len(x.head)+len(traceheader.State+": \r\n")+len(d.Trace.State) <= limit {
		x.head.add(traceheader.State, d.Trace.State)
	}
}

// add adds a header whose value was built in x.scratch.
func (x *exchange) add(name string, value []byte) {
	x.scratch = value
	x.head.addBytes(name, value)
}

// addSchema adds what is known of a schema, which may be nil.
func (x *exchange) addSchema(names httpwire.SchemaHeaders, schema *record.Schema) {
	if schema == nil {
		return
	}
	if schema.Name != "" {
		x.add(names.Name, httpwire.AppendEscaped(x.scratch[:0], schema.Name))
	}
	if schema.ID != 0 {
		x.head.addNumber(names.ID, schema.ID)
	}
	if schema.GUID != "" {
		x.add(names.GUID, httpwire.AppendEscaped(x.scratch[:0], schema.GUID))
	}
}

// addCloudEvent adds the binary-mode attributes. Source and id together name the record, so a
// redelivery is the same event.
func (x *exchange) addCloudEvent(r *record.Record) {
	x.head.add("Ce-Specversion", "1.0")
	x.head.add("Ce-Type", "pushka.record")
	x.add("Ce-Source", httpwire.AppendEscaped(append(x.scratch[:0], "/topics/"...), r.Topic))
	partition := strconv.AppendInt(x.scratch[:0], int64(r.Partition), 10)
	x.add("Ce-Id", strconv.AppendInt(append(partition, '-'), r.Offset, 10))
	// RFC 3339 has no later year, and SDKs refuse an event whose time they cannot parse.
	if at := time.UnixMilli(r.TimestampMs).UTC(); r.TimestampMs > 0 && at.Year() <= 9999 {
		x.add("Ce-Time", at.AppendFormat(x.scratch[:0], time.RFC3339Nano))
	}
}

func (s *single) setContentType(x *exchange, r *record.Record) {
	value, decoded := r.AppValue()
	switch {
	case s.sub.Target.ContentType != "":
		x.head.add(contentType, s.sub.Target.ContentType)
	case !decoded && x.findMediaType(r.Headers): // The record's own type describes its bytes before decoding.
		x.head.addBytes(contentType, x.mediaType)
	case decoded || isJSON(value):
		x.head.add(contentType, jsonType)
	default:
		x.head.add(contentType, bytesType)
	}
}

// findMediaType reports whether the last content-type among headers is valid, and leaves it in x.mediaType.
func (x *exchange) findMediaType(headers []record.Header) bool {
	for _, h := range slices.Backward(headers) {
		if !strings.EqualFold(h.Key, "content-type") {
			continue
		}
		if len(h.Value) == 0 || !bytes.Equal(h.Value, x.mediaType) && !validMediaType(h.Value) {
			return false
		}
		x.mediaType = append(x.mediaType[:0], h.Value...)
		return true
	}
	return false
}

func validMediaType(value []byte) bool {
	if len(value) > maxMediaType || bytes.ContainsFunc(value, render.NotPrintableASCII) {
		return false
	}
	name, _, err := mime.ParseMediaType(string(value))
	return err == nil && strings.Contains(name, "/")
}

// fit leaves out the largest of the key and the headers until the rest takes at most room bytes.
func fit(key []byte, headers []record.Header, room int) (_ []byte, _ []record.Header, truncated bool) {
	worst := 3*len(key) + 1
	for _, h := range headers {
		worst += 3*(len(h.Key)+len(h.Value)) + len("=&")
	}
	if worst <= room {
		return key, headers, false
	}

	// Part 0 is the key and part i is header i-1. Keeping the smallest first is leaving out the largest.
	sizes, order := []int{httpwire.KeySize(key)}, []int{0}
	for i, h := range headers {
		sizes, order = append(sizes, httpwire.HeaderSize(h)), append(order, i+1)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sizes[a], sizes[b]) })
	count := 0
	for ; count < len(order) && sizes[order[count]] <= room; count++ {
		room -= sizes[order[count]]
	}
	var keptKey []byte
	var kept []record.Header
	for _, part := range slices.Sorted(slices.Values(order[:count])) {
		if part == 0 {
			keptKey = key
		} else {
			kept = append(kept, headers[part-1])
		}
	}
	return keptKey, kept, count < len(order)
}
