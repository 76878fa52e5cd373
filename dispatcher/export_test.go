package dispatcher

// InFlight is Stats.InFlight without the cost of the rest.
func (s *Scheduler) InFlight() int { return s.inFlight() }
