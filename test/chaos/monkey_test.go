package chaos

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// A monkey causes faults, which overlap and heal by themselves. Only the test's goroutine calls it.
type monkey struct {
	t      *testing.T
	kafka  *testkafka.Apache
	groups []*group
	random *rand.Rand

	// deck has the faults to come. It is shuffled whole, so that even a short run has every kind.
	deck    []fault
	struck  map[string]int
	healing sync.WaitGroup
	bursts  int
	// brokerAway keeps to one broker at a time, which the cluster must survive.
	brokerAway atomic.Bool
	leaving    []*harness.Sidecar
}

// A target is where and how hard a fault strikes. Each fault draws one, so that the seed alone decides them all.
type target struct {
	*group
	member, node int
	// severity is from 0 to 1.
	severity float64
}

type fault struct {
	name   string
	weight int
	strike func(*monkey, target) bool
}

var faults = []fault{
	{"SIGKILL", 3, func(m *monkey, t target) bool {
		t.members[t.member].Kill()
		return m.replace(t)
	}},
	{"SIGTERM", 4, func(m *monkey, t target) bool {
		old := t.members[t.member]
		old.Thaw()
		old.Addresses()
		old.Signal(syscall.SIGTERM)
		m.leaving = append(m.leaving, old)
		return m.replace(t)
	}},
	{"SIGSTOP", 2, func(m *monkey, t target) bool {
		// About a third of these outlast the session.
		member := t.members[t.member]
		member.Freeze()
		return m.after(t, 15*time.Second, member.Thaw)
	}},
	{"broker restart", 1, (*monkey).restartBroker},
	{"hot key", 2, func(m *monkey, t target) bool { return m.burst(t, 800, 1, 10*time.Millisecond) }},
	{"long calls", 2, func(m *monkey, t target) bool {
		return m.burst(t, 6, 6, time.Duration(t.severity*float64(longestCall)))
	}},
	{"app restart", 1, func(m *monkey, t target) bool {
		t.App.Stop()
		return m.after(t, 4*time.Second, t.App.Start)
	}},
	{"app outage by status", 2, func(m *monkey, t target) bool {
		return m.outage(t, harness.Status([]int{500, 503, 404}[t.node-1]))
	}},
	// target.timeout stays at its default. A short one would pass on a busy machine too, and lose acks unseen.
	{"app outage by timeouts", 1, func(m *monkey, t target) bool { return m.outage(t, harness.Hang) }},
	{"app outage by broken connections", 1, func(m *monkey, t target) bool { return m.outage(t, harness.Crash) }},
}

func (m *monkey) strike() {
	for {
		if len(m.deck) == 0 {
			m.deal()
		}
		f, g := m.deck[0], m.groups[m.random.IntN(len(m.groups))]
		m.deck = m.deck[1:]
		t := target{g, m.random.IntN(len(g.members)), 1 + m.random.IntN(3), m.random.Float64()}
		if g.members[t.member].Exited() {
			m.t.Fatalf("sidecar %d of %v exited by itself", g.members[t.member].Owner, g.mode)
		}
		owner := g.members[t.member].Owner
		if f.strike(m, t) {
			m.struck[f.name]++
			m.t.Logf("%s %s (%v, sidecar %d, node %d, severity %.2f)", time.Now().Format("15:04:05.000"), f.name, g.mode, owner, t.node, t.severity)
			return
		}
	}
}

func (m *monkey) deal() {
	for _, f := range faults {
		for range f.weight {
			m.deck = append(m.deck, f)
		}
	}
	m.random.Shuffle(len(m.deck), func(i, j int) { m.deck[i], m.deck[j] = m.deck[j], m.deck[i] })
}

func (m *monkey) replace(t target) bool {
	t.members[t.member] = t.Start()
	if m.brokerAway.Load() {
		t.members[t.member].MayLose()
	}
	return true
}

// burst produces records on keys of their own, each of which costs the app some time. 800 of them overflow the buffer.
func (m *monkey) burst(t target, records, keys int, cost time.Duration) bool {
	if m.brokerAway.Load() {
		return false
	}
	m.bursts++
	burst, padding := make([]*kgo.Record, records), []kgo.RecordHeader{{Key: "padding", Value: make([]byte, 4000)}}
	for i := range burst {
		key := fmt.Appendf(nil, "burst-%d-%d", m.bursts, i%keys)
		burst[i] = &kgo.Record{Partition: testkafka.ByKey, Key: key, Value: []byte(cost.String()), Headers: padding}
	}
	t.Produce(burst...)
	return true
}

func (m *monkey) after(t target, longest time.Duration, heal func()) bool {
	m.healing.Go(func() {
		time.Sleep(time.Duration(t.severity * float64(longest)))
		heal()
	})
	return true
}

// outage has the app give one answer to everything.
func (m *monkey) outage(t target, answer harness.Answer) bool {
	t.App.Handle(func(*harness.Record) harness.Answer { return harness.Outage(answer) })
	return m.after(t, 4*time.Second, func() { t.App.Handle(unreliable) })
}

func (m *monkey) restartBroker(t target) bool {
	if m.brokerAway.Swap(true) {
		return false
	}
	for _, g := range m.groups {
		g.AllMayLose()
	}
	signal := "TERM"
	if t.severity > 0.5 {
		signal = "KILL"
	}
	m.healing.Go(func() {
		defer m.brokerAway.Store(false)
		if err := m.kafka.Restart(t.node, signal); err != nil {
			m.t.Error(err)
		}
	})
	return true
}

// heal waits until every fault is over, and every sidecar that was told to stop has.
func (m *monkey) heal() {
	m.healing.Wait()
	for _, old := range m.leaving {
		if code := old.Wait(); code != 0 {
			m.t.Logf("sidecar %d exited with %d after SIGTERM", old.Owner, code)
		}
	}
}
