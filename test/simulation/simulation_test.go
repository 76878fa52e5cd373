package simulation

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/promise"
)

var (
	seeds     = flag.Uint64("seeds", 3000, "how many seeds to simulate")
	firstSeed = flag.Uint64("seed", 0, "the first seed to simulate")
)

// Each seed picks settings, records and faults. The faults then heal, and everything must be finished.
// To repeat a failure: go test ./test/simulation -run Simulation -seed N -seeds 1.
func TestSimulationKeepsThePromises(t *testing.T) {
	t.Parallel()
	var acked, dead, settled int
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		s := newSimulation(t, seed)
		s.play()
		acked, dead, settled = acked+s.acked, dead+len(s.dead), settled+s.settled
	}
	t.Logf("%d seeds: %d acks, %d dead letters, %d records that ran on while their partition moved", *seeds, acked, dead, settled)
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func randomPolicy(rng *rand.Rand) dispatcher.Policy {
	p := defaults(pick(rng, config.ModeSingle, config.ModeBatch, config.ModeStream))
	p.Ordering = pick(rng, config.OrderKey, config.OrderKey, config.OrderKey, config.OrderPartition, config.OrderNone)
	p.Timeout, p.MaxRequest = pick(rng, time.Second, 5*time.Second), pick(rng, 1000, 1<<20)
	p.Concurrency.Max = pick(rng, 1, 4, 64)
	p.Batch = config.Batch{MaxRecords: pick(rng, 3, 500), MaxWait: pick(rng, 0, 0, 20*time.Millisecond), KeyRuns: rng.IntN(2) == 0}
	if !p.Batch.KeyRuns && p.Ordering == config.OrderKey {
		p.Concurrency.PerKey = pick(rng, 1, 1, 3)
	}
	p.Retry.Attempts, p.Retry.Backoff = pick(rng, 0, 3, 8), pick(rng, 100*time.Millisecond, time.Second)
	p.RateLimit, p.MaxAge = pick(rng, 0.0, 0, 0, 30), pick(rng, 0, 0, 0, 5*time.Second)
	p.Concurrency.Min = min(pick(rng, 1, 1, 16), p.Concurrency.Max)
	p.KeepLatest = rng.IntN(5) == 0
	return p
}

type simulation struct {
	*world
	members []*member
	keys    int
	// faulty has the verdict that a record gets while faults last, and for how many tries.
	faulty map[*stored]fault
	healed bool
}

type fault struct {
	verdict dispatcher.Verdict
	tries   int
}

const simulatedSteps = 60

func newSimulation(t *testing.T, seed uint64, changes ...func(*dispatcher.Policy)) *simulation {
	t.Helper()
	rng := rand.New(rand.NewPCG(seed, 0))
	policy := randomPolicy(rng)
	for _, change := range changes {
		change(&policy)
	}
	s := &simulation{world: newWorld(t, seed, policy, 1+rng.IntN(3), promise.MaxTrickle), faulty: map[*stored]fault{}}
	s.keys, s.metadataLimit = pick(rng, 1, 5, 100), pick(rng, 4096, 4096, 30, 0)
	s.app = app{answer: s.answer, latency: s.latency, wholeCalls: rng.IntN(2) == 0, survives: rng.IntN(2) == 0}
	s.writeDelay = func(record.Diversion) time.Duration {
		return pick(s.rng, time.Millisecond, time.Millisecond, 8*time.Second)
	}
	s.committing, s.noReports = true, rng.IntN(4) == 0
	s.kafkaDelay = func() time.Duration { return pick(s.rng, time.Millisecond, 5*time.Millisecond, 100*time.Millisecond) }
	s.commitFault = func() kafka.ErrorCode {
		if s.healed || s.rng.IntN(8) > 0 {
			return kafka.ErrNoError
		}
		return pick(s.rng, kafka.ErrRebalanceInProgress, kafka.ErrRequestTimedOut)
	}
	s.members = []*member{s.newMember(), s.newMember()}
	for _, log := range s.logs {
		s.assign(log, s.anyMember())
	}
	return s
}

func (s *simulation) anyMember() *member { return pick(s.rng, s.members...) }

func (s *simulation) answer(r *stored) dispatcher.Verdict {
	if f, ok := s.faulty[r]; ok && !s.healed && r.tries <= f.tries && f.verdict.Kind != dispatcher.Timeout {
		return f.verdict
	}
	return verdict(dispatcher.Ack)
}

func (s *simulation) latency(r *stored) time.Duration {
	if f := s.faulty[r]; !s.healed && r.tries <= f.tries && f.verdict.Kind == dispatcher.Timeout {
		return time.Hour
	}
	if s.rng.IntN(100) == 0 {
		// With the longer of the timeouts, this outlasts a handover.
		return s.policy.Timeout * 4 / 5
	}
	return time.Duration(s.rng.ExpFloat64() * float64(10*time.Millisecond))
}

func (s *simulation) play() {
	for range simulatedSteps {
		s.step()
		s.run(time.Duration(s.rng.ExpFloat64() * float64(300*time.Millisecond)))
	}
	s.healed, s.app.outage = true, nil
	for _, log := range s.logs {
		s.request(log, false)
	}
	if s.operating = true; s.policy.Hold == config.HoldAll {
		// Holds are looked at several times a second, which would make the hour below slow.
		s.fetchAll()
		s.run(time.Minute)
		s.skipUnsendable(20 * time.Second)
	}
	for range 3 {
		s.fetchAll()
		s.run(20 * time.Minute)
	}
	s.skipUnsendable(10 * time.Minute)
	s.check()
}

// skipUnsendable moves on the records that wait for an operator: under strict order, or where no hold can be had.
func (s *simulation) skipUnsendable(pause time.Duration) {
	for _, log := range s.logs {
		for len(log.owner.held) > 0 && s.unsendable(log.owner.oldest()) && (s.policy.Retry.Attempts == 0 || s.policy.Hold == config.HoldAll) {
			s.skipOne(log.owner)
			s.run(pause)
		}
	}
}

func (s *simulation) step() {
	owner := pick(s.rng, s.logs...).owner
	switch s.rng.IntN(24) {
	case 0, 1:
		owner.revoke(s.anyMember)
	case 2:
		s.endSession(owner.member, s.anyMember)
	case 3:
		s.crash(s.rng.IntN(len(s.members)))
	case 4:
		s.killApp(s.anyMember())
	case 5:
		v := verdict(pick(s.rng, dispatcher.Retry, dispatcher.Reject, dispatcher.Busy, dispatcher.Misrouted,
			dispatcher.Timeout, dispatcher.Broken))
		s.app.outage = &v
		s.after(time.Duration(s.rng.IntN(4000))*time.Millisecond, func() { s.app.outage = nil })
	case 6:
		s.skipOne(owner)
	case 7:
		s.request(owner.log, s.rng.IntN(3) == 0)
	default:
		for range s.rng.IntN(12) {
			s.produceOne(int(owner.log.index))
		}
		owner.fetch(1 + s.rng.IntN(30))
	}
}

func (s *simulation) produceOne(partition int) {
	key := []byte(strconv.Itoa(s.rng.IntN(s.keys)))
	r := s.produce(partition, pick(s.rng, key, key, key, key, key, key, nil, []byte{}))
	switch s.rng.IntN(60) {
	case 0:
		r.plan = &record.Plan{Skip: record.Rule}
	case 1:
		r.plan = &record.Plan{Divert: record.Diversion{Cause: record.Forwarded, Topic: "other"}}
	case 2:
		r.plan = &record.Plan{Divert: record.Diversion{Cause: record.Rule}}
		s.history.Bad(r.id)
	case 3:
		if r.size = 2000; r.size > s.policy.MaxRequest {
			s.history.Bad(r.id)
		}
	case 4, 5, 6, 7:
		v := verdict(pick(s.rng, dispatcher.Retry, dispatcher.Timeout, dispatcher.Reject, dispatcher.Permanent,
			dispatcher.Busy, dispatcher.Misrouted, dispatcher.Broken))
		s.faulty[r] = fault{v, pick(s.rng, 1, 2, 1000)}
		if v.Kind == dispatcher.Broken {
			s.history.Bad(r.id)
		}
	}
}

// crash replaces a member, with no drain and no commit.
func (s *simulation) crash(i int) {
	dying := s.members[i]
	s.members[i] = s.newMember()
	dying.crashed, dying.successor = true, s.members[i]
	for _, a := range dying.assignments {
		if !a.ended || dying.machine.HasLateCalls() {
			s.history.Lost(a.id)
		}
	}
	for _, log := range s.logs {
		if log.owner.member == dying {
			s.forget(log)
			log.next = s.anyMember
			s.moveOn(log)
		}
	}
}

func (a *assignment) oldest() *stored {
	return slices.MinFunc(slices.Collect(maps.Values(a.held)), func(a, b *stored) int { return int(a.id.Offset - b.id.Offset) })
}

// skipOne has an operator give up the oldest record of a partition, unless an app has it now or may get it from a hold.
func (s *simulation) skipOne(owner *assignment) {
	if len(owner.held) == 0 || owner.closing {
		return
	}
	oldest := owner.oldest()
	if oldest.followed && !s.unsendable(oldest) {
		return
	}
	for _, m := range s.members {
		if slices.ContainsFunc(m.pending, func(p *pending) bool { return slices.Contains(p.records, oldest) }) {
			return
		}
	}
	discard := s.rng.IntN(2) == 0
	if s.history.Bad(oldest.id); discard {
		s.history.Discarded(owner.id, oldest.id)
	}
	if owner.member.sched.Skip(s.now, owner.lanes, oldest.id.Offset, discard) == nil {
		s.t.Fatalf("seed %d: the scheduler has mislaid %v", s.seed, oldest.id)
	}
	s.pump(owner.member)
}
