package decode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"
)

// transcode writes Avro straight out as JSON. Libraries decode into Go values first, which takes an
// allocation for each field and several times as long.
func (t *avroType) transcode(p payload) (json []byte, name string, err error) {
	data := p.data
	if p.avroJSON {
		if data, err = t.fromJSON(data); err != nil {
			return nil, "", err
		}
	}
	r := avroReader{in: data, output: newOutput(len(p.data))}
	if !p.apicurio && !t.fixed && (t.kind == avroBytes || t.kind == avroDecimal || t.kind == avroBigDecimal) {
		// Confluent's serializers leave out the length where the whole schema is bytes, of whatever logical type.
		r.content(t, data)
	} else if r.value(t, 0); len(bytes.TrimLeft(r.in, "\x00")) > 0 {
		// Zeros are the unused end of the producer's buffer. Anything else is data that this schema does not describe.
		r.fail(fmt.Errorf("%d bytes are left over, so it was written with another schema", len(r.in)))
	}
	if json, err = r.finish(); err != nil {
		return nil, "", err
	}
	if t.kind == avroUnion {
		branch, _ := binary.Varint(data)
		return json, t.parts[branch].name, nil
	}
	return json, t.name, nil
}

type avroReader struct {
	in []byte
	*output
}

func (r *avroReader) value(t *avroType, depth int) {
	if !r.ok(depth) {
		return
	}
	switch t.kind {
	case avroString:
		r.looseText(r.take(r.long()))
	case avroInteger:
		r.int(r.long())
	case avroNull:
		r.raw("null")
	case avroBoolean:
		r.bool(r.index(int64(r.word(1)), 2) == 1)
	case avroFloat:
		r.float(float64(math.Float32frombits(uint32(r.word(4)))), 32)
	case avroDouble:
		r.float(math.Float64frombits(r.word(8)), 64)
	case avroTime:
		r.time(t.clock, r.long())
	case avroEnum:
		if i := r.index(r.long(), len(t.names)); r.err == nil {
			r.raw(t.names[i])
		}
	case avroUnion:
		r.branch(t, depth)
	case avroRecord:
		r.record(t, "", depth+1)
	case avroArray:
		r.char('[')
		r.items(t, depth+1)
		r.end(']')
	case avroMap:
		r.char('{')
		r.items(t, depth+1)
		r.end('}')
	default:
		r.binary(t)
	}
}

func (r *avroReader) branch(union *avroType, depth int) {
	switch i := r.index(r.long(), len(union.parts)); {
	case r.err != nil:
	case union.tags[i] != "":
		r.record(union.parts[i], union.tags[i], depth+1)
	default:
		r.value(union.parts[i], depth)
	}
}

func (r *avroReader) record(t *avroType, tag string, depth int) {
	r.char('{')
	r.raw(tag)
	for i := 0; i < len(t.parts) && r.err == nil; i++ {
		r.raw(t.names[i])
		r.value(t.parts[i], depth)
		r.char(',')
	}
	r.end('}')
}

// items reads the blocks of an array or map. A count is only a claim, so nothing is sized by it.
func (r *avroReader) items(t *avroType, depth int) {
	for count := r.long(); count != 0 && r.err == nil; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // the block's size in bytes
		}
		for ; count != 0 && r.err == nil; count-- {
			if t.kind == avroMap {
				r.looseText(r.take(r.long()))
				r.char(':')
			}
			r.value(t.parts[0], depth)
			r.char(',')
		}
	}
}

// binary reads the types that are bytes or fixed underneath.
func (r *avroReader) binary(t *avroType) {
	size := int64(t.size)
	if !t.fixed {
		size = r.long()
	}
	if data := r.take(size); r.err == nil {
		r.content(t, data)
	}
}

// content writes what the bytes of such a type stand for.
func (r *avroReader) content(t *avroType, data []byte) {
	switch t.kind {
	case avroDecimal:
		r.decimal(data, t.scale)
	case avroBigDecimal:
		inner := avroReader{in: data, output: r.output}
		unscaled := inner.take(inner.long())
		r.decimal(unscaled, int(inner.long()))
	case avroUUID:
		r.json = append(appendUUID(append(r.json, '"'), data), '"')
	case avroDuration:
		word := binary.LittleEndian.Uint32
		r.json = fmt.Appendf(r.json, `{"months":%d,"days":%d,"milliseconds":%d}`, word(data), word(data[4:]), word(data[8:]))
	default:
		r.bytes(data)
	}
}

// time leaves a count that its layout cannot show, such as the largest long for "never", as a number.
func (r *avroReader) time(c clock, count int64) {
	const firstSecond, lastSecond = -62135596800, 253402300799 // of the years 1 and 9999
	var seconds, nanos int64
	if c.unit == day {
		seconds = max(math.MinInt32, min(count, math.MaxInt32)) * int64(day/time.Second)
	} else {
		perSecond := int64(time.Second / c.unit)
		seconds, nanos = count/perSecond, count%perSecond*int64(c.unit)
	}
	if seconds <= firstSecond && (seconds < firstSecond || nanos < 0) || seconds > lastSecond ||
		c.layout == timeLayout && (count < 0 || seconds >= int64(day/time.Second)) {
		r.int(count)
		return
	}
	r.char('"')
	r.json = time.Unix(seconds, nanos).UTC().AppendFormat(r.json, c.layout)
	r.char('"')
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.in)
	switch {
	case size == 0:
		r.fail(errTruncated)
	case size < 0:
		r.fail(errors.New("it has an integer of more than 64 bits"))
	default:
		r.in = r.in[size:]
	}
	return n
}

func (r *avroReader) take(size int64) []byte {
	if size < 0 || size > int64(len(r.in)) {
		r.fail(errTruncated)
		return nil
	}
	data := r.in[:size]
	r.in = r.in[size:]
	return data
}

// word reads a little-endian number of up to eight bytes.
func (r *avroReader) word(size int64) uint64 {
	var word [8]byte
	copy(word[:], r.take(size))
	return binary.LittleEndian.Uint64(word[:])
}

func (r *avroReader) index(i int64, choices int) int64 {
	if i < 0 || i >= int64(choices) {
		r.fail(fmt.Errorf("it takes choice %d of a union, enum or boolean that has %d", i, choices))
	}
	return i
}
