package rules

import (
	"strings"

	"cel.dev/cel-go/cel"
	celast "cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Each field of a schema is a variable with a dotted name, so that a misspelt field or a wrong type is caught at start.
const (
	varKeySchema   = "key_schema"
	varValueSchema = "value_schema"
)

var schemaFields = map[string]*cel.Type{"name": cel.StringType, "id": cel.IntType, "guid": cel.StringType}

func declareSchema(variable string, present bool) cel.EnvOption {
	return func(env *cel.Env) (_ *cel.Env, err error) {
		for field, t := range schemaFields {
			if present && err == nil {
				env, err = cel.Variable(variable+"."+field, t)(env)
			}
		}
		return env, err
	}
}

func readsSchema(root celast.NavigableExpr, variable string) bool {
	for field := range schemaFields {
		if reads(root, variable+"."+field) {
			return true
		}
	}
	return false
}

// resolveSchema gives empty values for a null key or a tombstone, so that a rule on a name need not test for those.
func (s *Scope) resolveSchema(name string) (any, bool) {
	var schema record.Schema
	variable, field, _ := strings.Cut(name, ".")
	switch {
	case variable != varKeySchema && variable != varValueSchema,
		variable == varKeySchema && s.KeyFailed, variable == varValueSchema && s.ValueFailed:
		return nil, false
	case variable == varKeySchema && s.KeySchema != nil:
		schema = *s.KeySchema
	case variable == varValueSchema && s.ValueSchema != nil:
		schema = *s.ValueSchema
	}
	switch field {
	case "name":
		return types.String(schema.Name), true
	case "id":
		return types.Int(schema.ID), true
	case "guid":
		return types.String(schema.GUID), true
	}
	return nil, false
}
