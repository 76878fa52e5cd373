package known

import "github.com/pushka-sidecar/pushka/test/promise"

const (
	firstRejectBelieved = "a reject by status code is believed without repeating after an ack"
	probesCount         = "failed probes count as attempts while several lanes fail and the app acks nothing"
)

// list has the tests in which Pushka is known to break a promise. Fixing the product removes an entry.
var list = []failure{
	{"TestOnlyTheRecordAtFaultInAFailedBatchIsCharged", promise.NoFlood, firstRejectBelieved, true},
	{"TestFastFailuresAmongSlowAcksAreNoOutage", promise.NoFlood, firstRejectBelieved, true},
	{"TestBadRecordsAtTheEndOfABacklogAreNotRetriedForEver", promise.NoFlood, firstRejectBelieved, true},
	{"TestARunOfBadRecordsDrainsSlowly", promise.NoFlood, probesCount, true},
	{"TestAFailedBatchIsSplitUntilOnlyItsBadRecordIsCharged/400", promise.NoFlood, firstRejectBelieved, false},
	{"TestAFailedBatchIsSplitUntilOnlyItsBadRecordIsCharged/400_with_runs", promise.NoFlood, firstRejectBelieved, false},
	{"TestSimulationKeepsThePromises", promise.NoFlood, firstRejectBelieved + ", and " + probesCount, false},
}
