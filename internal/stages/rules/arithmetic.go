package rules

import (
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

var arithmetic = map[string]func(a, b ref.Val) ref.Val{
	operators.Add:      operator(traits.Adder.Add),
	operators.Subtract: operator(traits.Subtractor.Subtract),
	operators.Multiply: operator(traits.Multiplier.Multiply),
	operators.Divide:   operator(traits.Divider.Divide),
}

func operator[T any](apply func(T, ref.Val) ref.Val) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		if able, ok := a.(T); ok {
			return apply(able, b)
		}
		return types.NoSuchOverloadErr()
	}
}

// mixNumbers lets arithmetic take an integer beside a double, as a double. JSON has one kind of number, so
// without this value.price * 1.2 would fail on just those records whose price is whole.
func mixNumbers(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok || arithmetic[call.Function()] == nil {
		return step, nil
	}
	apply := arithmetic[call.Function()]
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		return apply(widen(args[0], args[1]), widen(args[1], args[0]))
	}), nil
}

func widen(v, beside ref.Val) ref.Val {
	if beside.Type() == types.DoubleType && (v.Type() == types.IntType || v.Type() == types.UintType) {
		return v.ConvertToType(types.DoubleType)
	}
	return v
}
