// Package workload makes the benchmark's records. Each value carries its record's number at a fixed
// position, and the number gives the rest: so the app reads nine digits, whatever protocol brought them.
package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Spec describes a topic's records. Equal specs give equal records.
type Spec struct {
	Records    int
	Partitions int
	// Keys is how many keys are drawn from. With zero, keys are null; with Records or more, each is used once.
	Keys int
	// Zipf skews the draw, so that the hottest key of 10,000 has about 15% of the records.
	Zipf    bool
	Size    int
	Headers int
	// Avro writes the values in Confluent's wire format with AvroSchema, and not as JSON.
	Avro bool
}

// Plan is the records of a Spec, numbered from 0 in the order in which they are produced.
type Plan struct {
	Spec
	// Ends has each partition's end offset.
	Ends []int64

	keys    []int32
	offsets []int32
	values  [][]byte
	headers []kgo.RecordHeader
}

// New draws the keys and works out where each record will land in an empty topic.
func New(spec Spec) *Plan {
	p := &Plan{Spec: spec, Ends: make([]int64, spec.Partitions), keys: make([]int32, spec.Records), offsets: make([]int32, spec.Records)}
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 1, uint64(max(spec.Keys-1, 0)))
	for n := range spec.Records {
		switch {
		case spec.Keys == 0 || spec.Keys >= spec.Records:
			p.keys[n] = int32(n)
		case spec.Zipf:
			p.keys[n] = int32(zipf.Uint64())
		default:
			p.keys[n] = random.Int32N(int32(spec.Keys))
		}
		p.offsets[n] = int32(p.Ends[p.Partition(n)])
		p.Ends[p.Partition(n)]++
	}
	p.values = newValues(spec, random)
	for i := range spec.Headers {
		name := "source"
		if i > 0 {
			name = "attribute-" + strconv.Itoa(i)
		}
		p.headers = append(p.headers, kgo.RecordHeader{Key: name, Value: []byte("checkout")})
	}
	return p
}

// Partition returns record n's partition.
func (p *Plan) Partition(n int) int32 { return p.keys[n] % int32(p.Partitions) }

// Offset returns record n's offset.
func (p *Plan) Offset(n int) int64 { return int64(p.offsets[n]) }

// Key appends record n's key to buf, or returns nil if keys are null.
func (p *Plan) Key(buf []byte, n int) []byte {
	if p.Keys == 0 {
		return nil
	}
	return strconv.AppendInt(append(buf, "key-"...), int64(p.keys[n]), 10)
}

// Newest says for each record whether it is the last of its key.
func (p *Plan) Newest() []bool {
	newest, seen := make([]bool, p.Records), map[int32]bool{}
	for n, key := range slices.Backward(p.keys) {
		newest[n], seen[key] = !seen[key], true
	}
	return newest
}

// Record makes record n. Its headers are shared, and may only be appended to.
func (p *Plan) Record(topic string, n int) *kgo.Record {
	value := slices.Clone(p.values[n%len(p.values)])
	if p.Avro {
		putNumber(value[avroPrefix:], n)
	} else {
		putNumber(value[len(jsonPrefix):], n)
	}
	return &kgo.Record{Topic: topic, Partition: p.Partition(n), Key: p.Key(nil, n), Value: value, Headers: slices.Clip(p.headers)}
}

// Produce writes the first count records to an empty topic, through a client that partitions manually.
// Unless it is nil, before sees each record just before it is sent.
func (p *Plan) Produce(ctx context.Context, client *kgo.Client, topic string, count int, before func(n int, r *kgo.Record)) error {
	var failure atomic.Pointer[error]
	sent := func(_ *kgo.Record, err error) {
		if err != nil {
			failed := fmt.Errorf("producing to %s: %w", topic, err)
			failure.CompareAndSwap(nil, &failed)
		}
	}
	for n := 0; n < count && failure.Load() == nil; n++ {
		r := p.Record(topic, n)
		if before != nil {
			before(n, r)
		}
		client.Produce(ctx, r, sent)
	}
	err := client.Flush(ctx)
	if failed := failure.Load(); failed != nil {
		return *failed
	}
	return err
}
