package sidecar

import (
	"slices"
	"time"
)

// Three quarters of a subscription's buffer are divided evenly among its partitions. The last quarter is
// a pool from which any may borrow, so that a partition among a thousand still has room for a fetch.
const poolPart = 4

// A pause throws away what the client has fetched ahead, so a partition that is only just full gets
// this many milliseconds to make room first.
const graceMs = 4

const halfShareWait = 500 * time.Millisecond

// burstBytes is how much one burst of polling may take before the shares are looked at again.
func (m *member) burstBytes() int64 { return min(m.buffer/poolPart/8, 1<<20) + 1 }

// usage is how the buffer is used at one moment.
type usage struct {
	// share is what a partition may hold once the pool is dry.
	share   int64
	poolDry bool
	// spent says that even empty partitions must wait.
	spent bool
}

// measure adds up the partitions' bytes. starved is asked only when the answer matters.
func measure(buffer int64, parts []*partition, starved func() bool) usage {
	share := (buffer - buffer/poolPart) / int64(max(len(parts), 1))
	var total, borrowed int64
	for _, p := range parts {
		bytes := p.bytes.Load()
		total += bytes
		borrowed += max(bytes-share, 0)
	}
	if total > buffer+buffer/16 {
		// Shares have shrunk in a rebalance, or records are larger than a share.
		share /= 4
	}
	return usage{share: share, poolDry: borrowed > buffer/poolPart, spent: total > buffer+buffer/4 && !starved()}
}

// full reports whether p should wait for room. Once it waits, it does so until half its share is free,
// but not for long: what is left may be one stuck key's.
func (u usage) full(p *partition) bool {
	bytes := p.bytes.Load()
	if p.paused {
		return false
	}
	if p.flow.full.Load() && time.Since(p.flow.fullSince) < halfShareWait {
		return u.spent || bytes > u.share/2
	}
	return u.spent || u.poolDry && bytes > u.share
}

// shareBuffer marks the partitions that have filled their share, and those that have room again.
func (m *member) shareBuffer(parts []*partition) {
	starved := func() bool { return m.dispatcher.Pulse().Starved }
	u := measure(m.buffer, parts, starved)
	for range graceMs {
		if !slices.ContainsFunc(parts, func(p *partition) bool { return !p.flow.held && u.full(p) }) {
			break
		}
		time.Sleep(time.Millisecond)
		u = measure(m.buffer, parts, starved)
	}
	for _, p := range parts {
		p.flow.setFull(u.full(p))
	}
}
