package simulation

import (
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

type noLedger struct{}

func (noLedger) Finished(*record.Record)                {}
func (noLedger) Failed(*record.Record, record.Failures) {}

func TestManyTroubledKeysDoNotMakeAHealthyOneGiveUpItsRecords(t *testing.T) {
	const keys, each = 200, 10
	now, policy := time.Now(), defaults(config.ModeSingle)
	policy.Concurrency.Min = policy.Concurrency.Max
	s := dispatcher.NewScheduler(policy, func(*record.Record) int { return 1 }, silent{}, now, 1)
	p := s.Open(noLedger{})
	var records []*record.Record
	for i := range keys * each {
		records = append(records, &record.Record{Offset: int64(i), Key: []byte{byte(i % keys)}})
	}
	s.Add(now, p, records)
	// Key 0's call stays in flight.
	s.Next(now)
	for call := s.Next(now); call != nil; call = s.Next(now) {
		s.End(now, call, dispatcher.Reply{Rest: dispatcher.Verdict{Kind: dispatcher.Busy, RetryAfter: time.Hour}})
	}

	offered := map[bool]int{}
	s.Trim(p, keys*records[0].Footprint(), func(records []*record.Record) map[int64]bool {
		for _, r := range records {
			offered[r.Key[0] == 0]++
		}
		return nil
	})
	if offered[true] != 0 || offered[false] != (keys-1)*(each-2) {
		t.Errorf("%d records of the healthy key were offered, and %d of the others", offered[true], offered[false])
	}
}
