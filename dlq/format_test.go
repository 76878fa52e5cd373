package dlq

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// versionOne is the stored format. Letters like this are in people's topics, so it must never change.
var versionOne = []record.Header{
	{Key: "own", Value: nil},
	{Key: "pushka-dlq-version", Value: []byte("1")},
	{Key: "pushka-dlq-topic", Value: []byte("orders")},
	{Key: "pushka-dlq-partition", Value: []byte("7")},
	{Key: "pushka-dlq-offset", Value: []byte("9007199254740993")},
	{Key: "pushka-dlq-timestamp", Value: []byte("1700000000123")},
	{Key: "pushka-dlq-group", Value: []byte("billing")},
	{Key: "pushka-dlq-attempts", Value: []byte("8")},
	{Key: "pushka-dlq-cause", Value: []byte("exhausted")},
	{Key: "pushka-dlq-reason", Value: []byte("500: no")},
}

func storedAs(headers []record.Header) *kafka.Message {
	return &kafka.Message{TopicPartition: kafka.TopicPartition{Topic: new("billing.dlq"), Partition: 1, Offset: 2}, Headers: kafkaclient.Headers(headers)}
}

func TestVersionOneIsWrittenAndRead(t *testing.T) {
	r := &record.Record{Topic: "orders", Partition: 7, Offset: 9007199254740993, TimestampMs: 1700000000123, Headers: versionOne[:1]}
	want := Letter{Record: r, Group: "billing", Attempts: 8, Cause: record.Exhausted, Reason: "500: no", Partition: 1, Offset: 2, beforeHolds: true}
	r.Redriven = true
	if got, err := parseLetter(storedAs(versionOne)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	for text, hold := range map[string]record.HoldID{"none": 0, "00f000000000beef": 0xf000000000beef} {
		headers := append(slices.Clone(versionOne), record.Header{Key: "pushka-dlq-hold", Value: []byte(text)})
		if got := letterHeaders(r, "billing", record.Diversion{Cause: record.Exhausted, Reason: "500: no", Attempts: 8, Hold: hold}); !reflect.DeepEqual(got, headers) {
			t.Errorf("wrote %q", got)
		}
		want.Hold, want.beforeHolds = hold, false
		if got, err := parseLetter(storedAs(headers)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v, %v", got, err)
		}
	}
}

func TestASecondRoundReplacesTheFirstRoundsHeaders(t *testing.T) {
	r := &record.Record{Topic: "billing.dlq", Headers: slices.Clone(versionOne)}
	headers := letterHeaders(r, "second", record.Diversion{Cause: record.Rejected})
	letter, err := parseLetter(storedAs(headers))
	if err != nil || len(headers) != len(versionOne)+1 || letter.Group != "second" || letter.Reason != "" {
		t.Errorf("got %q, %v", headers, err)
	}
	if !reflect.DeepEqual(r.Headers, versionOne) {
		t.Error("the record's own headers were changed")
	}
}

func TestParseNamesWhatIsWrongWithALetter(t *testing.T) {
	if _, err := parseLetter(storedAs(versionOne[:1])); !errors.Is(err, errForeign) {
		t.Errorf("got %v for a record without the headers, want errForeign", err)
	}
	for i, h := range versionOne[2:] {
		if _, err := parseLetter(storedAs(slices.Delete(slices.Clone(versionOne), i+2, i+3))); err == nil || !strings.Contains(err.Error(), h.Key) {
			t.Errorf("without %s got %v", h.Key, err)
		}
	}
	for name, value := range map[string]string{HeaderVersion: "2", HeaderPartition: "4294967296", HeaderOffset: "1e3"} {
		_, err := parseLetter(storedAs(append(slices.Clone(versionOne), record.Header{Key: name, Value: []byte(value)})))
		if err == nil || !strings.Contains(err.Error(), value) {
			t.Errorf("with %s=%s got %v", name, value, err)
		}
	}
}

func FuzzAnyRecordMakesALetterThatReadsBack(f *testing.F) {
	f.Add("own", []byte{0xff}, strings.Repeat("界", 400), int64(5))
	f.Add(HeaderOffset, []byte("x"), strings.Repeat("a\xff", 600), int64(-1))
	f.Fuzz(func(t *testing.T, name string, value []byte, reason string, offset int64) {
		r := &record.Record{Topic: "t", Offset: offset, Headers: []record.Header{{Key: name, Value: value}}}
		letter, err := parseLetter(storedAs(letterHeaders(r, "g", record.Diversion{Reason: reason})))
		if err != nil || letter.Record.Offset != offset {
			t.Fatalf("got %+v, %v", letter, err)
		}
		if !strings.HasPrefix(name, headerPrefix) && !reflect.DeepEqual(letter.Record.Headers, r.Headers) {
			t.Errorf("the headers came back as %q", letter.Record.Headers)
		}
		kept := letter.Reason
		if len(kept) > 1024 || !utf8.ValidString(kept) || utf8.ValidString(reason) && (!strings.HasPrefix(reason, kept) || len(kept) < min(len(reason), 1021)) {
			t.Errorf("the reason came back as %q", kept)
		}
	})
}
