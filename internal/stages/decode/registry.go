package decode

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

// Confluent's wire format puts a zero byte and a four-byte schema id before the data.
const (
	magicByte  = 0
	headerSize = 5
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

// transcoder turns data written with one schema into JSON.
type transcoder func(data []byte) ([]byte, error)

// schema is a compiled schema. Ids are never reused, so it never goes stale.
type schema struct {
	id        int32
	format    string
	transcode transcoder
}

// miss is why an id has no usable schema.
type miss struct {
	err   error
	until time.Time
}

// Registry caches the schemas of a schema registry, and waits out its outages. It is safe for concurrent use.
type Registry struct {
	client  *client
	log     *slog.Logger
	schemas *lru.Cache[int32, *schema]
	outage  atomic.Pointer[string]

	// turn is held by the one goroutine that talks to the registry, and guards the fields below.
	turn chan struct{}
	// misses are apart from schemas, so that garbage cannot push those out.
	misses    *lru.Cache[int32, miss]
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
	r := &Registry{client: client, log: log, turn: make(chan struct{}, 1)}
	r.schemas, _ = lru.New[int32, *schema](maxSchemas) // fails only for a size below 1
	r.misses, _ = lru.New[int32, miss](maxSchemas)
	return r, nil
}

// Outage says why a decoder is waiting for the registry, or is empty.
func (r *Registry) Outage() string {
	if outage := r.outage.Load(); outage != nil {
		return *outage
	}
	return ""
}

// Check makes one request such as decoding would. It asks for an id that no schema has, so that the
// answer does not depend on the right to read someone else's.
func (r *Registry) Check(ctx context.Context) error {
	if _, _, err := r.client.schema(ctx, math.MaxInt32); err != nil && !errors.Is(err, errNotFound) {
		return fmt.Errorf("schema registry %s: %w", r.client.name, err)
	}
	return nil
}

func (r *Registry) decoder() Func {
	// Most records have the schema of the one before, and then take no lock.
	var last atomic.Pointer[schema]
	return func(ctx context.Context, data []byte) (json []byte, err error) {
		// A library that panicked on one record would do so again after every restart.
		defer func() {
			if cause := recover(); cause != nil {
				json, err = nil, fmt.Errorf("decoding it failed: %v", cause)
			}
		}()
		// A registry takes a negative id for a wrong path, which would look like an outage.
		if len(data) < headerSize || data[0] != magicByte || data[1] >= 0x80 {
			return nil, errors.New("it does not begin with a zero byte and a schema id, as Confluent's wire format does")
		}
		id, s := int32(binary.BigEndian.Uint32(data[1:])), last.Load()
		if s == nil || s.id != id {
			if s, err = r.schema(ctx, id); err != nil {
				return nil, err
			}
			last.Store(s)
		}
		if json, err = s.transcode(data[headerSize:]); err != nil {
			return nil, fmt.Errorf("%s schema %d: %w", s.format, id, err)
		}
		return json, nil
	}
}

func (r *Registry) schema(ctx context.Context, id int32) (*schema, error) {
	if s, ok := r.schemas.Get(id); ok {
		return s, nil
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s, ok := r.schemas.Get(id); ok {
		return s, nil
	}
	if m, ok := r.misses.Get(id); ok && time.Now().Before(m.until) {
		return nil, m.err
	}
	s, err := r.load(ctx, id)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		err = fmt.Errorf("schema %d: %w", id, err)
		r.misses.Add(id, miss{err, time.Now().Add(missLife)})
		return nil, err
	}
	r.schemas.Add(id, s)
	return s, nil
}

func (r *Registry) load(ctx context.Context, id int32) (*schema, error) {
	format, sources, err := r.fetch(ctx, id)
	if errors.Is(err, errNotFound) && time.Since(r.rechecked) > recheckEvery {
		sleep.For(ctx, recheckWait)
		if format, sources, err = r.fetch(ctx, id); errors.Is(err, errNotFound) {
			r.rechecked = time.Now()
		}
	}
	if err != nil {
		return nil, err
	}
	s := &schema{id: id}
	switch format {
	case "", "AVRO":
		s.format = "Avro"
		s.transcode, err = compileAvro(sources)
	case "PROTOBUF":
		s.format = "Protobuf"
		s.transcode, err = compileProtobuf(sources)
	case formatJSON:
		s.format = "JSON"
		s.transcode = func(data []byte) ([]byte, error) { return data, checkJSON(data) }
	default:
		return nil, fmt.Errorf("its type is %.40q, not AVRO, PROTOBUF or JSON", format)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not valid %s: %w", s.format, err)
	}
	return s, nil
}

// fetch asks until the registry itself has answered, or ctx ends.
func (r *Registry) fetch(ctx context.Context, id int32) (string, []source, error) {
	defer r.outage.Store(nil)
	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		format, sources, err := r.client.schema(ctx, id)
		if ctx.Err() != nil {
			return "", nil, ctx.Err()
		}
		if err == nil || errors.Is(err, errNotFound) || errors.Is(err, errTooLarge) {
			if r.logged {
				r.log.Info("the schema registry is back", "registry", r.client.name)
			}
			r.logged = false
			return format, sources, err
		}
		if !r.logged {
			r.log.Error("waiting for the schema registry; nothing is dead-lettered meanwhile", "registry", r.client.name, "error", err)
		}
		r.logged = true
		r.outage.Store(new(fmt.Sprintf("schema registry %s: %v", r.client.name, err)))
		sleep.For(ctx, backoff)
	}
}
