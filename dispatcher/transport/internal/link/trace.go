package link

import (
	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/record/traceheader"
)

// TracedHeaders returns the record's headers with the delivery's trace, if it has one, in place of the
// record's own traceparent. Batches and streams need that, having no call of their own for each record.
func TracedHeaders(d *dispatcher.Delivery) []record.Header {
	if d.Trace == nil {
		return d.Headers
	}
	return traceheader.Replace(d.Headers, traceheader.Parent, d.Trace.Parent)
}
