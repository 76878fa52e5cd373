package decode

import (
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// protoNames says of each name that a file's messages declare whether it is that of a type.
type protoNames map[protoreflect.FullName]bool

// qualifyHiddenTypes writes out the full name of each field's type that something else hides, as in
// "Address Address = 1". Compilers look for types alone, but protodesc stops at the first thing with the name.
func qualifyHiddenTypes(file *descriptorpb.FileDescriptorProto, imports *protoImports) {
	names := protoNames{}
	scopes := map[*descriptorpb.FieldDescriptorProto]protoreflect.FullName{}
	var declare func(protoreflect.FullName, []*descriptorpb.DescriptorProto, []*descriptorpb.EnumDescriptorProto)
	declare = func(scope protoreflect.FullName, messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) {
		for _, enum := range enums {
			names[within(scope, enum.GetName())] = true
		}
		for _, m := range messages {
			inner := within(scope, m.GetName())
			names[inner] = true
			for _, oneof := range m.GetOneofDecl() {
				names[within(inner, oneof.GetName())] = false
			}
			for _, field := range m.GetField() {
				names[within(inner, field.GetName())], scopes[field] = false, inner
			}
			declare(inner, m.GetNestedType(), m.GetEnumType())
		}
	}
	declare(protoreflect.FullName(file.GetPackage()), file.GetMessageType(), file.GetEnumType())
	for field, scope := range scopes {
		if full, ok := names.hidden(field.GetTypeName(), scope, imports); ok {
			field.TypeName = new("." + string(full))
		}
	}
}

// hidden finds the type that a name means in a scope, if something nearer has that name too.
func (names protoNames) hidden(name string, scope protoreflect.FullName, imports *protoImports) (protoreflect.FullName, bool) {
	for hidden := false; ; scope = scope.Parent() {
		full := within(scope, name)
		isType, declared := names[full]
		if hidden && !declared {
			_, err := imports.FindDescriptorByName(full)
			isType = err == nil
		}
		if isType || scope == "" {
			return full, isType && hidden
		}
		hidden = hidden || declared
	}
}

func within(scope protoreflect.FullName, name string) protoreflect.FullName {
	return scope.Append(protoreflect.Name(name))
}
