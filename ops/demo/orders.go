package demo

import (
	"encoding/json"
	"fmt"

	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
)

const customers = 200

// One record in so many is of each special kind. Primes spread them over the customers.
const (
	negativeEvery  = 401
	tombstoneEvery = 307
)

// order is a sample record's value. Its key is the customer.
type order struct {
	OrderID     string `json:"order_id"`
	Customer    string `json:"customer"`
	AmountCents int    `json:"amount_cents"`
	// Seq rises with each record of a customer.
	Seq int `json:"seq"`
}

// sample returns the nth record of the traffic. Each special kind comes once in the first second.
func sample(n int) producer.Record {
	// A customer's records come three in a row, so that a failing one has others right behind it.
	const burst = 3
	o := order{
		OrderID:     fmt.Sprintf("order-%06d", n+1),
		Customer:    fmt.Sprintf("customer-%03d", n/burst%customers),
		AmountCents: 199 + n*7919%25_000,
		Seq:         n/(burst*customers)*burst + n%burst + 1,
	}
	switch {
	case n%negativeEvery == 42:
		o.AmountCents = -o.AmountCents
	case n%tombstoneEvery == 71:
		return producer.Record{Topic: topic, Key: []byte(o.Customer)}
	}
	value, _ := json.Marshal(o) // strings and numbers cannot fail
	return producer.Record{Topic: topic, Key: []byte(o.Customer), Value: value}
}
