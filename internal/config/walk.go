package config

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases let a small file stand for a vast or endless one, so the walk has limits of its own.
const (
	maxNodes      = 100_000
	maxTextBytes  = 8 << 20
	maxMergeDepth = 16
)

// walker copies a YAML tree into the types of this package, by their yaml tags.
type walker struct {
	*report
	// literal turns ${VAR} off, for values that a shell has expanded already.
	literal bool

	nodes, textBytes int
}

// visit follows an alias, and returns nil if the walk is to stop.
func (w *walker) visit(n *yaml.Node) *yaml.Node {
	if w.nodes > maxNodes || w.textBytes > maxTextBytes || w.full() {
		return nil
	}
	line := n.Line
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	w.nodes++
	w.textBytes += len(n.Value)
	if w.nodes > maxNodes || w.textBytes > maxTextBytes {
		w.addAt(line, "", "with its aliases expanded, the file has over %d values or %v; make it smaller", maxNodes, Size(maxTextBytes))
		return nil
	}
	return n
}

func (w *walker) decode(n *yaml.Node, v reflect.Value, path string) {
	if n = w.visit(n); n == nil {
		return
	}
	switch tag := n.ShortTag(); {
	case !strings.HasPrefix(tag, "!!") || tag == "!!binary" || n.Anchor != "" && n.Value == "" && isNull(n):
		w.add(path, "YAML gives a leading ! or & a meaning of its own; put the value in quotes")
	case v.Kind() == reflect.Pointer:
		w.section(n, v, path)
	case isNull(n):
		delete(w.lines, path)
	case isScalar(v.Type()) && (n.Kind != yaml.MappingNode || v.Type() != secretType):
		w.scalar(n, v, path)
	case v.Type() == secretType:
		w.secretFile(n, v, path)
	case v.Kind() == reflect.Slice:
		w.list(n, v, path)
	case n.Kind == yaml.ScalarNode && path == propertiesPath:
		w.add(path, "expected %s; for a file of name=value lines, write properties_file: PATH", describeSection(v.Type()))
	case n.Kind != yaml.MappingNode:
		w.add(path, "expected %s, but found %s", describeSection(v.Type()), describeNode(n))
	case v.Kind() == reflect.Map:
		w.dictionary(n, v, path)
	default:
		w.fields(n, v, path)
	}
}

// section decodes a section whose presence turns something on. A bare "tls:" must not mean plain text.
func (w *walker) section(n *yaml.Node, v reflect.Value, path string) {
	on := true
	if n.Kind == yaml.ScalarNode && !isNull(n) {
		text, ok := w.text(n, path)
		var err error
		if on, err = parseBool(text); ok && err != nil {
			w.add(path, "expected %s, or true or false", describeSection(v.Type().Elem()))
		}
	}
	if !on {
		return
	}
	v.Set(reflect.New(v.Type().Elem()))
	if n.Kind != yaml.ScalarNode {
		w.decode(n, v.Elem(), path)
	}
}

func (w *walker) scalar(n *yaml.Node, v reflect.Value, path string) {
	text, ok := w.text(n, path)
	if !ok {
		return
	}
	if err := setScalar(v, text); err != nil {
		w.add(path, "%s %v", w.show(path, text), err)
	}
}

// text returns a scalar as it was written, with its variables expanded. YAML's own typing is not used, so
// quotes change nothing, and a password such as 0123 or no stays what it is.
func (w *walker) text(n *yaml.Node, path string) (string, bool) {
	if n.Kind != yaml.ScalarNode {
		w.add(path, "expected a single value, but found %s; if it is meant as text, put it in quotes", describeNode(n))
		return "", false
	}
	if w.literal {
		return n.Value, true
	}
	text, err := expand(n.Value)
	if err != nil {
		w.add(path, "%v", err)
		return "", false
	}
	if text != n.Value {
		w.written[path] = n.Value
	}
	w.textBytes += len(text)
	return text, true
}

func (w *walker) secretFile(n *yaml.Node, v reflect.Value, path string) {
	var file string
	// Unknown keys are not named here: this may be a password that begins with a brace.
	if len(n.Content) == 2 && n.Content[0].Value == "file" {
		before := len(w.problems)
		if w.decode(n.Content[1], reflect.ValueOf(&file).Elem(), path); len(w.problems) > before {
			return
		}
	}
	if file == "" {
		w.add(path, "write the secret as text in quotes, as ${NAME}, or as {file: PATH}")
	}
	v.Set(reflect.ValueOf(Secret{File: file}))
}

// list decodes a sequence. One item may stand without it, and text may hold several, with commas between.
func (w *walker) list(n *yaml.Node, v reflect.Value, path string) {
	v.SetZero()
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	for _, item := range items {
		at := index(path, v.Len())
		w.lines[at] = item.Line
		if v.Type().Elem().Kind() != reflect.String {
			v.Set(reflect.Append(v, newItem(v.Type().Elem())))
			w.decode(item, v.Index(v.Len()-1), at)
			w.lines[at] = item.Line // also for an empty item
			continue
		}
		var text string
		w.decode(item, reflect.ValueOf(&text).Elem(), at)
		for _, part := range splitList(text) {
			if w.visit(&yaml.Node{Line: item.Line}) == nil {
				return
			}
			w.lines[index(path, v.Len())] = item.Line
			v.Set(reflect.Append(v, reflect.ValueOf(part)))
		}
	}
}

func (w *walker) dictionary(n *yaml.Node, v reflect.Value, path string) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range w.entries(n, path, 0) {
		at := join(path, showKey(e.key))
		w.lines[at] = e.line
		if isNull(e.value) || strings.ContainsAny(e.key, keyEnds) {
			w.add(at, `has no value; write it as "name: value", with a space after the colon`)
			continue
		}
		value := reflect.New(v.Type().Elem()).Elem()
		w.decode(e.value, value, at)
		v.SetMapIndex(reflect.ValueOf(e.key), value)
	}
}

func (w *walker) fields(n *yaml.Node, v reflect.Value, path string) {
	for _, e := range w.entries(n, path, 0) {
		field, ok := fieldNamed(v, e.key)
		if !ok {
			if !w.full() {
				w.addAt(e.line, join(path, showKey(e.key)), "unknown key; %s", suggestKey(v.Type(), path, e.key))
			}
			continue
		}
		at := join(path, e.key)
		w.lines[at] = e.line
		w.decode(e.value, field, at)
	}
}

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries returns a mapping's own entries, then those that it merges in with << and does not have itself.
func (w *walker) entries(n *yaml.Node, path string, depth int) []entry {
	var all, merged []entry
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := w.visit(n.Content[i]), n.Content[i+1]
		if key == nil {
			return nil
		}
		switch first, repeated := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			w.addAt(key.Line, path, "expected a key, but found %s; is this a template that was not filled in?", describeNode(key))
		case repeated:
			w.addAt(key.Line, join(path, showKey(key.Value)), "already given on line %d; keep one", first)
		case key.ShortTag() == "!!merge":
			merged = w.merged(value, path, depth+1)
		default:
			all = append(all, entry{key.Value, key.Line, value})
		}
		seen[key.Value] = key.Line
	}
	for _, e := range merged {
		if _, ok := seen[e.key]; !ok {
			seen[e.key] = e.line
			all = append(all, e)
		}
	}
	return all
}

func (w *walker) merged(n *yaml.Node, path string, depth int) []entry {
	line := n.Line
	var all []entry
	switch n = w.visit(n); {
	case n == nil:
	case depth > maxMergeDepth:
		w.addAt(line, path, "<< merges itself, or is nested over %d deep; write the keys out", maxMergeDepth)
	case n.Kind == yaml.MappingNode:
		all = w.entries(n, path, depth)
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			all = append(all, w.merged(item, path, depth+1)...)
		}
	default:
		w.addAt(line, path, "<< takes the alias of a section, as in <<: *defaults")
	}
	return all
}

func describeNode(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a section with keys"
	case yaml.SequenceNode:
		return "a list"
	}
	return "a single value"
}
