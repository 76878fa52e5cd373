package decode

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
)

// compileAvro compiles the last of the sources, which may use the names that any of them defines.
func compileAvro(sources []source) (transcoder, error) {
	var (
		p    avroParser
		root *avroType
	)
	for _, s := range sources {
		var node any
		err := json.Unmarshal(standardJSON([]byte(s.text)), &node)
		if err == nil {
			root, err = p.parse(node, "")
		}
		if err != nil {
			return nil, err
		}
	}
	if err := p.link(); err != nil {
		return nil, err
	}
	return root.transcode, nil
}

// avroParser reads only what decoding needs. Go's libraries also check names, defaults, aliases and precisions,
// and so refuse schemas that registries hold and Java reads.
type avroParser struct {
	// definitions are the records, enums and fixed types. Each reference may repeat those of another.
	definitions []*avroType
	uses        []avroUse
	unions      []*avroType
}

// avroUse is a type given by its name, which may be defined later.
type avroUse struct {
	name, namespace string
	blank           *avroType
}

func (p *avroParser) parse(node any, namespace string) (*avroType, error) {
	switch node := node.(type) {
	case string:
		if kind, ok := avroKinds[node]; ok && kind <= avroBytes && node != "fixed" {
			return &avroType{kind: kind, name: node}, nil
		}
		use := avroUse{node, namespace, new(avroType)}
		p.uses = append(p.uses, use)
		return use.blank, nil
	case []any:
		t := &avroType{kind: avroUnion, name: "union"}
		p.unions = append(p.unions, t)
		return t, p.parseParts(t, namespace, node...)
	case map[string]any:
		return p.parseObject(node, namespace)
	}
	return nil, fmt.Errorf("%.40v is where a type should be", fmt.Sprint(node))
}

func (p *avroParser) parseObject(node map[string]any, namespace string) (*avroType, error) {
	base, _ := node["type"].(string)
	kind, ok := avroKinds[base]
	if !ok {
		return p.parse(node["type"], namespace)
	}
	t := &avroType{kind: kind, name: base, fixed: base == "fixed"}
	if t.isNamed() {
		name, _ := node["name"].(string)
		if name == "" {
			return nil, fmt.Errorf("a %s has no name", base)
		}
		if own, ok := node["namespace"].(string); ok {
			namespace = own
		}
		t.name = fullName(name, namespace)
		namespace = t.name[:max(0, strings.LastIndex(t.name, "."))]
		p.definitions = append(p.definitions, t)
	}
	var err error
	switch {
	case t.fixed:
		if t.size, ok = wholeNumber(node["size"]); !ok || t.size < 0 {
			err = fmt.Errorf("%s has no size", t.name)
		}
	case kind == avroEnum:
		err = t.parseSymbols(node["symbols"])
	case kind == avroRecord:
		err = p.parseFields(t, node["fields"], namespace)
	case kind == avroArray:
		err = p.parseParts(t, namespace, node["items"])
	case kind == avroMap:
		err = p.parseParts(t, namespace, node["values"])
	}
	t.applyLogicalType(base, node)
	return t, err
}

func (p *avroParser) parseParts(t *avroType, namespace string, nodes ...any) error {
	for _, node := range nodes {
		part, err := p.parse(node, namespace)
		if err != nil {
			return err
		}
		t.parts = append(t.parts, part)
	}
	return nil
}

func (p *avroParser) parseFields(t *avroType, node any, namespace string) error {
	fields, ok := node.([]any)
	if !ok {
		return fmt.Errorf("%s has no fields", t.name)
	}
	seen := map[string]bool{}
	for _, node := range fields {
		field, _ := node.(map[string]any)
		name, ok := field["name"].(string)
		if !ok || seen[name] {
			return fmt.Errorf("a field of %s has no name, or that of another", t.name)
		}
		seen[name] = true
		t.names = append(t.names, quoted(name)+":")
		if err := p.parseParts(t, namespace, field["type"]); err != nil {
			return err
		}
	}
	return nil
}

func (t *avroType) parseSymbols(node any) error {
	symbols, ok := node.([]any)
	for i := 0; ok && i < len(symbols); i++ {
		var symbol string
		symbol, ok = symbols[i].(string)
		t.names = append(t.names, quoted(symbol))
	}
	if !ok {
		return fmt.Errorf("%s has no list of symbols", t.name)
	}
	return nil
}

// link fills in the types that were given by name, once every source has been parsed.
func (p *avroParser) link() error {
	byName := map[string]*avroType{}
	for _, t := range p.definitions {
		byName[t.name] = t
	}
	for _, use := range p.uses {
		t, ok := byName[fullName(use.name, use.namespace)]
		if !ok {
			t, ok = byName[use.name]
		}
		if !ok {
			return fmt.Errorf("type %.200q is not defined", use.name)
		}
		*use.blank = *t
	}
	for _, t := range p.definitions {
		if !t.readsLike(byName[t.name]) {
			return fmt.Errorf("type %.200q is defined twice, in different ways", t.name)
		}
	}
	for _, union := range p.unions {
		union.tagBranches()
	}
	return nil
}

func fullName(name, namespace string) string {
	if !strings.Contains(name, ".") {
		name = namespace + "." + name
	}
	return strings.TrimPrefix(name, ".")
}

func wholeNumber(node any) (int, bool) {
	f, ok := node.(float64)
	if !ok || f != math.Trunc(f) || math.Abs(f) > math.MaxInt32 {
		return 0, false
	}
	return int(f), true
}
