package workload

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
)

const (
	jsonPrefix = `{"id":"`
	digits     = 9
	// avroPrefix covers the magic byte, the schema's id and the length of the first field.
	avroPrefix = 6

	// Head is how much of a JSON value Number needs. It is a whole number of base64 groups.
	Head = 18
	// Base64Start is how every JSON value begins in base64.
	Base64Start = "eyJpZCI6"
)

// AvroSchema has id 1. Its fields are in alphabetical order, so id comes first from any decoder.
const AvroSchema = `{"type":"record","name":"Order","fields":[{"name":"id","type":"string"},{"name":"item","type":"string"},` +
	`{"name":"note","type":"string"},{"name":"price","type":"long"},{"name":"quantity","type":"long"},{"name":"status","type":"string"}]}`

// Number reads a record's number from the start of its JSON value, or returns -1.
func Number(value []byte) int {
	if len(value) < len(jsonPrefix)+digits || string(value[:len(jsonPrefix)]) != jsonPrefix {
		return -1
	}
	n := 0
	for _, c := range value[len(jsonPrefix) : len(jsonPrefix)+digits] {
		if c < '0' || c > '9' {
			return -1
		}
		n = n*10 + int(c-'0')
	}
	return n
}

func putNumber(into []byte, n int) {
	for i := digits - 1; i >= 0; i-- {
		into[i] = byte('0' + n%10)
		n /= 10
	}
}

// newValues makes values with the number left as zeros. There are enough that none repeats within lz4's
// window of 64 KiB, so they compress as text does, two to three times.
func newValues(spec Spec, random *rand.Rand) [][]byte {
	values := make([][]byte, max(4, 1<<20/spec.Size)|1)
	for i := range values {
		o := order{item: fmt.Sprintf("sku-%06d", random.IntN(1e6)), price: random.Int64N(1e5), quantity: 1 + random.Int64N(9)}
		room := spec.Size - len(o.json())
		switch o.note = prose(max(room, 0), random); {
		case spec.Avro:
			values[i] = o.avro()
		case room >= 0:
			values[i] = o.json()
		default:
			values[i] = fmt.Appendf(nil, "%-*s", spec.Size, jsonPrefix+noNumber+`"}`)
		}
	}
	return values
}

const noNumber = "000000000"

type order struct {
	item, note      string
	price, quantity int64
}

func (o order) json() []byte {
	return fmt.Appendf(nil, `{"id":%q,"item":%q,"note":%q,"price":%d,"quantity":%d,"status":"placed"}`, noNumber, o.item, o.note, o.price, o.quantity)
}

func (o order) avro() []byte {
	text := func(b []byte, s string) []byte { return append(binary.AppendVarint(b, int64(len(s))), s...) }
	b := text(text(text([]byte{0, 0, 0, 0, 1}, noNumber), o.item), o.note)
	return text(binary.AppendVarint(binary.AppendVarint(b, o.price), o.quantity), "placed")
}

var words = strings.Fields("leave the parcel with a neighbour or behind the gate and ring twice before noon fragile gift wrap invoice")

func prose(size int, random *rand.Rand) string {
	var b bytes.Buffer
	for b.Len() < size {
		b.WriteString(words[random.IntN(len(words))] + " ")
	}
	return b.String()[:size]
}
