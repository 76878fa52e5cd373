package sidecar

import (
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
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
	if p.full.Load() && time.Since(p.fullSince) < halfShareWait {
		return u.spent || bytes > u.share/2
	}
	return u.spent || u.poolDry && bytes > u.share
}

// shareBuffer marks the partitions that have filled their share, and those that have room again.
func (m *member) shareBuffer(parts []*partition) {
	starved := func() bool { return m.dispatcher.Pulse().Starved }
	u := measure(m.buffer, parts, starved)
	for range graceMs {
		if !slices.ContainsFunc(parts, func(p *partition) bool { return !p.held && u.full(p) }) {
			break
		}
		time.Sleep(time.Millisecond)
		u = measure(m.buffer, parts, starved)
	}
	for _, p := range parts {
		if full := u.full(p); full != p.full.Load() {
			p.full.Store(full)
			p.fullSince = time.Now()
		}
	}
}

// steer pauses the partitions that are full or have had their turn, and resumes the others.
func (m *member) steer() {
	parts, now := m.owned(), time.Now()
	m.shareBuffer(parts)
	takeTurns(parts, m.buffer, now, now.Sub(m.chunk.flushedAt))
	var stop, start []*partition
	m.anyHeld = false
	for _, p := range parts {
		hold := p.full.Load() || p.turn.over
		switch {
		case p.paused:
			continue
		case hold && !p.held:
			stop = append(stop, p)
		case !hold && p.held:
			start = append(start, p)
		}
		p.held, m.anyHeld = hold, m.anyHeld || hold
	}
	m.pause(stop)
	m.fetchFromNext(start)
}

func nextOf(p *partition) kafka.TopicPartition { return located(p.name, p.next, p.epoch) }

func (m *member) pause(parts []*partition) {
	if len(parts) > 0 {
		m.must("pause a partition", m.consumer.Pause(each(parts, nextOf)))
	}
}

// fetchFromNext resumes partitions at the offsets that they expect. The seek also wakes the client's
// fetcher, which a resume alone leaves asleep for up to a second.
func (m *member) fetchFromNext(parts []*partition) {
	if len(parts) == 0 {
		return
	}
	next := each(parts, nextOf)
	m.must("resume a partition", m.consumer.Resume(next))
	results, err := m.consumer.SeekPartitions(next)
	for _, result := range results {
		if result.Error != nil {
			err = result.Error
		}
	}
	m.must("seek a partition", err)
}

// must ends the membership if the client would not do as told, since its place in the log is then
// unknown. A new member goes on from the commits.
func (m *member) must(action string, err error) {
	if err != nil {
		m.quit(rejoin("the Kafka client could not " + action + ": " + err.Error()))
	}
}
