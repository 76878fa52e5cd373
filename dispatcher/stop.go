package dispatcher

// Stop starts nothing new on these partitions. What is under way goes on, and their ledgers hear of it,
// until they are abandoned.
func (d *Dispatcher) Stop(parts ...*Partition) {
	d.step(func() { d.sched.Close(parts...) })
}

// Idle reports whether none of a partition's records is with the app or on its way to a topic.
func (d *Dispatcher) Idle(p *Partition) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return p.Idle()
}
