package blame

import "time"

// Only an ack can show that the app works, and none may come: the topic is quiet, or every key waits at a bad record.
// So that such records do not wait for ever, a failure also counts if
//
//   - no other record fails, or
//   - the record began to fail among acks, few others have begun since, and there has been no ack for a while.
//
// Each ack shows only one record of a run of failures to be among acks. So one ack in an outage does not cost them all.
const (
	fewFailing     = 4
	standstillTime = 10 * time.Second
)

// standstill follows the failures since the app's last ack.
type standstill struct {
	// acks counts the records acked, and ackedID is the latest delivery among them.
	acks    int
	ackedID uint64
	ackedAt time.Time
	// period numbers the time between two acks. failing counts the unfinished records that have failed in this one,
	// and unexplained those of them that did not begin to fail among acks.
	period               uint64
	failing, unexplained int
	// failures counts all failures, and so tells a record whether another came between two of its own.
	failures uint64
}

// standing is a record's part in that.
type standing struct {
	// firstID was the latest delivery when the record first failed. It is amongAcks once a later one has been acked,
	// and the count of acks has passed firstAcks, which allows one for each unexplained record before it.
	firstID   uint64
	firstAcks int
	amongAcks bool
	// period and number are those of its last failure.
	period, number uint64
}

func (s *standstill) acked(n int, id uint64, now time.Time) {
	s.acks, s.ackedID, s.ackedAt = s.acks+n, max(s.ackedID, id), now
	s.period, s.failing, s.unexplained = s.period+1, 0, 0
}

// failed takes a record's failure, and reports whether it may count without an ack before it.
func (s *standstill) failed(r *standing, lastID uint64, now time.Time) bool {
	if r.number == 0 {
		r.firstID, r.firstAcks = lastID, s.acks+s.unexplained
	}
	if r.period != s.period {
		r.period, r.amongAcks = s.period, r.amongAcks || r.firstID < s.ackedID && r.firstAcks < s.acks
		s.count(r, 1)
	}
	lone := r.number == s.failures && s.failing == 1
	s.failures++
	r.number = s.failures
	return lone || r.amongAcks && s.unexplained <= fewFailing && now.Sub(s.ackedAt) >= standstillTime
}

func (s *standstill) forget(r *standing) {
	if r.period == s.period {
		r.period = 0
		s.count(r, -1)
	}
}

func (s *standstill) count(r *standing, n int) {
	if s.failing += n; !r.amongAcks {
		s.unexplained += n
	}
}
