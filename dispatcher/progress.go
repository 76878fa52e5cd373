package dispatcher

// progress is the scheduler's own part of a Record.
type progress struct{}
