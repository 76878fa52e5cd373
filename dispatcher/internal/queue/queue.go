// Package queue owns the priority queue in which records wait.
package queue

import "slices"

// Queue is a min-heap. Ranks sit beside the values so that sifting touches no record.
type Queue[T any] []Item[T]

// Item is a value and its rank. The lowest rank is at index 0.
type Item[T any] struct {
	Rank  int64
	Value T
}

// Push adds a value.
func (q *Queue[T]) Push(rank int64, value T) {
	*q = append(*q, Item[T]{rank, value})
	q.up(len(*q) - 1)
}

// Remove takes out the value at index i.
func (q *Queue[T]) Remove(i int) T {
	h, last := *q, len(*q)-1
	value := h[i].Value
	h[i], h[last] = h[last], Item[T]{}
	*q = h[:last]
	if i < last {
		q.down(i)
		q.up(i)
	}
	return value
}

// Highest returns the index of the highest rank, which takes a look at half of the items.
func (q *Queue[T]) Highest() int {
	h := *q
	best := len(h) - 1
	for i := len(h) / 2; i < len(h); i++ {
		if h[i].Rank > h[best].Rank {
			best = i
		}
	}
	return best
}

// Drop takes out every value that matches.
func (q *Queue[T]) Drop(match func(T) bool) {
	*q = slices.DeleteFunc(*q, func(item Item[T]) bool { return match(item.Value) })
	for i := len(*q)/2 - 1; i >= 0; i-- {
		q.down(i)
	}
}

// All yields the values, in no order.
func (q *Queue[T]) All(yield func(T) bool) {
	for _, item := range *q {
		if !yield(item.Value) {
			return
		}
	}
}

func (q *Queue[T]) up(i int) {
	h := *q
	for parent := (i - 1) / 2; h[i].Rank < h[parent].Rank; i, parent = parent, (parent-1)/2 {
		h[i], h[parent] = h[parent], h[i]
	}
}

func (q *Queue[T]) down(i int) {
	h := *q
	moving := h[i]
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].Rank < h[child].Rank {
			child++
		}
		if h[child].Rank >= moving.Rank {
			break
		}
		h[i] = h[child]
	}
	h[i] = moving
}
