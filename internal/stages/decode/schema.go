package decode

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// The types of schema, as registries name them.
const (
	typeAvro     = "AVRO"
	typeProtobuf = "PROTOBUF"
	typeJSON     = "JSON"
)

const maxReferences = 500

// These are about one schema. Every other error in fetching one is an outage.
var (
	errNotFound  = errors.New("the registry does not have it")
	errTooLarge  = fmt.Errorf("it has more than %d references", maxReferences)
	errEncrypted = errors.New("a rule of its data contract encrypts it, and Pushka does not decrypt")
)

func isAboutOneSchema(err error) bool {
	return errors.Is(err, errNotFound) || errors.Is(err, errTooLarge) || errors.Is(err, errEncrypted)
}

// document is a schema as a registry holds it.
type document struct {
	text       string
	references []reference
}

// reference is a document that another uses, by this name.
type reference struct {
	name  string
	fetch func(context.Context) (document, error)
}

// source is the text of a schema, and the name by which others refer to it.
type source struct{ name, text string }

// sources follows the document's references. Each source comes after those that it refers to, so the document is last.
func (d document) sources(ctx context.Context) ([]source, error) {
	var (
		sources []source
		seen    = map[string]bool{}
		follow  func(name string, d document) error
	)
	follow = func(name string, d document) error {
		for _, ref := range d.references {
			if seen[ref.name] {
				continue
			}
			if seen[ref.name] = true; len(seen) > maxReferences {
				return errTooLarge
			}
			referred, err := ref.fetch(ctx)
			if err != nil {
				return fmt.Errorf("its reference %.200q: %w", ref.name, err)
			}
			if err := follow(ref.name, referred); err != nil {
				return err
			}
		}
		sources = append(sources, source{name, d.text})
		return nil
	}
	err := follow("(the schema)", d)
	return sources, err
}

// fetched is all that a registry says of a schema.
type fetched struct {
	schemaType string
	guid       string
	sources    []source
	// apicurio says that the schema came from Apicurio's own API, so its serializers wrote the records.
	apicurio bool
}

// transcoder turns data written with one schema into JSON, and names the type that the data has.
type transcoder func(p payload) (json []byte, name string, err error)

// schema is a compiled schema. Ids are never reused, so it never goes stale.
type schema struct {
	address   address
	guid      string
	format    string
	apicurio  bool
	transcode transcoder
	// names holds a *record.Schema for each type that records have had, for them to share.
	names sync.Map
}

func compile(a address, f fetched) (*schema, error) {
	s := &schema{address: a, guid: render.CutBytes(f.guid, maxNameSize), apicurio: f.apicurio}
	var err error
	switch f.schemaType {
	case "", typeAvro:
		s.format = "Avro"
		s.transcode, err = compileAvro(f.sources)
	case typeProtobuf:
		s.format = "Protobuf"
		s.transcode, err = compileProtobuf(f.sources)
	case typeJSON:
		s.format = "JSON"
		s.transcode = compileJSON(f.sources)
	default:
		return nil, fmt.Errorf("its type is %.40q, not AVRO, PROTOBUF or JSON", f.schemaType)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not valid %s: %w", s.format, err)
	}
	return s, nil
}

// named describes the schema to the app, for a record of the given type.
func (s *schema) named(name string) *record.Schema {
	known, ok := s.names.Load(name)
	if !ok {
		known, _ = s.names.LoadOrStore(name, &record.Schema{Name: render.CutBytes(name, maxNameSize), ID: s.address.id, GUID: s.guid})
	}
	return known.(*record.Schema) //nolint:forcetypeassert // Nothing else is stored.
}
