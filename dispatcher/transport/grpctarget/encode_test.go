package grpctarget

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

func FuzzTheGeneratedCodeReadsWhatWeEncode(f *testing.F) {
	f.Add([]byte("key"), make([]byte, 200), "name\xff", int32(-1), int64(-1))
	f.Fuzz(func(t *testing.T, key, value []byte, name string, partition int32, offset int64) {
		r := &record.Record{Partition: partition, Offset: offset, Key: key, Value: value, Headers: []record.Header{{Key: name, Value: key}}}
		request := encode("s", []dispatcher.Delivery{{Record: r, ID: 1 << 53}}, true)
		want := &pushkav1.HandleRequest{Subscription: "s", Record: &pushkav1.Record{
			DeliveryId: 1 << 53, Partition: partition, Offset: offset, Key: key, Value: value,
			Headers: []*pushkav1.Header{{Key: string([]rune(name)), Value: key}},
		}}
		got := &pushkav1.HandleRequest{}
		if err := proto.Unmarshal(*request.buffer, got); err != nil || !proto.Equal(got, want) || request.size > sizeBound(r) {
			t.Errorf("%d bytes, of at most %d, read as %v, %v; want %v", request.size, sizeBound(r), got, err, want)
		}
	})
}

func BenchmarkEncodeBatch(b *testing.B) {
	r := &record.Record{Topic: "orders", Key: make([]byte, 12), Value: make([]byte, 256), Headers: []record.Header{{Key: "type"}}}
	batch := slices.Repeat([]dispatcher.Delivery{{Record: r, ID: 1 << 20}}, 500)
	b.ReportAllocs()
	for b.Loop() {
		buffers.Put(encode("orders", batch, true).buffer)
	}
}
