package httptarget

import (
	"bytes"
	"context"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/record/traceheader"
)

// maxAnswer bounds the JSON answer to a batch.
const maxAnswer = 16 << 20

// Upper bounds on what JSON adds to the content of a header and of a record.
const (
	headerBound = len(`{"key":"","value":},`)
	numberBound = len("-9223372036854775808")
	schemaBound = len(`,"value_schema":{"name":"","id":,"guid":""}`) + numberBound
	recordBound = len(`{"delivery_id":,"topic":"","partition":,"offset":,"timestamp_ms":,"attempt":,"key":,"value":,"headers":[]},`) +
		len(redrivenField) + 5*numberBound + headerBound + len(traceheader.Parent) + 2*traceheader.ParentSize
)

const redrivenField = `,"redriven":true`

const batchFix = `answer {"acked": [delivery_id, …], "failed": [{"delivery_id": …}]}, or with no body to ack every record`

// batcher is the transport of batch mode.
type batcher struct {
	*client
	// opening is the body up to the first record.
	opening []byte
}

func newBatcher(c *client) *batcher {
	return &batcher{client: c, opening: append(appendString([]byte(`{"subscription":`), c.sub.Name), `,"records":[`...)}
}

// Size implements dispatcher.Transport.
func (t *batcher) Size(r *record.Record) int {
	// Kafka allows nothing in a topic's name that JSON would escape.
	size := len(t.opening) + len("]}") + recordBound + len(r.Topic) + bytesSize(r.AppKey()) + bytesSize(r.AppValue())
	for _, h := range r.Headers {
		size += headerBound + 6*len(h.Key) + bytesSize(h.Value, false)
	}
	if key, value := r.Schemas(); key != nil || value != nil {
		size += 2*schemaBound + 6*(key.TextSize()+value.TextSize())
	}
	return size
}

// Send implements dispatcher.Transport.
func (t *batcher) Send(ctx context.Context, req *dispatcher.Request, _ dispatcher.Answers) dispatcher.Reply {
	x := t.encode(req.Deliveries)
	defer x.release()
	if verdict := t.call(ctx, x); verdict.Kind != dispatcher.Ack {
		return dispatcher.Reply{Rest: verdict}
	}
	return t.reply(req, x)
}

func (t *batcher) encode(deliveries []dispatcher.Delivery) *exchange {
	x := t.begin(fasthttp.MethodPost, t.link.Path)
	x.head.add(contentType, jsonType)
	b := x.scratch[:0]
	b = append(b, t.opening...)
	for i := range deliveries {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendRecord(b, &deliveries[i])
	}
	b = append(b, "]}"...)
	x.scratch, x.body, x.limit = b, b, maxAnswer
	return x
}

func appendRecord(b []byte, d *dispatcher.Delivery) []byte {
	b = strconv.AppendUint(append(b, `{"delivery_id":`...), d.ID, 10)
	b = appendString(append(b, `,"topic":`...), d.Topic)
	b = strconv.AppendInt(append(b, `,"partition":`...), int64(d.Partition), 10)
	b = strconv.AppendInt(append(b, `,"offset":`...), d.Offset, 10)
	b = strconv.AppendInt(append(b, `,"timestamp_ms":`...), d.TimestampMs, 10)
	b = strconv.AppendUint(append(b, `,"attempt":`...), uint64(d.Attempt), 10)
	if d.Redriven {
		b = append(b, redrivenField...)
	}
	key, decoded := d.AppKey()
	b = appendBytes(append(b, `,"key":`...), key, decoded)
	value, decoded := d.AppValue()
	b = appendBytes(append(b, `,"value":`...), value, decoded)
	keySchema, valueSchema := d.Schemas()
	b = appendSchema(b, `,"key_schema":`, keySchema)
	b = appendSchema(b, `,"value_schema":`, valueSchema)
	b = append(b, `,"headers":[`...)
	for i, h := range link.TracedHeaders(d) {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendString(append(b, `{"key":`...), h.Key)
		b = append(appendBytes(append(b, `,"value":`...), h.Value, false), '}')
	}
	return append(b, "]}"...)
}

func appendSchema(b []byte, label string, schema *record.Schema) []byte {
	if schema == nil {
		return b
	}
	b = appendString(append(append(b, label...), `{"name":`...), schema.Name)
	b = strconv.AppendInt(append(b, `,"id":`...), schema.ID, 10)
	return append(appendString(append(b, `,"guid":`...), schema.GUID), '}')
}

// reply reads a 2xx answer. A body that was meant as JSON but cannot be read must not pass for "no JSON
// body", for it may list failures.
func (t *batcher) reply(req *dispatcher.Request, x *exchange) dispatcher.Reply {
	misrouted := func(words, fix string) dispatcher.Reply { return dispatcher.Reply{Rest: t.link.Misrouted(words, fix)} }
	body := bytes.TrimSpace(bytes.TrimPrefix(x.answer, []byte("\uFEFF")))
	encoding := x.response.Header.ContentEncoding()
	switch {
	case len(body) == 0 && !x.overflowed:
	case len(encoding) > 0 && !bytes.EqualFold(encoding, []byte("identity")):
		return misrouted("the answer is compressed", "send it with no Content-Encoding")
	case !x.overflowed && isJSON(body):
		acked, failed, err := t.parseAnswer(string(body), len(req.Deliveries))
		if err != nil {
			return misrouted("the answer cannot be understood: "+err.Error(), batchFix)
		}
		return t.link.BatchReply(req, acked, failed, batchFix)
	case len(body) == 0 || body[0] == '{' || body[0] == '[' || bytes.Contains(bytes.ToLower(x.response.Header.ContentType()), []byte("json")):
		return misrouted("the answer is not valid JSON of under 16 MiB: "+t.words(x), batchFix)
	}
	return dispatcher.Reply{Rest: dispatcher.Verdict{Kind: dispatcher.Ack}}
}
