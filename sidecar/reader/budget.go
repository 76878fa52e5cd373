package reader

import "time"

// Three quarters of the budget are divided evenly among the partitions. The last quarter is a pool from which
// any may borrow, so that a partition among a thousand still has room for a fetch.
const poolPart = 4

// Stopping a partition throws away what the client has fetched for it. So a full one waits until half its
// share is free, but only this long: what is left may be one stuck key's.
const halfShareWait = 500 * time.Millisecond

// usage is how the budget is used at one moment.
type usage struct {
	// share is each partition's own part, and pool what is left to borrow.
	share, pool int64
	total       int64
}

func measure(budget int64, parts []*Partition) usage {
	u := usage{share: (budget - budget/poolPart) / int64(max(len(parts), 1)), pool: budget / poolPart}
	for _, p := range parts {
		bytes := p.Bytes()
		p.share.Store(u.share)
		p.borrowed = max(bytes-u.share, 0)
		u.total += bytes
		u.pool -= p.borrowed
	}
	u.pool = max(u.pool, 0)
	if u.total > budget+budget/16 {
		// Shares have shrunk in a rebalance, or records are larger than a share.
		u.share /= 4
	}
	return u
}

// room is how many more bytes p may hold. Any room at all admits one more record.
func (u usage) room(p *Partition) int64 { return u.share + p.borrowed + u.pool - p.Bytes() }

func (u usage) mayResume(p *Partition, now time.Time) bool {
	return u.room(p) > u.share/2 || u.room(p) > 0 && now.Sub(p.fullSince) >= halfShareWait
}
