package httptarget

import (
	"strconv"

	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
)

// head is a request's first line and headers, as they are written. It escapes nothing: what it is given
// is a number, is percent-encoded, or has been checked to be one line.
type head []byte

// begin starts a request anew. The user's headers may take the place of Host and User-Agent.
func (h *head) begin(method, path, host string, headers []link.Header) {
	*h = append(append(append(append((*h)[:0], method...), ' '), path...), " HTTP/1.1\r\n"...)
	agent := "pushka"
	for _, header := range headers {
		switch header.Name {
		case "host":
			host = header.Value
		case "user-agent":
			agent = header.Value
		default:
			h.add(header.Name, header.Value)
		}
	}
	h.add("Host", host)
	h.add("User-Agent", agent)
}

func (h *head) add(name, value string)             { *h = endLine(append(h.named(name), value...)) }
func (h *head) addBytes(name string, value []byte) { *h = endLine(append(h.named(name), value...)) }
func (h *head) addNumber(name string, n int64)     { *h = endLine(strconv.AppendInt(h.named(name), n, 10)) }

// end closes the head of a request with a body of this size.
func (h *head) end(size int) {
	h.addNumber("Content-Length", int64(size))
	*h = endLine(*h)
}

func (h *head) named(name string) []byte { return append(append(*h, name...), ": "...) }

func endLine(b []byte) []byte { return append(b, "\r\n"...) }
