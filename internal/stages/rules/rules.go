// Package rules compiles and evaluates the CEL expressions of a subscription: the conditions of its
// rules, and its ordering key. What is done with a result is up to the caller.
package rules

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	celast "cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// costLimit bounds one evaluation, in CEL's units: about one for each operation, or for ten bytes read.
const costLimit = 1_000_000

const smallRecord = 8 << 10

// Kind is what an expression is for, which decides the type that it must have.
type Kind uint8

const (
	// Condition is a rule's `when`.
	Condition Kind = iota
	// OrderingKey is a subscription's `ordering_key`.
	OrderingKey
)

// Shape says what expressions can read of a record's parts.
type Shape struct {
	// KeyDocument and ValueDocument say that the part is decoded into a document. Otherwise it is text, and has no fields.
	KeyDocument, ValueDocument bool
	// KeySchema and ValueSchema say that the part is decoded with a registry's schema.
	KeySchema, ValueSchema bool
}

// ShapeOf returns the shape of a subscription's records.
func ShapeOf(d config.Decode) Shape {
	return Shape{
		KeyDocument: config.IsDocument(d.Key), ValueDocument: config.IsDocument(d.Value),
		KeySchema: d.Key == config.DecodeRegistry, ValueSchema: d.Value == config.DecodeRegistry,
	}
}

// Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	// small is the program for records of up to smallRecord bytes.
	small, large cel.Program
	// UsesKey and UsesValue say which parts must be decoded before an evaluation.
	UsesKey, UsesValue bool
}

// Compile parses and type-checks an expression for records of the given shape.
func Compile(expr string, kind Kind, shape Shape) (*Expr, error) {
	env, err := newEnv(shape)
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expr)
	if issues.Err() != nil {
		return nil, explain(issues.Errors()[0])
	}
	if err := kind.accept(ast.OutputType()); err != nil {
		return nil, err
	}
	e := &Expr{}
	if e.small, err = plan(env, ast, smallRecord); err != nil {
		return nil, err
	}
	if e.large, err = plan(env, ast, math.MaxInt32); err != nil {
		return nil, err
	}
	root := celast.NavigateAST(ast.NativeRep())
	e.UsesKey = reads(root, varKey) || readsSchema(root, varKeySchema)
	e.UsesValue = reads(root, varValue) || readsSchema(root, varValueSchema)
	return e, nil
}

// reads reports whether an expression reads a variable, and not just a loop's own of that name, as in
// headers.exists(key, …). Within such a loop, the outer one is written with a leading dot.
func reads(root celast.NavigableExpr, name string) bool {
	return slices.ContainsFunc(celast.MatchDescendants(root, celast.KindMatcher(celast.IdentKind)), func(e celast.NavigableExpr) bool {
		return e.AsIdent() == "."+name || e.AsIdent() == name && !boundByLoop(e, name)
	})
}

func boundByLoop(e celast.NavigableExpr, name string) bool {
	parent, ok := e.Parent()
	if !ok {
		return false
	}
	if parent.Kind() == celast.ComprehensionKind {
		loop := parent.AsComprehension()
		if (loop.IterVar() == name || loop.AccuVar() == name) && e.ID() != loop.IterRange().ID() && e.ID() != loop.AccuInit().ID() {
			return true
		}
	}
	return boundByLoop(parent, name)
}

func newEnv(shape Shape) (*cel.Env, error) {
	part := func(document bool) *cel.Type {
		if document {
			return cel.DynType
		}
		return cel.NullableType(cel.StringType)
	}
	return cel.NewEnv(
		declareSchema(varKeySchema, shape.KeySchema),
		declareSchema(varValueSchema, shape.ValueSchema),
		cel.Variable(varTopic, cel.StringType),
		cel.Variable(varPartition, cel.IntType),
		cel.Variable(varOffset, cel.IntType),
		cel.Variable(varKey, part(shape.KeyDocument)),
		cel.Variable(varValue, part(shape.ValueDocument)),
		cel.Variable(varHeaders, cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable(varSize, cel.IntType),
		cel.Variable(varAge, cel.DurationType),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		ext.Strings(),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
	)
}

// explain puts a compile error on one line, with the fix for the usual mistakes.
func explain(issue *cel.Error) error {
	message, _, _ := strings.Cut(issue.Message, " (in container")
	switch {
	case strings.HasPrefix(message, "undeclared reference") && strings.Contains(message, "_schema"):
		message += "; key_schema and value_schema have a name, an id and a guid, where that part is decoded with schema_registry"
	case strings.HasPrefix(message, "undeclared reference"):
		message += "; the variables are topic, partition, offset, key, value, headers, size and age, and key_schema and value_schema with a registry"
	case strings.Contains(message, "wrapper(string)") && strings.Contains(message, "field selection"):
		message = "a key or value has fields only when it is decoded; set decode.key or decode.value to json or schema_registry"
	case strings.Contains(message, "(duration, int)"):
		message += `; compare age with a duration, such as duration("5m")`
	}
	return fmt.Errorf("column %d: %s", max(issue.Location.Column(), 0)+1, message)
}

func (k Kind) accept(t *cel.Type) error {
	switch kind := t.Kind(); {
	case kind == types.DynKind, kind == types.BoolKind:
		return nil
	case k == Condition:
		return fmt.Errorf("it gives a %s, not true or false; compare it with something", t)
	case kind == types.StringKind, kind == types.BytesKind, kind == types.IntKind, kind == types.UintKind, kind == types.DoubleKind:
		return nil
	}
	return fmt.Errorf("it gives a %s; an ordering key must be a string, bytes, a number or a bool", t)
}

// plan makes the program for records of up to size bytes. Counting its cost takes several times as long as
// most expressions do, so that is left out where no such record can reach the limit.
func plan(env *cel.Env, ast *cel.Ast, size sizeBound) (cel.Program, error) {
	estimate, err := env.EstimateCost(ast, size)
	if err != nil {
		return nil, err
	}
	if estimate.Min > costLimit {
		return nil, fmt.Errorf("it costs at least %d on every record, and the limit is %d; simplify it", estimate.Min, costLimit)
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize), cel.CustomDecoratorV2(mixNumbers)}
	if estimate.Max > costLimit {
		options = append(options, cel.CostLimit(costLimit))
	}
	return env.Program(ast, options...)
}

// sizeBound tells a cost estimate that no part of a record is larger than the record.
type sizeBound uint64

func (b sizeBound) EstimateSize(node cost.AstNode) *cost.SizeEstimate {
	if len(node.Path()) == 0 {
		return nil
	}
	return &cost.SizeEstimate{Max: uint64(b)}
}

func (sizeBound) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

func (e *Expr) eval(s *Scope) (ref.Val, error) {
	program := e.large
	if s.bytes() <= smallRecord {
		program = e.small
	}
	result, _, err := program.Eval(s)
	return result, err
}

// Holds evaluates a Condition.
func (e *Expr) Holds(s *Scope) (bool, error) {
	result, err := e.eval(s)
	if err != nil {
		return false, err
	}
	holds, ok := result.(types.Bool)
	if !ok {
		return false, wrongType(result, "true or false")
	}
	return bool(holds), nil
}

// Key evaluates an OrderingKey. It gives nil for null. Equal numbers give the same key, whatever their type.
func (e *Expr) Key(s *Scope) ([]byte, error) {
	result, err := e.eval(s)
	if err != nil {
		return nil, err
	}
	switch v := result.(type) {
	case types.Null:
		return nil, nil
	case types.String:
		return append([]byte{}, v...), nil
	case types.Bytes:
		return append([]byte{}, v...), nil
	case types.Int:
		return strconv.AppendInt(nil, int64(v), 10), nil
	case types.Uint:
		return strconv.AppendUint(nil, uint64(v), 10), nil
	case types.Double:
		return strconv.AppendFloat(nil, float64(v), 'f', -1, 64), nil
	case types.Bool:
		return strconv.AppendBool(nil, bool(v)), nil
	}
	return nil, wrongType(result, "a string, bytes, a number or a bool")
}

func wrongType(result ref.Val, want string) error {
	return errors.New("it gave a " + result.Type().TypeName() + ", not " + want)
}
