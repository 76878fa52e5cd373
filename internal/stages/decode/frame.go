package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// A prefix, or Confluent's header, is one of these bytes and then what names the schema.
const (
	magicID   = 0
	magicGUID = 1

	idSize     = 4
	longIDSize = 8
	guidSize   = 16
	// maxNameSize bounds each name that a header gives, and the name of a schema.
	maxNameSize = 512
)

// idKind is the way in which a record names its schema.
type idKind uint8

const (
	// byID is Confluent's four-byte id, which Apicurio 3 writes too.
	byID idKind = iota
	byGUID
	// The rest are Apicurio's. An eight-byte prefix does not say whether its id is a global or a content id.
	byLongID
	byGlobalID
	byContentID
	byContentHash
	byVersion
)

// address names a schema. It includes the topic and the part, because each context of a registry has its own
// ids, and the subject decides which context is meant.
type address struct {
	kind  idKind
	part  Part
	topic string
	id    int64
	// text is a GUID's bytes, a content hash, or the path of a version.
	text string
}

// subject is the one that Confluent's serializers use by default.
func (a address) subject() string { return a.topic + [...]string{Key: "-key", Value: "-value"}[a.part] }

func (a address) String() string {
	switch a.kind {
	case byGUID:
		return string(appendUUID(nil, []byte(a.text)))
	case byContentHash, byVersion:
		return a.text
	}
	return strconv.FormatInt(a.id, 10)
}

// payload is the data that a schema describes, and what the record says of it elsewhere.
type payload struct {
	data []byte
	// indexes are Protobuf's message indexes from Confluent's header. They are nil without that header.
	indexes []byte
	// message is the Protobuf message that Apicurio's header names.
	message []byte
	// apicurio says that Apicurio's serializer wrote the data, and avroJSON that it used Avro's JSON encoding.
	apicurio, avroJSON bool
}

// frame is a key or value, taken apart.
type frame struct {
	address
	payload
}

// headerNames are the headers in which serializers describe one part.
type headerNames struct {
	confluent, globalID, contentID, contentHash, group, artifact, version, encoding, message string
}

var headersOf = [...]headerNames{
	Key: {"__key_schema_id", "apicurio.key.globalId", "apicurio.key.contentId", "apicurio.key.contentHash",
		"apicurio.key.groupId", "apicurio.key.artifactId", "apicurio.key.version", "apicurio.key.encoding", "apicurio.protobuf.type.key"},
	Value: {"__value_schema_id", "apicurio.value.globalId", "apicurio.value.contentId", "apicurio.value.contentHash",
		"apicurio.value.groupId", "apicurio.value.artifactId", "apicurio.value.version", "apicurio.value.encoding", "apicurio.protobuf.type"},
}

var errNoFrame = errors.New("it does not begin with a zero byte and a schema id, as Confluent's wire format does, and no header names its schema")

// prefixFrame reads the schema's id from the first bytes of data.
func prefixFrame(data []byte) (frame, error) {
	// Ids begin at 1, so four zero bytes are the upper half of a longer id. Apicurio's readers reason likewise.
	if len(data) >= 1+longIDSize && data[0] == magicID && binary.BigEndian.Uint32(data[1:]) == 0 {
		id := int64(binary.BigEndian.Uint32(data[1+idSize:]))
		return frame{address{kind: byLongID, id: id}, payload{data: data[1+longIDSize:], apicurio: true}}, nil
	}
	a, rest, ok := confluentAddress(data)
	if !ok {
		return frame{}, errNoFrame
	}
	return frame{a, payload{data: rest}}, nil
}

func confluentAddress(data []byte) (a address, rest []byte, ok bool) {
	switch {
	// A registry takes a negative id for a wrong path, which would look like an outage.
	case len(data) >= 1+idSize && data[0] == magicID && data[1] < 0x80:
		return address{kind: byID, id: int64(binary.BigEndian.Uint32(data[1:]))}, data[1+idSize:], true
	case len(data) >= 1+guidSize && data[0] == magicGUID:
		return address{kind: byGUID, text: string(data[1 : 1+guidSize])}, data[1+guidSize:], true
	}
	return address{}, nil, false
}

// headerFrame reads the schema's id from the record's headers. It returns errNoFrame if they have none.
func headerFrame(r *record.Record, part Part) (frame, error) {
	if !slices.ContainsFunc(r.Headers, maybeFromSerializer) {
		return frame{}, errNoFrame
	}
	names, h := &headersOf[part], headers(r.Headers)
	if value := h.last(names.confluent); value != nil {
		a, indexes, ok := confluentAddress(value)
		if !ok {
			return frame{}, fmt.Errorf("its header %s is neither a schema id nor a GUID", names.confluent)
		}
		return frame{a, payload{data: part.of(r), indexes: indexes}}, nil
	}
	a, err := h.apicurioAddress(names)
	return frame{a, payload{
		data: part.of(r), message: h.last(names.message), apicurio: true, avroJSON: string(h.last(names.encoding)) == "JSON",
	}}, err
}

func maybeFromSerializer(h record.Header) bool {
	return strings.HasPrefix(h.Key, "__") || strings.HasPrefix(h.Key, "apicurio.")
}

type headers []record.Header

// last returns nil for a header that is absent or null.
func (h headers) last(name string) []byte {
	for _, header := range slices.Backward(h) {
		if header.Key == name {
			return header.Value
		}
	}
	return nil
}

// apicurioAddress prefers the headers in the order that Apicurio's deserializers do.
func (h headers) apicurioAddress(names *headerNames) (address, error) {
	switch {
	case h.last(names.contentID) != nil:
		return h.longID(byContentID, names.contentID)
	case h.last(names.contentHash) != nil:
		hash, err := h.segment(names.contentHash)
		return address{kind: byContentHash, text: hash}, err
	case h.last(names.globalID) != nil:
		return h.longID(byGlobalID, names.globalID)
	case h.last(names.artifact) == nil:
		return address{}, errNoFrame
	}
	// Without a version, Apicurio's deserializers guess the latest, which need not be the writer's.
	for _, name := range []string{names.artifact, names.version} {
		if _, err := h.segment(name); err != nil {
			return address{}, err
		}
	}
	version := artifactVersion{Group: string(h.last(names.group)), Artifact: string(h.last(names.artifact)), Version: string(h.last(names.version))}
	if version.Group != "" {
		if _, err := h.segment(names.group); err != nil {
			return address{}, err
		}
	}
	return address{kind: byVersion, text: version.path()}, nil
}

func (h headers) longID(kind idKind, name string) (address, error) {
	value := h.last(name)
	if len(value) != longIDSize || value[0] >= 0x80 {
		return address{}, fmt.Errorf("its header %s is not an id of %d bytes", name, longIDSize)
	}
	return address{kind: kind, id: int64(binary.BigEndian.Uint64(value))}, nil
}

// segment returns a header as one step of a URL's path.
func (h headers) segment(name string) (string, error) {
	value := string(h.last(name))
	if strings.Trim(value, ".") == "" || len(value) > maxNameSize {
		return "", fmt.Errorf("its header %s is missing, or is not a name of at most %d bytes", name, maxNameSize)
	}
	return url.PathEscape(value), nil
}
