package e2e

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
)

// content is the part of a record that must never change. reflect.DeepEqual tells its nulls from its empties.
type content struct {
	Key, Value []byte
	Headers    []kgo.RecordHeader
}

func contentOf(key, value []byte, headers []kgo.RecordHeader) content {
	c := content{Key: key, Value: value}
	for _, h := range headers {
		if !strings.HasPrefix(h.Key, "pushka-dlq-") {
			c.Headers = append(c.Headers, h)
		}
	}
	return c
}

func awkwardRecords() []*kgo.Record {
	trace := []kgo.RecordHeader{{Key: "traceparent", Value: []byte("00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")}}
	return []*kgo.Record{
		{Key: nil, Value: []byte("null key")},
		{Key: []byte{}, Value: []byte("empty key")},
		{Key: []byte("tombstone"), Value: nil, Headers: trace},
		{Key: []byte("empty value"), Value: []byte{}, Headers: trace},
		{Key: []byte{0xff, 0, '\r', '\n'}, Value: []byte{0, 0xfe}},
		{Key: []byte(" a+b/c%20 注文 "), Value: []byte(`{"json": true}`)},
		{Key: []byte("headers"), Value: []byte("v"), Headers: []kgo.RecordHeader{
			{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte("2")}, {Key: "A", Value: []byte("3")},
			{Key: "null"}, {Key: "empty", Value: []byte{}},
			{Key: "binary", Value: []byte{0x02, 0xff, 0}}, {Key: "new\nline", Value: []byte("x\r\nHost: y")},
			{Key: "注文", Value: []byte("注文")}, {Key: "a space", Value: []byte(" a+b&c=d%41 ")},
		}},
	}
}

func TestRecordsReachTheAppAndTheDeadLetterTopicAsWritten(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode})
		records := awkwardRecords()
		ids := s.Produce(records...)
		s.App.Handle(always(harness.Reject("unreadable")))
		s.Start()
		for i, letter := range s.Finish(ids...) {
			want, got := contentOf(records[i].Key, records[i].Value, records[i].Headers), s.App.DeliveriesOf(ids[i])[0]
			if c := contentOf(got.Key, got.Value, got.Headers); !reflect.DeepEqual(c, want) {
				t.Errorf("the app got %#v, want %#v", c, want)
			}
			if got.TimestampMs != records[i].Timestamp.UnixMilli() || got.Attempt != 1 {
				t.Errorf("the app got time %d and attempt %d, want %d and 1", got.TimestampMs, got.Attempt, records[i].Timestamp.UnixMilli())
			}
			if c := contentOf(letter.Key, letter.Value, letter.Headers); !reflect.DeepEqual(c, want) {
				t.Errorf("the dead letter has %#v, want %#v", c, want)
			}
			wantLetter(t, letter, "cause", "rejected")
		}
	})
}

func TestNoBytesInARecordStopTheSidecar(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		source := rand.NewChaCha8([32]byte{})
		random := rand.New(source)
		noise := func() []byte {
			b := make([]byte, []int{0, 1, 5, 60, 9000}[random.IntN(5)])
			_, _ = source.Read(b) // it never fails
			return b
		}
		s := harness.New(t, harness.Options{Mode: mode, TopicSettings: []string{"retention.ms=-1"}})
		records := make([]*kgo.Record, 200)
		for i := range records {
			key := noise()
			records[i] = &kgo.Record{Key: key[:min(len(key), 500)], Value: noise(), Timestamp: time.UnixMilli(random.Int64N(time.Now().UnixMilli()))}
			for _, name := range []string{string(noise()), "content-type", "traceparent", "pushka-dlq-offset"}[:random.IntN(5)] {
				records[i].Headers = append(records[i].Headers, kgo.RecordHeader{Key: name, Value: noise()})
			}
		}
		ids := s.Produce(records...)
		s.App.Handle(func(r *harness.Record) harness.Answer {
			if r.Offset < 20 {
				return harness.Reject("\x1b[2J\x00\n注文")
			}
			return harness.Ack
		})
		sidecar := s.Start()
		s.Finish(ids[:20]...)
		for _, got := range s.App.Deliveries() {
			if want := records[got.Offset]; !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) {
				t.Errorf("%v arrived changed", got.ID)
			}
		}
		sidecar.Stop()
		if strings.Contains(sidecar.Output(), "\x1b") {
			t.Error("the app's escape sequence reached the log")
		}
	})
}
