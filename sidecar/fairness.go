package sidecar

import (
	"slices"
	"time"
)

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
	// over says that it has yielded, and waits for the next round.
	over bool
	// absent says that it had nothing to give when it was waited for, so it is not waited for again.
	absent bool
}

func (t *turn) took(bytes int64, now time.Time) {
	if t.bytes == 0 {
		t.began, t.absent = now, false
	}
	t.bytes += bytes
}

// complete reports whether the turn has lasted long enough.
func (t *turn) complete(buffer int64, now time.Time) bool {
	if t.bytes == 0 {
		return false
	}
	lasted := now.Sub(t.began)
	return lasted >= longestTurn || lasted >= shortestTurn && t.bytes >= buffer
}

// takeTurns ends the turns that are complete, or begins a new round if that would help nobody. quiet is the
// time since the last record.
func takeTurns(parts []*partition, buffer int64, now time.Time, quiet time.Duration) {
	if !turnIsOwed(parts, buffer, now, quiet) {
		beginRound(parts)
		return
	}
	for _, p := range parts {
		p.flow.turn.over = p.flow.turn.complete(buffer, now)
	}
}

// turnIsOwed reports whether some partition is worth holding the others back for.
func turnIsOwed(parts []*partition, buffer int64, now time.Time, quiet time.Duration) bool {
	if !slices.ContainsFunc(parts, hasYielded) {
		// While every backlog gets something, the fetches hold them all and nobody need yield.
		return slices.ContainsFunc(parts, isLeftOut)
	}
	// Those that were yielded to get a whole turn, for as long as records come.
	return quiet <= quietRound && slices.ContainsFunc(parts, func(p *partition) bool {
		return wantsTurn(p) && !p.flow.turn.complete(buffer, now)
	})
}

func beginRound(parts []*partition) {
	for _, p := range parts {
		p.flow.turn = turn{absent: p.flow.turn.absent || isLeftOut(p)}
	}
}

// wantsTurn reports whether p has a backlog that it could take now.
func wantsTurn(p *partition) bool {
	return !p.flow.turn.absent && !p.paused && !p.flow.full.Load() && p.end.Load() > p.next
}

func isLeftOut(p *partition) bool  { return p.flow.turn.bytes == 0 && wantsTurn(p) }
func hasYielded(p *partition) bool { return p.flow.turn.over }
