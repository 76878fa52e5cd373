package kafkaclient

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// ErrClosed is the error for any use of a client after its Close.
var ErrClosed = errors.New("the Kafka client is closed")

// Renewing lends out a producer client, which it makes on first use and replaces after a fatal error
// or a change of certificates. A replaced client lives on until its last loan is returned.
type Renewing struct {
	cluster  *Cluster
	defaults kafka.ConfigMap
	report   func(*kafka.Message)
	running  sync.WaitGroup

	mu      sync.Mutex
	current *lent
	closed  chan struct{}
}

// lent is one client of a Renewing.
type lent struct {
	*kafka.Producer
	stale  <-chan struct{}
	failed atomic.Bool
	// loans grows only while the client is current.
	loans sync.WaitGroup
}

// Producers returns a source of producer clients. Their delivery reports go to report, which must
// not block. The user's properties override defaults, except for enable.idempotence and partitioner.
func (c *Cluster) Producers(defaults kafka.ConfigMap, report func(*kafka.Message)) *Renewing {
	return &Renewing{cluster: c, defaults: defaults, report: report, closed: make(chan struct{})}
}

// Borrow returns a client that stays open until release is called, which must happen once.
func (r *Renewing) Borrow() (client *kafka.Producer, release func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if isClosed(r.closed) {
		return nil, nil, ErrClosed
	}
	if r.current == nil || r.current.failed.Load() || isClosed(r.current.stale) {
		if r.current, err = r.open(); err != nil {
			return nil, nil, err
		}
	}
	r.current.loans.Add(1)
	return r.current.Producer, r.current.loans.Done, nil
}

// Close fails what is still queued and closes the clients. It returns within a few seconds.
func (r *Renewing) Close() {
	r.mu.Lock()
	if !isClosed(r.closed) {
		close(r.closed)
	}
	r.mu.Unlock()
	within(closeTimeout, r.running.Wait)
}

func (r *Renewing) open() (*lent, error) {
	properties := producerProperties(r.defaults, r.cluster.properties)
	stale := r.cluster.connect(properties)
	producer, err := kafka.NewProducer(&properties)
	if err != nil {
		return nil, fmt.Errorf("creating a Kafka client: %w", err)
	}
	client := &lent{Producer: producer, stale: stale}
	forget := r.cluster.keyring.enrol(producer)
	fatal := make(chan struct{})
	r.running.Go(func() { r.serve(client, fatal) })
	r.running.Go(func() {
		r.retire(client, fatal)
		forget()
		client.Close()
	})
	return client, nil
}

// serve handles a client's events until it is closed.
func (r *Renewing) serve(client *lent, fatal chan<- struct{}) {
	for event := range client.Events() {
		switch e := event.(type) {
		case *kafka.Message:
			r.report(e)
		case kafka.Error:
			if e.IsFatal() && !client.failed.Swap(true) {
				r.cluster.journal.warn("fatal", "replacing a Kafka producer that has failed", "error", r.cluster.Explain(e))
				close(fatal)
			}
		}
	}
}

// retire waits until the client is no longer wanted, and then until nobody uses it.
func (r *Renewing) retire(client *lent, fatal <-chan struct{}) {
	select {
	case <-client.stale:
	case <-fatal:
	case <-r.closed:
	}
	r.mu.Lock()
	if r.current == client {
		r.current = nil
	}
	r.mu.Unlock()

	returned := make(chan struct{})
	r.running.Go(func() {
		client.loans.Wait()
		close(returned)
	})
	select {
	case <-returned:
		return
	case <-fatal:
	case <-r.closed:
	}
	// Purging gives each record a failed report, which ends its loan. It is repeated for the sake of
	// borrowers who were still queueing records.
	for {
		_ = client.Purge(kafka.PurgeQueue | kafka.PurgeInFlight | kafka.PurgeNonBlocking) // fails only on bad flags
		select {
		case <-returned:
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
