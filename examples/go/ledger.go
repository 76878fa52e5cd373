package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
)

var (
	errInvalidOrder = errors.New("invalid order")
	errUnavailable  = errors.New("the ledger is unavailable")
	errConflict     = errors.New("write conflict")
)

// ledger is the business logic, which knows nothing of Pushka. It stands in for your database.
type ledger struct {
	mu       sync.Mutex
	charged  map[string]bool
	balances map[string]int64
	calls    int
}

func newLedger() *ledger {
	return &ledger{charged: map[string]bool{}, balances: map[string]int64{}}
}

// charge charges an order once, however often it is delivered.
func (l *ledger) charge(value []byte) error {
	var order struct {
		ID       string `json:"order_id"`
		Customer string `json:"customer"`
		Cents    int64  `json:"amount_cents"`
	}
	switch err := json.Unmarshal(value, &order); {
	case err != nil:
		return fmt.Errorf("%w: %w", errInvalidOrder, err)
	case order.ID == "" || order.Customer == "":
		return fmt.Errorf("%w: order_id and customer are required", errInvalidOrder)
	case order.Cents <= 0:
		return fmt.Errorf("%w: amount_cents must be positive", errInvalidOrder)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.misbehave(); err != nil {
		return err
	}
	// In a database: insert the id under a unique constraint, in the transaction that charges.
	if !l.charged[order.ID] {
		l.charged[order.ID] = true
		l.balances[order.Customer] += order.Cents
	}
	return nil
}

func (l *ledger) forget(customer string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.balances, customer)
}

// misbehave fails now and then, so that the demo has something to show.
func (l *ledger) misbehave() error {
	l.calls++
	switch {
	case l.calls%97 == 0:
		return errUnavailable
	case l.calls%61 == 0:
		return errConflict
	}
	return nil
}
