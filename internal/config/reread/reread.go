// Package reread keeps a value that comes from files up to date, so that the files can be rotated.
package reread

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// interval is how old a value may be. Reading again is simpler than watching, and survives every
// way of replacing a file, Kubernetes' swapped symbolic links included.
const interval = time.Second

// Value is the latest good result of a load function. It is safe for concurrent use.
type Value[T any] struct {
	load    func(previous T) (T, error)
	loading sync.Mutex
	// warned is the error last logged, until a load succeeds. It is guarded by loading.
	warned string
	latest atomic.Pointer[snapshot[T]]
}

type snapshot[T any] struct {
	value T
	taken time.Time
}

// New calls load once, with the zero value, and fails if it does. Later errors are logged, so they must
// not quote what the files hold.
func New[T any](load func(previous T) (T, error)) (*Value[T], error) {
	var none T
	first, err := load(none)
	if err != nil {
		return nil, err
	}
	v := &Value[T]{load: load}
	v.latest.Store(&snapshot[T]{first, time.Now()})
	return v, nil
}

// Get returns the value, loading it again if it is over a second old. A load that fails leaves the
// last good value in use: files are seldom replaced all at once.
func (v *Value[T]) Get() T {
	latest := v.latest.Load()
	if time.Since(latest.taken) < interval || !v.loading.TryLock() {
		return latest.value
	}
	defer v.loading.Unlock()
	value := v.latest.Load().value
	if next, err := v.load(value); err == nil {
		value, v.warned = next, ""
	} else if err.Error() != v.warned {
		v.warned = err.Error()
		slog.Warn("keeping the old credentials until the new ones are usable", "error", err)
	}
	v.latest.Store(&snapshot[T]{value, time.Now()})
	return value
}
