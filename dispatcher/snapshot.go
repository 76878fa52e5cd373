package dispatcher

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/verdict"
	"github.com/pushka-sidecar/pushka/internal/config"
)

const (
	mostTroubled = 10
	mostHotKeys  = 5
	mostKeyBytes = 256
	// A record on its first call is troubled once the app has had it this long.
	longCall = 2 * time.Second
)

// Stats returns a snapshot that shares nothing with the scheduler.
func (s *Scheduler) Stats(now time.Time) Stats {
	s.tick(now)
	stats, app := s.stats, s.app.Figures(s.now)
	stats.DeadLetters, stats.Skipped = maps.Clone(stats.DeadLetters), maps.Clone(stats.Skipped)
	stats.InFlight, stats.Limit, stats.Max, stats.BatchLimit = app.InFlight, app.Limit, s.policy.Concurrency.Max, app.BatchLimit
	stats.RateLimited, stats.Waiting, stats.SlowedBy = app.RateLimited, s.lanes.Waiting(), s.slowedBy()
	stats.Health, stats.HealthReason = s.app.Health(s.now)

	var oldest []located
	for r := range s.active() {
		switch {
		case r.inBackoff:
			stats.Backoff++
		case r.state == queued:
			stats.Ready++
		case r.state == diverting || r.state == slowed:
			stats.Diverting++
		case r.state == parked:
			stats.Waiting++
		}
		if r.trouble != nil && r.trouble.unheld {
			stats.Held.InSource, stats.Held.Refusal = stats.Held.InSource+1, cmp.Or(s.refusal(r.entry), stats.Held.Refusal)
		}
		if _, troubled := s.troubledSince(r); !troubled {
			continue
		}
		if i, _ := slices.BinarySearchFunc(oldest, r.seq, func(l located, seq int64) int { return cmp.Compare(l.seq, seq) }); i < mostTroubled {
			oldest = slices.Insert(oldest[:min(len(oldest), mostTroubled-1)], i, r)
		}
	}
	stats.Troubled = make([]Trouble, len(oldest))
	for i, r := range oldest {
		stats.Troubled[i] = s.describe(r)
	}
	stats.HotKeys = s.hotKeys()
	for _, p := range s.holding {
		p.holding.set.AddTo(&stats.Held, p.holding.name)
	}
	return stats
}

// Pulse returns the few figures of Stats that cost nothing to take.
func (s *Scheduler) Pulse() Pulse {
	health, _ := s.app.Health(s.now)
	app := s.app.Figures(s.now)
	return Pulse{Health: health, Acked: s.stats.Verdicts[verdict.Ack], InFlight: app.InFlight, Starved: app.FirstTries == 0}
}

// slowedBy says why records do not decode while their dead letters are slowed, or is empty.
func (s *Scheduler) slowedBy() string {
	if r, _, held := s.trickle.Held(); held {
		return r.trouble.reason
	}
	return ""
}

func (s *Scheduler) troubledSince(r located) (time.Duration, bool) {
	switch {
	case r.letter() != nil && r.letter().Try && r.call == nil:
		// Stats.Held has these.
	case r.hasFailed(), r.trouble != nil && (r.trouble.unheld || r.trouble.awaits != nil), r.state == stuck, r.state == elsewhere,
		r.state == diverting && s.now-r.trouble.since >= longCall:
		return r.trouble.since, true
	case r.call != nil && s.now-r.call.sent.SentAt() >= longCall:
		return r.call.sent.SentAt(), true
	}
	return 0, false
}

var stateNames = [...]string{
	queued: "ready", inFlight: "in flight", diverting: "diverting", slowed: "diverting", stuck: "stuck", elsewhere: "running elsewhere", parked: "held",
}

func (s *Scheduler) describe(r located) Trouble {
	since, _ := s.troubledSince(r)
	t := Trouble{
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Key: shown(r.Key),
		Attempts: r.attempts(), State: stateNames[r.state], For: s.now - since, Behind: r.place.Behind(),
	}
	if key := orderedBy(r.Record); len(key) <= mostKeyBytes {
		t.OrderedBy = slices.Clone(key)
	}
	if r.inBackoff {
		t.State = "backoff"
	}
	if r.trouble != nil {
		t.Reason, t.AwaitsAck = r.trouble.reason, r.trouble.history.AwaitsAck()
	}
	return t
}

func (s *Scheduler) hotKeys() (keys []HotKey) {
	if s.policy.Ordering != config.OrderKey {
		return nil
	}
	hot := s.lanes.HotKeys()
	for _, k := range hot[:min(len(hot), mostHotKeys)] {
		keys = append(keys, HotKey{Topic: k.Topic, Partition: k.Partition, Key: shown(k.Key), Share: k.Share, Waiting: k.Waiting})
	}
	return keys
}

// shown cuts a key to what an operator can use.
func shown(key []byte) []byte { return slices.Clone(key[:min(len(key), mostKeyBytes)]) }
