package holds

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// Keys and reasons are stored only to be shown, and are cut to this many bytes.
const (
	mostKeyBytes    = 64
	mostReasonBytes = 120
)

// Lane is the first half of the SHA-256 of a lane's key. The zero value is no lane.
type Lane [16]byte

func laneOf(key []byte) Lane {
	if key == nil {
		return Lane{}
	}
	sum := sha256.Sum256(key)
	return Lane(sum[:])
}

// Stored is what a partition's commits keep of a hold.
type Stored struct {
	ID   record.HoldID
	Lane Lane
	// Closed says that every letter of the hold is dealt with.
	Closed bool
	// Next is the source offset below which its letters are dealt with, and Last that of its last letter. After a
	// crash there may be later ones.
	Next, Last int64
	// At is where the others begin in the dead-letter topic, which Topic is the fingerprint of. Its offset is -1
	// until the first letter is written.
	At    record.Place
	Topic uint32
	// Tries counts the times that a letter has failed again.
	Tries uint32
	// Cause is the first letter's, or Held while the letters are being delivered.
	Cause record.Cause
	// KafkaKeys is nil without an ordering key. It is replaced, and never changed.
	KafkaKeys *KafkaKeys

	// The rest is only shown. After a crash Letters may be too low. Since is in Unix seconds.
	Letters int64
	Since   int64
	Key     []byte
	Reason  string
}

func (s *Stored) describe(r *record.Record, why record.Diversion) {
	s.Key = bytes.Clone(r.Key[:min(len(r.Key), mostKeyBytes)])
	s.Cause, s.Reason = why.Cause, strings.Clone(render.CutBytes(why.Reason, mostReasonBytes))
}

// The format is described in docs/commit-metadata.md. Its numbers have a fixed size, so that a list which fitted
// a commit goes on fitting.
const (
	entryPrefix = "h"
	closedFlag  = 1
	hasKeyFlag  = 2
	filterFlag  = 4
	fixedBytes  = 1 + 1 + len(Lane{}) + 8 + 8 + 4 + 8 + 4 + 4 + 4 + 4 + 1
)

// causes is stored by index: add to it only at its end.
var causes = []record.Cause{
	record.Held, record.Exhausted, record.Crashed, record.Rejected, record.Undecodable, record.TooLarge, record.Rule,
}

// Encode returns the key and the value of the hold's entry in a commit.
//
//nolint:gosec // Decode reverses each conversion.
func (s *Stored) Encode() (key, value string) {
	var flags byte
	if s.Closed {
		flags |= closedFlag
	}
	if s.Key != nil {
		flags |= hasKeyFlag
	}
	if s.KafkaKeys != nil {
		flags |= filterFlag
	}
	order := binary.BigEndian
	b := append(make([]byte, 0, fixedBytes+len(s.Key)+len(s.Reason)), flags, byte(slices.Index(causes, s.Cause)))
	b = order.AppendUint64(order.AppendUint64(append(b, s.Lane[:]...), uint64(s.Next)), uint64(s.Last))
	b = order.AppendUint64(order.AppendUint32(b, uint32(s.At.Partition)), uint64(s.At.Offset))
	for _, n := range [...]uint32{s.Topic, s.Tries, uint32(s.Letters), uint32(s.Since)} {
		b = order.AppendUint32(b, n)
	}
	b = append(append(b, byte(len(s.Key))), s.Key...)
	if s.KafkaKeys != nil {
		b = append(b, s.KafkaKeys[:]...)
	}
	b = append(b, s.Reason...)
	return string(order.AppendUint64([]byte(entryPrefix), uint64(s.ID))), string(b)
}

// Decode returns false for an entry that is not a hold's.
//
//nolint:gosec // As Encode.
func Decode(key, value string) (Stored, bool) {
	id, isHold := strings.CutPrefix(key, entryPrefix)
	if !isHold || len(id) != 8 || len(value) < fixedBytes || len(value) < fixedBytes+int(value[fixedBytes-1]) || int(value[1]) >= len(causes) {
		return Stored{}, false
	}
	order, rest := binary.BigEndian, bytes.NewBufferString(value[2:])
	s := Stored{
		ID: record.HoldID(order.Uint64([]byte(id))), Closed: value[0]&closedFlag != 0, Cause: causes[value[1]],
		Lane: Lane(rest.Next(len(Lane{}))), Next: int64(order.Uint64(rest.Next(8))), Last: int64(order.Uint64(rest.Next(8))),
		At:    record.Place{Partition: int32(order.Uint32(rest.Next(4))), Offset: int64(order.Uint64(rest.Next(8)))},
		Topic: order.Uint32(rest.Next(4)), Tries: order.Uint32(rest.Next(4)),
		Letters: int64(order.Uint32(rest.Next(4))), Since: int64(order.Uint32(rest.Next(4))),
	}
	if shown := rest.Next(int(rest.Next(1)[0])); value[0]&hasKeyFlag != 0 {
		s.Key = bytes.Clone(shown)
	}
	if value[0]&filterFlag != 0 {
		if rest.Len() < len(KafkaKeys{}) {
			return Stored{}, false
		}
		s.KafkaKeys = new(KafkaKeys(rest.Next(len(KafkaKeys{}))))
	}
	s.Reason = rest.String()
	return s, s.At.Partition >= 0
}
