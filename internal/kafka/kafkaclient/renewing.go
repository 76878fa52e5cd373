package kafkaclient

import (
	"errors"
	"sync"
	"time"
)

// ErrClosed is the error for any use of a client after its Close.
var ErrClosed = errors.New("the Kafka client is closed")

// Renewing lends out a client, which it makes on first use and replaces when that is spent or the
// certificates change. A replaced client lives on until its last loan is returned.
type Renewing[C any] struct {
	open    opener[C]
	running sync.WaitGroup

	mu      sync.Mutex
	current *lent[C]
	closed  chan struct{}
}

// An opener makes a client. Calling spend, at any time, has that client replaced.
type opener[C any] func(spend func()) (C, upkeep, error)

// upkeep is how a client is looked after.
type upkeep struct {
	stale <-chan struct{}
	// serve handles the client's events. It closes the client, and returns, once unused is closed.
	serve func(unused <-chan struct{})
	// abort makes the borrowers' work fail, so that they return the client.
	abort func()
}

// lent is one client of a Renewing.
type lent[C any] struct {
	client C
	upkeep
	// spend marks the client as no longer fit to lend, by closing spent.
	spend func()
	spent chan struct{}
	// loans grows only while the client is current.
	loans sync.WaitGroup
}

func newRenewing[C any](open opener[C]) *Renewing[C] {
	return &Renewing[C]{open: open, closed: make(chan struct{})}
}

// Borrow returns a client that stays open until release is called, which must happen once.
func (r *Renewing[C]) Borrow() (client C, release func(), err error) {
	l, err := r.borrow()
	if err != nil {
		return client, nil, err
	}
	return l.client, l.loans.Done, nil
}

func (r *Renewing[C]) borrow() (*lent[C], error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if isClosed(r.closed) {
		return nil, ErrClosed
	}
	if r.current == nil || isClosed(r.current.spent) || isClosed(r.current.stale) {
		l := &lent[C]{spent: make(chan struct{})}
		l.spend = sync.OnceFunc(func() { close(l.spent) })
		var err error
		if l.client, l.upkeep, err = r.open(l.spend); err != nil {
			return nil, err
		}
		r.current = l
		unused := make(chan struct{})
		r.running.Go(func() { l.serve(unused) })
		r.running.Go(func() { r.retire(l, unused) })
	}
	r.current.loans.Add(1)
	return r.current, nil
}

// renew has the next borrower get a new client.
func (r *Renewing[C]) renew() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil {
		r.current.spend()
	}
}

// Close aborts what is still going on and closes the clients. It returns within a few seconds.
func (r *Renewing[C]) Close() {
	r.mu.Lock()
	if !isClosed(r.closed) {
		close(r.closed)
	}
	r.mu.Unlock()
	within(closeTimeout, r.running.Wait)
}

// retire waits until a client is no longer wanted, and closes unused once nobody has it.
func (r *Renewing[C]) retire(l *lent[C], unused chan<- struct{}) {
	defer close(unused)
	select {
	case <-l.stale:
	case <-l.spent:
	case <-r.closed:
	}
	r.mu.Lock()
	if r.current == l {
		r.current = nil
	}
	r.mu.Unlock()

	returned := make(chan struct{})
	r.running.Go(func() {
		l.loans.Wait()
		close(returned)
	})
	// Old certificates may still work, so work that has begun with them is left to finish.
	select {
	case <-returned:
		return
	case <-l.spent:
	case <-r.closed:
	}
	// Repeated for the sake of borrowers who were still starting their work.
	for {
		l.abort()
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
