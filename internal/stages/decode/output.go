package decode

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/pushka-sidecar/pushka/internal/rawjson"
)

// Limits on what one record may become. Schemas supply field names, defaults and items that take no
// bytes, so without them a few bytes could stand for any amount of JSON. Every value adds output, so
// they bound the time too.
const (
	maxDepth = 200
	// The JSON may take freeOutput bytes, plus maxGrowth for each byte of input, up to maxOutput.
	freeOutput = 64 << 10
	maxGrowth  = 100
	maxOutput  = 32 << 20
	// Printing a decimal takes more than linear time.
	maxDecimalBytes = 256
	maxDecimalScale = 1000
)

var (
	errTooDeep   = fmt.Errorf("it is nested more than %d deep", maxDepth)
	errTruncated = errors.New("it ends in the middle of a value")
)

// output is the JSON of one record, as it is being written. The first failure sticks, and ends every loop.
type output struct {
	json  []byte
	limit int
	err   error
}

var outputs = sync.Pool{New: func() any { return new(output) }}

func newOutput(inputSize int) *output {
	o := outputs.Get().(*output)
	*o = output{json: o.json[:0], limit: min(freeOutput+maxGrowth*inputSize, maxOutput)}
	return o
}

// finish returns the JSON in memory of its own size, and gives the output up.
func (o *output) finish() (json []byte, err error) {
	if o.ok(0) {
		json = bytes.Clone(o.json)
	}
	err = o.err
	if cap(o.json) <= freeOutput {
		outputs.Put(o)
	}
	return json, err
}

func (o *output) fail(err error) {
	if o.err == nil {
		o.err = err
	}
}

// ok reports whether a value at this depth may be written.
func (o *output) ok(depth int) bool {
	if depth > maxDepth || len(o.json) > o.limit {
		o.overLimit(depth)
	}
	return o.err == nil
}

func (o *output) overLimit(depth int) {
	if depth > maxDepth {
		o.fail(errTooDeep)
	}
	o.fail(fmt.Errorf("its JSON would pass the limit of %d bytes for a record of its size", o.limit))
}

func (o *output) raw(json string) { o.json = append(o.json, json...) }

func (o *output) char(c byte) { o.json = append(o.json, c) }

// end closes an array or object, in place of the comma that follows its last item.
func (o *output) end(bracket byte) {
	if last := &o.json[len(o.json)-1]; *last == ',' {
		*last = bracket
	} else {
		o.char(bracket)
	}
}

func (o *output) int(n int64) { o.json = strconv.AppendInt(o.json, n, 10) }

func (o *output) bool(b bool) { o.json = strconv.AppendBool(o.json, b) }

func (o *output) text(text []byte) {
	if !utf8.Valid(text) {
		o.fail(rawjson.ErrNotUTF8)
		return
	}
	o.json = rawjson.AppendString(o.json, text)
}

// looseText writes U+FFFD in place of bytes that are not UTF-8, as Java does.
func (o *output) looseText(text []byte) {
	if !utf8.Valid(text) {
		text, _ = unicode.UTF8.NewDecoder().Bytes(text) // it replaces what it cannot read, so it does not fail
	}
	o.json = rawjson.AppendString(o.json, text)
}

func (o *output) bytes(data []byte) {
	o.json = append(base64.StdEncoding.AppendEncode(append(o.json, '"'), data), '"')
}

// float writes what JSON has no number for as a string, as Protobuf's JSON mapping does.
func (o *output) float(f float64, bits int) {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		o.raw(`"NaN"`)
	case math.IsInf(f, 1):
		o.raw(`"Infinity"`)
	case math.IsInf(f, -1):
		o.raw(`"-Infinity"`)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		o.json = strconv.AppendFloat(o.json, f, 'e', -1, bits)
	default:
		o.json = strconv.AppendFloat(o.json, f, 'f', -1, bits)
	}
}

// decimal writes a big-endian two's-complement integer over ten to the scale. It is a string, because
// most JSON parsers would round a number.
func (o *output) decimal(unscaled []byte, scale int) {
	if len(unscaled) > maxDecimalBytes || scale > maxDecimalScale || scale < -maxDecimalScale {
		o.fail(fmt.Errorf("it has a decimal of %d bytes and scale %d; the limits are %d and %d",
			len(unscaled), scale, maxDecimalBytes, maxDecimalScale))
		return
	}
	var buffer [20]byte
	digits := appendInteger(buffer[:0], unscaled)
	o.char('"')
	if digits[0] == '-' {
		o.char('-')
		digits = digits[1:]
	}
	switch whole := len(digits) - scale; {
	case scale <= 0:
		o.json = append(o.json, digits...)
		if digits[0] != '0' {
			o.zeros(-scale)
		}
	case whole > 0:
		o.json = append(append(append(o.json, digits[:whole]...), '.'), digits[whole:]...)
	default:
		o.raw("0.")
		o.zeros(-whole)
		o.json = append(o.json, digits...)
	}
	o.char('"')
}

func (o *output) zeros(n int) {
	for range n {
		o.char('0')
	}
}

func appendInteger(out, twosComplement []byte) []byte {
	negative := len(twosComplement) > 0 && twosComplement[0] >= 0x80
	if len(twosComplement) > 8 {
		n := new(big.Int).SetBytes(twosComplement)
		if negative {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(twosComplement))))
		}
		return append(out, n.String()...)
	}
	var n int64
	if negative {
		n = -1
	}
	for _, b := range twosComplement {
		n = n<<8 | int64(b)
	}
	return strconv.AppendInt(out, n, 10)
}

func appendUUID(out, id []byte) []byte {
	return fmt.Appendf(out, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// quoted is a name from a schema as a JSON string.
func quoted(name string) string { return string(rawjson.AppendString(nil, []byte(name))) }
