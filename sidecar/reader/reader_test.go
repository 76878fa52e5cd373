package reader

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// fixture is a topic and a Reader.
type fixture struct {
	*Reader
	t     *testing.T
	kafka *testkafka.Cluster
	topic string
	// got has each Partition's records so far, and last its latest chunk.
	got  map[*Partition][]*record.Record
	last map[*Partition]Chunk
}

func newFixture(t *testing.T, partitions int, budget int64) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, kafka: testkafka.Start(t)}
	f.topic = f.kafka.Topic(partitions)
	return f.withNewReader(budget)
}

func (f fixture) withNewReader(budget int64) *fixture {
	cluster, err := kafkaclient.New(config.Kafka{Brokers: f.kafka.Brokers}, slog.New(slog.DiscardHandler))
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(cluster.Close)
	f.Reader, f.got, f.last = New(cluster, budget), map[*Partition][]*record.Record{}, map[*Partition]Chunk{}
	f.t.Cleanup(f.Close)
	return &f
}

func (f *fixture) source(partition int32, offset int64) Source {
	return Source{Name: record.TopicPartition{Topic: f.topic, Partition: partition}, Offset: offset, LeaderEpoch: -1}
}

// produce writes n records of this size, whose keys take turns among ten.
func (f *fixture) produce(partition int32, n, size int) {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Partition: partition, Key: fmt.Append(nil, i%10), Value: make([]byte, size)}
	}
	f.kafka.Produce(f.topic, records...)
}

func (f *fixture) readUntil(done func() bool) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	for !done() {
		chunks, err := f.Read(ctx)
		if err != nil || ctx.Err() != nil {
			f.t.Fatal("reading:", err, ctx.Err())
		}
		for _, c := range chunks {
			f.got[c.Partition] = append(f.got[c.Partition], c.Records...)
			c.Expired += f.last[c.Partition].Expired
			f.last[c.Partition] = c
		}
	}
}

func (f *fixture) wantOffsets(p *Partition, from, to, step int64) {
	f.t.Helper()
	var got, want []int64
	for _, r := range f.got[p] {
		got = append(got, r.Offset)
	}
	for offset := from; offset < to; offset += step {
		want = append(want, offset)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("got %d offsets, beginning with %v; want %d from %d on", len(got), got[:min(len(got), 5)], len(want), from)
	}
}

func TestRecordsArriveAsWritten(t *testing.T) {
	f := newFixture(t, 1, 64<<20)
	stamp := time.UnixMilli(time.Now().UnixMilli())
	written := []*kgo.Record{
		{Timestamp: stamp},
		{Timestamp: stamp, Key: []byte{}, Value: []byte{}},
		{Timestamp: stamp, Key: []byte("k\x00"), Value: bytes.Repeat([]byte("v"), 100_000), Headers: []kgo.RecordHeader{
			{Key: "twice", Value: []byte("1")}, {Key: "null"}, {Key: "", Value: []byte{}}, {Key: "twice", Value: []byte("\xff")},
		}},
	}
	f.kafka.Produce(f.topic, written...)
	p := f.Open(f.source(0, 0))
	f.readUntil(func() bool { return len(f.got[p]) == len(written) })
	var held int64
	for i, w := range written {
		want := &record.Record{Topic: f.topic, Offset: int64(i), TimestampMs: stamp.UnixMilli(), Key: w.Key, Value: w.Value}
		for _, h := range w.Headers {
			want.Headers = append(want.Headers, record.Header(h))
		}
		if got := f.got[p][i]; !reflect.DeepEqual(got, want) {
			t.Errorf("record %d has the key %#v and the headers %#v", i, got.Key, got.Headers)
		}
		held += want.Footprint()
	}
	if p.Bytes() != held {
		t.Errorf("%d bytes are counted, want %d", p.Bytes(), held)
	}
}

func TestASecondReaderGetsOneKeyFromAnEarlierOffset(t *testing.T) {
	ahead := newFixture(t, 1, 64<<20)
	ahead.produce(0, 3000, 10)
	live := ahead.Open(ahead.source(0, 2000))
	ahead.readUntil(func() bool { return ahead.last[live].Next == 3000 })

	behind, source := ahead.withNewReader(1<<20), ahead.source(0, 100)
	source.Keep = func(_ int64, key []byte) bool { return string(key) == "3" }
	again := behind.Open(source)
	behind.readUntil(func() bool { return behind.last[again].Next == 3000 })
	behind.wantOffsets(again, 103, 3000, 10)
	ahead.wantOffsets(live, 2000, 3000, 1)
}

func TestAFullPartitionWaitsAloneAndGoesOnWithoutAGap(t *testing.T) {
	const budget, records = 1 << 20, 2000
	f := newFixture(t, 2, budget)
	f.produce(0, records, 1000)
	stuck, flowing := f.Open(f.source(0, 0)), f.Open(f.source(1, 0))
	f.readUntil(stuck.Full)
	f.produce(1, records, 1000)
	f.readUntil(func() bool {
		flowing.Release(flowing.Bytes())
		return len(f.got[flowing]) == records
	})
	if held := stuck.Bytes(); held < budget/2 || held > budget*3/4 {
		t.Errorf("the full partition holds %d bytes, want its share and the pool", held)
	}
	f.readUntil(func() bool {
		stuck.Release(stuck.Bytes())
		return len(f.got[stuck]) >= records
	})
	f.wantOffsets(stuck, 0, records, 1)
	f.wantOffsets(flowing, 0, records, 1)
}

func TestNothingFetchedForAClosedPartitionReachesTheNext(t *testing.T) {
	f := newFixture(t, 1, 64<<20)
	f.produce(0, 5000, 10)
	first := f.Open(f.source(0, 1000))
	f.readUntil(func() bool { return len(f.got[first]) > 0 })
	first.Close()
	second := f.Open(f.source(0, 10))
	f.readUntil(func() bool { return f.last[second].Next == 5000 })
	f.wantOffsets(second, 10, 5000, 1)
}

func TestAnOffsetOutsideTheLogIsExpiredOrTruncated(t *testing.T) {
	f := newFixture(t, 2, 64<<20)
	f.produce(0, 100, 10)
	f.produce(1, 100, 10)
	var oldest kadm.Offsets
	oldest.AddOffset(f.topic, 0, 60, -1)
	if _, err := f.kafka.Admin.DeleteRecords(t.Context(), oldest); err != nil {
		t.Fatal(err)
	}
	below, beyond := f.Open(f.source(0, 10)), f.Open(f.source(1, 1000))
	f.readUntil(func() bool { return f.last[below].Next == 100 && f.last[beyond].Truncated })
	if f.wantOffsets(below, 60, 100, 1); f.last[below].Expired != 50 {
		t.Errorf("%d offsets have expired, want 50", f.last[below].Expired)
	}
	if next := f.last[beyond].Next; next != 0 || len(f.got[beyond]) > 0 {
		t.Errorf("the log went back to %d after %d records, want its beginning and none", next, len(f.got[beyond]))
	}
}

func TestEveryBacklogGetsATurnWhileTheCallerIsSlow(t *testing.T) {
	const partitions, records = 3, 20_000
	f := newFixture(t, partitions, 1<<20)
	var parts []*Partition
	for i := range int32(partitions) {
		f.produce(i, records, 500)
		parts = append(parts, f.Open(f.source(i, 0)))
		parts[i].SetEnd(records)
	}
	f.readUntil(func() bool {
		time.Sleep(50 * time.Millisecond) // the slowness: some 60 records each time
		for _, p := range parts {
			p.Release(p.Bytes())
		}
		return !slices.ContainsFunc(parts, func(p *Partition) bool { return len(f.got[p]) == 0 })
	})
	for _, p := range parts {
		if got := len(f.got[p]); got > records/2 {
			t.Errorf("%s had %d records before every other had one", p.Name(), got)
		}
		f.wantOffsets(p, 0, int64(len(f.got[p])), 1)
	}
}
