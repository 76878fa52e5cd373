package decode

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// registryDecoder decodes one part of records with the schemas that they name.
type registryDecoder struct {
	registry *Registry
	part     Part
	// Most records have the schema of the one before, and then take no lock.
	last atomic.Pointer[schema]
}

// decode believes a header before a prefix, as Confluent's and Apicurio's deserializers do.
func (d *registryDecoder) decode(ctx context.Context, r *record.Record) ([]byte, *record.Schema, error) {
	f, headerErr := headerFrame(r, d.part)
	if headerErr == nil {
		json, schema, err := d.read(ctx, r.Topic, &f)
		if err == nil {
			return json, schema, nil
		}
		headerErr = err
	}
	// Stream processors copy a record's headers to its result, so a header may be about some other value.
	f, err := prefixFrame(d.part.of(r))
	if err != nil {
		return nil, nil, headerErr
	}
	json, schema, err := d.read(ctx, r.Topic, &f)
	if err != nil && ctx.Err() == nil && !errors.Is(headerErr, errNoFrame) {
		err = headerErr
	}
	return json, schema, err
}

func (d *registryDecoder) read(ctx context.Context, topic string, f *frame) (json []byte, _ *record.Schema, err error) {
	// A library that panicked on one record would do so again after every restart.
	defer func() {
		if cause := recover(); cause != nil {
			json, err = nil, fmt.Errorf("decoding it failed: %v", cause)
		}
	}()
	f.topic, f.part = topic, d.part
	s := d.last.Load()
	if s == nil || s.address != f.address {
		if s, err = d.registry.schema(ctx, f.address); err != nil {
			return nil, nil, err
		}
		d.last.Store(s)
	}
	f.apicurio = f.apicurio || s.apicurio
	json, name, err := s.transcode(f.payload)
	if err != nil {
		return nil, nil, fmt.Errorf("%s schema %s: %w", s.format, s.address, err)
	}
	return json, s.named(name), nil
}
