// Package app is the benchmark's app: one handler behind every gateway's protocol, and a journal of what
// it got, from which order and completeness are checked.
//
// It shares the cores with the gateway, so it does the least that each protocol allows: it finds each
// record's number, and answers. It allocates nothing and takes no lock for a record.
package app

import (
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/test/bench/workload"
)

// Behaviour is how the app treats records. The zero value acks each at once.
type Behaviour struct {
	// Delay is how long a record takes; with Exponential it is the mean. A call's records run in parallel.
	Delay       time.Duration
	Exponential bool
	// FailOneIn fails the first attempt at that share of the records.
	FailOneIn int
	// Stall answers busy, for a second, to every record of the first partition.
	Stall bool
	// Hang never answers.
	Hang bool
	// Timed notes when each record arrives.
	Timed bool
}

const stalledPartition = 0

// A protocol is one way in which records reach the app. Its function serves until stop is called.
type protocol func(a *App, l net.Listener) (stop func())

var protocols = map[string]protocol{
	"raw":            overHTTP(readRaw, answerNothing),
	"lines":          overHTTP(readLines, answerNothing),
	"cloudevents":    overHTTP(readEnvelope("", 0), answerNothing),
	"dapr-bulk":      overHTTP(readEnvelope(`"entryId":"`, '"'), answerDaprJSON),
	"dapr-grpc":      overGRPC(daprService, "OnTopicEvent", readDaprEvent, answerNothing),
	"dapr-grpc-bulk": overGRPC(daprService, "OnBulkTopicEvent", readEntries(daprValue), answerDaprBulk),
	"http-single":    overHTTP(readRaw, answerNothing),
	"http-batch":     overHTTP(readEnvelope(`"delivery_id":`, ','), answerPushkaJSON),
	"grpc-single":    overGRPC(pushkaService, "Handle", readEntries(pushkaValue), answerPushkaOne),
	"grpc-batch":     overGRPC(pushkaService, "HandleBatch", readEntries(pushkaValue), answerPushkaMany),
	"grpc-stream":    overStream,
}

// CheckProtocol returns an error unless the app speaks the named protocol.
func CheckProtocol(name string) error {
	if protocols[name] == nil {
		return fmt.Errorf("the app has no protocol %q; it has %s", name, strings.Join(slices.Sorted(maps.Keys(protocols)), ", "))
	}
	return nil
}

// App is a running app, for one run of one gateway.
type App struct {
	// Address is its host and port, on loopback.
	Address string
	// Close stops it and waits for its handlers. It may be called again.
	Close func()

	behaviour Behaviour
	plan      *workload.Plan
	journal   journal
	closed    chan struct{}
	began     time.Time
	// failed and arrived are by record number, and nil unless the behaviour needs them.
	failed  []atomic.Bool
	arrived []atomic.Int64
	calls   sync.Pool
}

// Start serves a protocol for the records of a plan.
func Start(protocol string, plan *workload.Plan, behaviour Behaviour) (*App, error) {
	if err := CheckProtocol(protocol); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	a := &App{Address: listener.Addr().String(), behaviour: behaviour, plan: plan, closed: make(chan struct{}), began: time.Now()}
	a.calls.New = func() any { return new(call) }
	// A slow record has two entries, and the rest is room for retries.
	a.journal.entries = make([]atomic.Uint32, 2*plan.Records+1<<20)
	if behaviour.FailOneIn > 0 {
		a.failed = make([]atomic.Bool, plan.Records)
	}
	if behaviour.Timed {
		a.arrived = make([]atomic.Int64, plan.Records)
	}
	stop := protocols[protocol](a, listener)
	a.Close = sync.OnceFunc(func() {
		close(a.closed)
		stop()
	})
	return a, nil
}

// Delivered counts the records that arrived so far.
func (a *App) Delivered() int64 { return a.journal.delivered.Load() }

// Acked counts the acks so far.
func (a *App) Acked() int64 { return a.journal.acked.Load() }

// Arrived returns when record n last arrived at a Timed app.
func (a *App) Arrived(n int) time.Time { return a.began.Add(time.Duration(a.arrived[n].Load())) }

// An item is one record of a call.
type item struct {
	n int
	// id is the protocol's name for the delivery, as the bytes that go back in the answer.
	id      []byte
	verdict entry
}

// A call holds the reusable memory for one request and its answer.
type call struct {
	in, out []byte
	items   []item
}

type (
	// A reader appends the records in a request to c.items.
	reader func(c *call, request []byte)
	// An answerer appends to out the answer for items. It returns false if it has no way to say their verdicts.
	answerer func(out []byte, items []item) ([]byte, bool)
)

func (c *call) add(id, value []byte) {
	c.items = append(c.items, item{n: workload.Number(value), id: id})
}

// answerNothing is for protocols in which success acks everything.
func answerNothing(out []byte, items []item) ([]byte, bool) { return out, allAcked(items) }

func allAcked(items []item) bool {
	return !slices.ContainsFunc(items, func(it item) bool { return it.verdict != acked })
}

// serve handles one request, and leaves the answer in c.out. It returns false if the call has to fail as a whole.
func (a *App) serve(c *call, request []byte, read reader, answer answerer) (ok bool) {
	if !a.receive(c, request, read) {
		return false
	}
	if a.behaviour.Delay > 0 {
		var longest time.Duration
		for _, it := range c.items {
			longest = max(longest, a.delay(it.n))
		}
		time.Sleep(longest)
		a.journal.note(c.items, false, true)
	}
	if a.behaviour.Hang {
		<-a.closed
		return false
	}
	c.out, ok = answer(c.out[:0], c.items)
	return ok
}

// receive reads a request, decides the verdicts and notes the delivery: with its answers, unless they come later.
func (a *App) receive(c *call, request []byte, read reader) bool {
	c.items = c.items[:0]
	read(c, request)
	if len(c.items) == 0 || slices.ContainsFunc(c.items, func(it item) bool { return it.n < 0 || it.n >= a.plan.Records }) {
		a.journal.fail(fmt.Errorf("the app got a request that its protocol does not explain: %.200q", request))
		return false
	}
	for i := range c.items {
		c.items[i].verdict = a.verdict(c.items[i].n)
		if a.behaviour.Timed {
			a.arrived[c.items[i].n].Store(int64(time.Since(a.began)))
		}
	}
	a.journal.note(c.items, true, a.behaviour.Delay == 0 && !a.behaviour.Hang)
	return true
}

func (a *App) verdict(n int) entry {
	switch b := &a.behaviour; {
	case b.Stall && a.plan.Partition(n) == stalledPartition:
		return busy
	case b.FailOneIn > 0 && scatter(n)%uint64(b.FailOneIn) == 0 && !a.failed[n].Swap(true):
		return failed
	}
	return acked
}

// delay depends on the record alone, so every gateway meets the same delays.
func (a *App) delay(n int) time.Duration {
	if !a.behaviour.Exponential {
		return a.behaviour.Delay
	}
	uniform := float64(scatter(n)>>11+1) / (1 << 53)
	return time.Duration(-math.Log(uniform) * float64(a.behaviour.Delay))
}

// scatter turns consecutive numbers into ones that look random.
func scatter(n int) uint64 {
	x := uint64(n+1) * 0x9e3779b97f4a7c15
	x = (x ^ x>>31) * 0xbf58476d1ce4e5b9
	return x ^ x>>29
}
