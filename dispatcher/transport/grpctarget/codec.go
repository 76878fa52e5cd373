package grpctarget

import (
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// minBuffer is above the size below which gRPC does not hand buffers back.
const minBuffer = 2 << 10

// frame is an encoded request. Sending it hands its buffer to gRPC, so it is sent at most once.
type frame struct {
	buffer *[]byte
	size   int
}

// decoder is an answer that reads itself. It keeps no reference to data.
type decoder interface{ decode(data []byte) }

// codec passes frames and decoders through, and treats anything else as a generated message.
type codec struct{}

// Name is empty, which keeps the content type at application/grpc.
func (codec) Name() string { return "" }

func (codec) Marshal(v any) (mem.BufferSlice, error) {
	if f, ok := v.(*frame); ok {
		return mem.BufferSlice{mem.NewBuffer(f.buffer, &buffers)}, nil
	}
	data, err := proto.Marshal(v.(proto.Message))
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	var flat []byte
	if len(data) == 1 {
		flat = data[0].ReadOnlyData()
	} else {
		flat = data.Materialize()
	}
	if d, ok := v.(decoder); ok {
		d.decode(flat)
		return nil
	}
	return proto.Unmarshal(flat, v.(proto.Message))
}

// bufferPool is a mem.BufferPool that, unlike gRPC's own, neither clears buffers nor rounds a batch up
// to a megabyte.
type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

func (p *bufferPool) Get(length int) *[]byte {
	buffer, ok := p.pool.Get().(*[]byte)
	if !ok {
		buffer = new([]byte)
	}
	if cap(*buffer) < max(length, minBuffer) {
		*buffer = make([]byte, max(length, minBuffer))
	}
	*buffer = (*buffer)[:length]
	return buffer
}

func (p *bufferPool) Put(buffer *[]byte) { p.pool.Put(buffer) }
