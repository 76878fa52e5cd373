package start

import (
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// Position is where a partition goes on from.
type Position struct {
	offsets.State
	// LeaderEpoch is the one at Base, which lets the client notice a truncated log; -1 if unknown.
	LeaderEpoch int32
}

// At is the position of a partition about which nothing more is known.
func At(offset int64) Position {
	return Position{Base: offset, Epoch: -1, LeaderEpoch: -1}
}

// MovedTo is p at another offset or in another log, where its marks and counts mean nothing.
func (p Position) MovedTo(offset int64) Position {
	moved := At(offset)
	moved.Topic, moved.Request, moved.Paused = p.Topic, p.Request, p.Paused
	return moved
}

// Follow returns the position that an operator's request leads to. A request applies once.
func (p Position) Follow(request requests.Request) Position {
	if request.ID <= p.Request {
		return p
	}
	if request.Seek {
		moved := p.MovedTo(request.Offset)
		moved.Entries, moved.EntriesOutdated, moved.Outside = p.Entries, p.EntriesOutdated, p.Outside.Moved()
		p = moved
	}
	p.Request, p.Paused = request.ID, request.Paused
	return p
}

// Commit returns the commit that stores p, with at most limit characters of metadata.
func (p Position) Commit(limit int) kafkaclient.Commit {
	return kafkaclient.Commit{Offset: p.Base, Epoch: p.LeaderEpoch, Metadata: p.Encode(limit)}
}
