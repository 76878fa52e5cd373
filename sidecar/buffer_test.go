package sidecar

import (
	"math/rand/v2"
	"testing"
	"time"
)

const testBuffer = 64 << 20

// stall feeds records to every partition that is not full, and finishes none, until all are full.
func stall(rng *rand.Rand, parts []*partition, record int64) (total int64) {
	for open := true; open; {
		open = false
		for _, i := range rng.Perm(len(parts)) {
			p := parts[i]
			if p.flow.full.Store(measure(testBuffer, parts, func() bool { return false }).full(p)); !p.flow.full.Load() {
				p.bytes.Add(record)
				open = true
			}
		}
	}
	for _, p := range parts {
		total += p.bytes.Load()
	}
	return total
}

func emptyPartitions(n int) []*partition {
	parts := make([]*partition, n)
	for i := range parts {
		parts[i] = new(partition)
	}
	return parts
}

func TestAStalledAppFillsTheBufferAndLittleMore(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{1, 8, 1000} {
		for _, record := range []int64{20 << 10, 1 << 20} {
			if total := stall(rng, emptyPartitions(n), record); total < testBuffer/2 || total > testBuffer*5/4+record {
				t.Errorf("%d partitions with records of %d bytes hold %d MiB", n, record, total>>20)
			}
		}
	}
}

func TestPartitionsKeepRoomBesideOnesThatFilledTheBuffer(t *testing.T) {
	parts := emptyPartitions(1)
	stall(rand.New(rand.NewPCG(1, 1)), parts, 1<<20)
	// A rebalance brings seven more.
	parts = append(parts, emptyPartitions(7)...)
	for _, p := range parts[1:] {
		p.bytes.Store(1 << 20)
	}
	u := measure(testBuffer, parts, func() bool { return false })
	if !u.full(parts[0]) || u.full(parts[1]) {
		t.Errorf("the stuck partition is full: %v; a new one: %v", u.full(parts[0]), u.full(parts[1]))
	}
}

func TestAFullPartitionResumesOnceOnlyAStuckKeyIsLeftBelowItsShare(t *testing.T) {
	parts := emptyPartitions(48)
	p := parts[0]
	p.bytes.Store(600 << 10)
	p.flow.full.Store(true)
	u := measure(testBuffer, parts, func() bool { return true })
	if p.flow.fullSince = time.Now().Add(time.Hour); !u.full(p) {
		t.Error("it resumes with no wait for more room")
	}
	if p.flow.fullSince = time.Now().Add(-time.Second); u.full(p) {
		t.Error("it stays paused")
	}
}

func TestAnEmptyPartitionAdmitsARecordWhenTheAppHasNothingElse(t *testing.T) {
	parts := emptyPartitions(2)
	parts[0].bytes.Store(10 * testBuffer)
	parts[1].flow.full.Store(true)
	if measure(testBuffer, parts, func() bool { return true }).full(parts[1]) {
		t.Error("one huge record stops every partition")
	}
}
