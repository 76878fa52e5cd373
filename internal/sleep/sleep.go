// Package sleep owns the pauses that end with their context.
package sleep

import (
	"context"
	"time"
)

// For waits for d, and reports false if ctx ends first.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// epoch is where every beat counts from.
var epoch = time.Now()

// Beat waits for the next multiple of period since the process began, and reports false if ctx ends first.
// Loops that keep to it wake together, and waking up is most of what an idle process does.
func Beat(ctx context.Context, period time.Duration) bool {
	return For(ctx, period-time.Since(epoch)%period)
}
