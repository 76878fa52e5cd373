package dispatcher

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	mostTroubled = 10
	mostHotKeys  = 5
	mostKeyBytes = 256
	// A record on its first call is troubled once the app has had it this long.
	longCall = 2 * time.Second
)

// Stats returns a snapshot that shares nothing with the scheduler but the records' keys.
func (s *Scheduler) Stats(now time.Time) Stats {
	stats := s.stats
	stats.DeadLetters, stats.Skipped = maps.Clone(stats.DeadLetters), maps.Clone(stats.Skipped)
	stats.InFlight, stats.Limit, stats.Max = s.inFlight(), s.limit.slots(), s.policy.Concurrency.Max
	stats.BatchLimit = s.limit.batch()
	stats.Ready = s.ready()
	stats.Waiting, stats.Backoff, stats.Diverting = s.waiting, len(s.delayed), len(s.doubts)+len(s.toDivert)+s.writing
	elapsed := now.Sub(s.start)
	stats.RateLimited = s.rate.heldUntil > 0 && elapsed < s.rate.heldUntil+time.Second
	stats.Health, stats.HealthReason = s.guard.health, s.guard.reason
	stats.Troubled = s.oldestTroubled(elapsed)
	stats.HotKeys = s.hot.top(mostHotKeys)
	return stats
}

func (s *Scheduler) oldestTroubled(now time.Duration) []Trouble {
	type found struct {
		*entry
		since time.Duration
	}
	var oldest []found
	for r, c := range s.out() {
		f := found{entry: r}
		switch t := r.trouble; {
		case t != nil && (t.lastID > 0 || r.place == stuck || r.place == diverting && now-t.since >= longCall):
			f.since = t.since
		case c != nil && now-c.sentAt >= longCall:
			f.since = c.sentAt
		default:
			continue
		}
		if i, _ := slices.BinarySearchFunc(oldest, r.seq, func(f found, seq int64) int { return cmp.Compare(f.seq, seq) }); i < mostTroubled {
			oldest = slices.Insert(oldest[:min(len(oldest), mostTroubled-1)], i, f)
		}
	}

	troubles := make([]Trouble, len(oldest))
	for i, f := range oldest {
		troubles[i] = Trouble{
			Topic: f.Topic, Partition: f.Partition, Offset: f.Offset, Key: shown(f.Key),
			Attempts: f.attempts(), State: placeNames[f.place], For: now - f.since,
		}
		if f.trouble != nil {
			troubles[i].Reason = f.trouble.reason
		}
		if f.lane != nil {
			troubles[i].Behind = f.lane.waiting
		}
	}
	return troubles
}

// shown cuts a key to what an operator can use.
func shown(key []byte) []byte { return key[:min(len(key), mostKeyBytes)] }
