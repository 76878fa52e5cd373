package publish

import (
	"reflect"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

func FuzzARequestMeansWhatItDoesToTheGeneratedCode(f *testing.F) {
	headers := []*pushkav1.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "é", Value: []byte("v")}}
	whole, err := proto.Marshal(&pushkav1.PublishRequest{Topic: "orders", Records: []*pushkav1.PublishRecord{
		{Key: []byte("k"), Content: &pushkav1.PublishRecord_Value{Value: []byte("v")}, Headers: headers[:1], TimestampMs: -5},
		{Key: []byte{}, Content: &pushkav1.PublishRecord_Tombstone{Tombstone: true}, Headers: headers[1:]},
		{Content: &pushkav1.PublishRecord_Value{}, Headers: headers},
	}})
	if err != nil {
		f.Fatal(err)
	}
	for size := range len(whole) + 1 {
		f.Add(whole[:size])
	}
	for _, record := range []string{
		"\x12\x01v\x18\x01",                // a value, then a tombstone
		"\x18\x01\x12\x01v",                // a tombstone, then a value
		"\x12\x01v\x18\x00",                // a value, then a tombstone that is false
		"\x10\x01",                         // a value of the wrong wire type
		"\x12\x00\x7dfour\x7b\x7c",         // unknown fields
		"\x12\x00\x80\x80\x80\x80\x10\x00", // a field number past the limit
		"\x12\x00\x22\x03\x0a\x01\xff",     // a header name that is not UTF-8
		"\x12\x00\x22\x02\x0a\x05",         // a header that is cut short
	} {
		f.Add(append([]byte{byte(requestRecord), byte(len(record))}, record...))
	}
	f.Fuzz(func(t *testing.T, request []byte) {
		topic, encoded, err := splitRequest(request)
		var got []producer.Record
		if err == nil {
			got, err = readRecords(encoded)
		}
		// DeepEqual tells null from empty.
		wantTopic, want, ok := readWithGeneratedCode(request)
		switch {
		case !ok && err == nil && !hasTopicThatIsNotText(request):
			t.Fatalf("accepted %v, which the generated code refuses", got)
		case ok && (err != nil || topic != wantTopic || !reflect.DeepEqual(got, want)):
			t.Fatalf("got %q, %#v, %v; want %q, %#v", topic, got, err, wantTopic, want)
		}
	})
}

// hasTopicThatIsNotText finds what only the generated code refuses. The service allows no topic of such a name.
func hasTopicThatIsNotText(request []byte) bool {
	for f := (fields{rest: request}); f.next(); {
		if f.tag == requestTopic && !utf8.Valid(f.bytes) {
			return true
		}
	}
	return false
}

func readWithGeneratedCode(encoded []byte) (topic string, records []producer.Record, ok bool) {
	var request pushkav1.PublishRequest
	if proto.Unmarshal(encoded, &request) != nil {
		return "", nil, false
	}
	for _, in := range request.GetRecords() {
		r := producer.Record{Key: in.GetKey(), TimestampMs: in.GetTimestampMs(), Headers: []record.Header{}}
		if _, isValue := in.GetContent().(*pushkav1.PublishRecord_Value); isValue {
			r.Value = append([]byte{}, in.GetValue()...)
		} else if !in.GetTombstone() {
			return "", nil, false
		}
		for _, h := range in.GetHeaders() {
			r.Headers = append(r.Headers, record.Header{Key: h.GetKey(), Value: h.GetValue()})
		}
		records = append(records, r)
	}
	return request.GetTopic(), records, len(records) > 0 && len(records) <= maxRecords
}
