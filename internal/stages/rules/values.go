package rules

import (
	"reflect"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/tidwall/gjson"
)

// fromJSON converts a JSON value, leaving objects unparsed until they are read. Integers that fit 64 bits stay exact.
func fromJSON(v gjson.Result) ref.Val {
	switch v.Type {
	case gjson.Null:
		return types.NullValue
	case gjson.True, gjson.False:
		return types.Bool(v.Type == gjson.True)
	case gjson.String:
		return types.String(v.Str)
	case gjson.Number:
		if n, err := strconv.ParseInt(v.Raw, 10, 64); err == nil {
			return types.Int(n)
		}
		if n, err := strconv.ParseUint(v.Raw, 10, 64); err == nil {
			return types.Uint(n)
		}
		return types.Double(v.Num)
	}
	if v.IsObject() {
		return &lazyMap{entries: object(v.Raw)}
	}
	var items []ref.Val
	v.ForEach(func(_, item gjson.Result) bool {
		items = append(items, fromJSON(item))
		return true
	})
	return types.NewRefValList(types.DefaultTypeAdapter, items)
}

// entries are named values in a form that is slow to search. Of a repeated name, the last counts.
type entries interface {
	find(name string) (ref.Val, bool)
	all() map[ref.Val]ref.Val
}

// object is the text of a JSON object.
type object string

func (o object) each(visit func(name, value gjson.Result) bool) {
	gjson.Result{Type: gjson.JSON, Raw: string(o)}.ForEach(visit)
}

func (o object) find(name string) (ref.Val, bool) {
	var last gjson.Result
	o.each(func(key, value gjson.Result) bool {
		if key.Str == name {
			last = value
		}
		return true
	})
	if !last.Exists() {
		return nil, false
	}
	return fromJSON(last), true
}

func (o object) all() map[ref.Val]ref.Val {
	all := map[ref.Val]ref.Val{}
	o.each(func(key, value gjson.Result) bool {
		all[types.String(key.Str)] = fromJSON(value)
		return true
	})
	return all
}

// maxScans is how often a lazyMap searches its entries before it indexes them. CEL charges a look-up
// as one step, so a loop that searched each time would escape the cost limit.
const maxScans = 6

// lazyMap is a CEL map that answers the few look-ups of a typical expression without being built.
type lazyMap struct {
	entries entries
	scans   int
	built   traits.Mapper
}

func (m *lazyMap) build() traits.Mapper {
	if m.built == nil {
		m.built = types.NewRefValMap(types.DefaultTypeAdapter, m.entries.all())
	}
	return m.built
}

func (m *lazyMap) Find(key ref.Val) (ref.Val, bool) {
	if name, ok := key.(types.String); ok && m.built == nil && m.scans < maxScans {
		m.scans++
		return m.entries.find(string(name))
	}
	return m.build().Find(key)
}

func (m *lazyMap) Contains(key ref.Val) ref.Val {
	_, found := m.Find(key)
	return types.Bool(found)
}

func (m *lazyMap) Get(key ref.Val) ref.Val                     { return m.build().Get(key) }
func (m *lazyMap) Iterator() traits.Iterator                   { return m.build().Iterator() }
func (m *lazyMap) Size() ref.Val                               { return m.build().Size() }
func (m *lazyMap) Equal(other ref.Val) ref.Val                 { return m.build().Equal(other) }
func (m *lazyMap) ConvertToNative(t reflect.Type) (any, error) { return m.build().ConvertToNative(t) }
func (m *lazyMap) ConvertToType(t ref.Type) ref.Val            { return m.build().ConvertToType(t) }
func (m *lazyMap) Value() any                                  { return m.build().Value() }
func (*lazyMap) Type() ref.Type                                { return types.MapType }
