package promise

// MaybeLost is Lost, if by the time of a check the owner admits to it.
func (h *History) MaybeLost(owner Owner, admits func() bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.doubts = append(h.doubts, doubt{len(h.events), admits})
	h.events = append(h.events, event{kind: maybeLost, owner: owner})
}

// A doubt is a maybeLost event, which no checker heeds.
type doubt struct {
	event  int
	admits func() bool
}

func (h *History) settleDoubts() {
	for _, d := range h.doubts {
		if e := &h.events[d.event]; e.kind == maybeLost && d.admits() {
			e.kind = lost
		}
	}
}
