package dispatcher

import (
	"slices"
)

// queue is a min-heap of records. Ranks sit beside the pointers so that sifting touches no record.
type queue []ranked

type ranked struct {
	rank   int64
	record *entry
}

func (q *queue) push(rank int64, r *entry) {
	*q = append(*q, ranked{rank, r})
	q.up(len(*q) - 1)
}

// remove takes out the record at index i. The lowest rank is at 0.
func (q *queue) remove(i int) *entry {
	h, last := *q, len(*q)-1
	r := h[i].record
	h[i], h[last] = h[last], ranked{}
	*q = h[:last]
	if i < last {
		q.down(i)
		q.up(i)
	}
	return r
}

// drop takes out every record that matches.
func (q *queue) drop(match func(*entry) bool) {
	*q = slices.DeleteFunc(*q, func(e ranked) bool { return match(e.record) })
	for i := len(*q)/2 - 1; i >= 0; i-- {
		q.down(i)
	}
}

func (q *queue) up(i int) {
	h := *q
	for parent := (i - 1) / 2; h[i].rank < h[parent].rank; i, parent = parent, (parent-1)/2 {
		h[i], h[parent] = h[parent], h[i]
	}
}

func (q *queue) down(i int) {
	h := *q
	moving := h[i]
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].rank < h[child].rank {
			child++
		}
		if h[child].rank >= moving.rank {
			break
		}
		h[i] = h[child]
	}
	h[i] = moving
}
