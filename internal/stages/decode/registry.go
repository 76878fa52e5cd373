package decode

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

const (
	maxSchemas = 1000
	// missLife is how long the registry's word on an unusable id stands before it is asked again.
	missLife = 2 * time.Second
	// A replica may not yet have a schema that was just registered, so a miss is confirmed after
	// recheckWait. Garbage has another id in each record, so a wait in vain is the last for recheckEvery.
	recheckWait  = time.Second
	recheckEvery = 30 * time.Second
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 5 * time.Second
)

// miss is why an id has no usable schema.
type miss struct {
	err   error
	until time.Time
}

// Registry caches the schemas of a schema registry, and waits out its outages. It is safe for concurrent use.
type Registry struct {
	lookup  *lookup
	name    string
	log     *slog.Logger
	schemas *lru.Cache[address, *schema]
	outage  atomic.Pointer[string]

	// turn is held by the one goroutine that talks to the registry, and guards the fields below.
	turn chan struct{}
	// misses are apart from schemas, so that garbage cannot push those out.
	misses    *lru.Cache[address, miss]
	rechecked time.Time
	// logged says that the present outage is in the log.
	logged bool
}

// NewRegistry does not connect: the first record with a schema does.
func NewRegistry(cfg config.Registry, log *slog.Logger) (*Registry, error) {
	client, err := newClient(cfg)
	if err != nil {
		return nil, err
	}
	r := &Registry{lookup: newLookup(client), name: client.name, log: log, turn: make(chan struct{}, 1)}
	r.schemas, _ = lru.New[address, *schema](maxSchemas) // fails only for a size below 1
	r.misses, _ = lru.New[address, miss](maxSchemas)
	return r, nil
}

// Outage says why a decoder is waiting for the registry, or is empty.
func (r *Registry) Outage() string {
	if outage := r.outage.Load(); outage != nil {
		return *outage
	}
	return ""
}

// Check makes one request such as decoding would.
func (r *Registry) Check(ctx context.Context) error {
	if err := r.lookup.check(ctx, byID); err != nil {
		return fmt.Errorf("schema registry %s: %w", r.name, err)
	}
	return nil
}

func (r *Registry) schema(ctx context.Context, a address) (*schema, error) {
	if s, ok := r.schemas.Get(a); ok {
		return s, nil
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s, ok := r.schemas.Get(a); ok {
		return s, nil
	}
	if m, ok := r.misses.Get(a); ok && time.Now().Before(m.until) {
		return nil, m.err
	}
	s, err := r.load(ctx, a)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		err = fmt.Errorf("schema %s: %w", a, err)
		r.misses.Add(a, miss{err, time.Now().Add(missLife)})
		return nil, err
	}
	r.schemas.Add(a, s)
	return s, nil
}

func (r *Registry) load(ctx context.Context, a address) (*schema, error) {
	f, err := r.fetch(ctx, a)
	if errors.Is(err, errNotFound) && time.Since(r.rechecked) > recheckEvery {
		sleep.For(ctx, recheckWait)
		if f, err = r.fetch(ctx, a); errors.Is(err, errNotFound) {
			r.rechecked = time.Now()
		}
	}
	if err != nil {
		return nil, err
	}
	return compile(a, f)
}

// fetch asks until the registry itself has answered, or ctx ends.
func (r *Registry) fetch(ctx context.Context, a address) (fetched, error) {
	defer r.outage.Store(nil)
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		f, err := r.lookup.fetch(ctx, a)
		if ctx.Err() != nil {
			return fetched{}, ctx.Err()
		}
		if err == nil || isAboutOneSchema(err) {
			if r.logged {
				r.log.Info("the schema registry is back", "registry", r.name)
			}
			r.logged = false
			return f, err
		}
		if !r.logged {
			r.log.Error("waiting for the schema registry; nothing is dead-lettered meanwhile", "registry", r.name, "error", err)
		}
		r.logged = true
		r.outage.Store(new(fmt.Sprintf("schema registry %s: %v", r.name, err)))
		sleep.For(ctx, backoff)
	}
}
