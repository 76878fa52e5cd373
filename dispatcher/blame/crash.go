package blame

import (
	"math"
	"time"
)

// A record that crashes the app breaks every call in flight. So the records of such calls go again in ever smaller
// groups, and only one that breaks a call alone is charged. Failures.Crashes is the step that a record has reached.
const (
	crashesToGroup   = 2
	crashesToIsolate = 3
	crashesToCondemn = crashesToIsolate + 2
	groupSize        = 16
)

// MaxLoad is the most records that the app may have at once while it has this one; zero if it has broken no call.
func (h *History) MaxLoad() int {
	switch crashes := h.stored.Crashes; {
	case crashes >= crashesToIsolate:
		return 1
	case crashes == crashesToGroup:
		return groupSize
	case crashes > 0:
		return math.MaxInt
	}
	return 0
}

func (j *Judge) broken(h *History, try Try, first, own bool, now time.Time) Decision {
	crashes := &h.stored.Crashes
	switch afterAck := own && (try.AfterAck || !j.policy.OutageGuard); {
	case first || *crashes == 0:
		// Most likely the app was restarted.
		*crashes = 1
		return Decision{UntilAck: true, NeedsNewAck: true}
	case !own:
	case try.Load == 1 && afterAck:
		*crashes = max(*crashes, crashesToIsolate) + 1
	case try.Load <= groupSize && try.Load > 1:
		*crashes = max(*crashes, crashesToIsolate)
	case try.Load > groupSize:
		*crashes = max(*crashes, crashesToGroup)
	}
	if own && try.Load > 1 {
		return j.awaitAck(j.policy.Backoff)
	}
	return j.charge(h, try, own, now)
}
