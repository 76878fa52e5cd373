package sidecar

import "time"

// Whenever its queue has been full, the client asks for partitions in the same order, and a broker gives
// the later ones only the room that the earlier ones leave. Under a backlog, the first partition would
// be read to its end before the last got anything. So partitions take turns: one that has had its turn is
// paused until every other with a backlog has had one too.
const (
	// A pause wastes what the client has fetched ahead, so a turn lasts until the partition has had the
	// buffer's worth, within these bounds.
	shortestTurn = time.Second
	longestTurn  = 5 * time.Second
	// With no record for this long, the partitions that wait have none to give, as when their broker is down.
	quietRound = 300 * time.Millisecond
)

// turn is a partition's part in the current round.
type turn struct {
	// bytes is what it has had, from began on.
	bytes int64
	began time.Time
	over  bool
	// absent says that it had nothing to give when it was waited for, so it is not waited for again.
	absent bool
}

func (t *turn) took(bytes int64, now time.Time) {
	if t.bytes == 0 {
		t.began, t.absent = now, false
	}
	t.bytes += bytes
}

// takeTurns ends the turns that have lasted long enough, or begins a new round. quiet is the time since
// the last record.
func takeTurns(parts []*partition, buffer int64, now time.Time, quiet time.Duration) {
	wants := func(p *partition) bool {
		return !p.turn.absent && !p.paused && !p.full.Load() && p.end.Load() > p.next
	}
	due := func(t *turn) bool {
		lasted := now.Sub(t.began)
		return t.bytes > 0 && (lasted >= longestTurn || lasted >= shortestTurn && t.bytes >= buffer)
	}
	var owed, yielding bool
	for _, p := range parts {
		yielding = yielding || p.turn.over
	}
	for _, p := range parts {
		// Once some partition has yielded, those that it yielded to get a whole turn.
		owed = owed || wants(p) && (p.turn.bytes == 0 || yielding && !due(&p.turn))
	}
	for _, p := range parts {
		if t := &p.turn; !owed || yielding && quiet > quietRound {
			*t = turn{absent: t.absent || wants(p) && t.bytes == 0}
		} else {
			t.over = due(t)
		}
	}
}
