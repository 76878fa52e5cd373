package link

import "github.com/pushka-sidecar/pushka/dispatcher"

// The names of the W3C trace context, and the length of a traceparent.
const (
	TraceParent     = "traceparent"
	TraceState      = "tracestate"
	TraceParentSize = 55
)

// TracedHeaders returns the record's headers with the delivery's trace, if it has one, in place of the
// record's own traceparent. Batches and streams need that, having no call of their own for each record.
func TracedHeaders(d *dispatcher.Delivery) []dispatcher.Header {
	if d.Trace == nil {
		return d.Headers
	}
	parent := dispatcher.Header{Key: TraceParent, Value: []byte(d.Trace.Parent)}
	headers := make([]dispatcher.Header, 0, len(d.Headers)+1)
	placed := false
	for _, h := range d.Headers {
		switch {
		case h.Key != TraceParent:
			headers = append(headers, h)
		case !placed:
			headers, placed = append(headers, parent), true
		}
	}
	if !placed {
		headers = append(headers, parent)
	}
	return headers
}
