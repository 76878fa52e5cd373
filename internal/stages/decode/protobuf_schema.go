package decode

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// protoSchema is a .proto file with all that it refers to, in the form that protoReader walks.
type protoSchema struct {
	// messages are those at the top of the file, among which a record chooses.
	messages protoreflect.MessageDescriptors
	compiled map[protoreflect.MessageDescriptor]*protoMessage
	// named finds the message in an Any.
	named map[protoreflect.FullName]*protoMessage
	enums map[protoreflect.EnumDescriptor]protoSymbols
}

type protoMessage struct {
	desc protoreflect.MessageDescriptor
	form protoForm
	// fields are in the order of their numbers, which is the order in which serializers write them.
	fields []protoField
}

type protoField struct {
	protoreflect.FieldDescriptor
	// label is the JSON that precedes the value.
	label   string
	message *protoMessage
	symbols protoSymbols
	// loose says that a string need not be UTF-8, as in proto2.
	loose bool
}

// protoSymbols are an enum's names, as JSON.
type protoSymbols map[protoreflect.EnumNumber]string

// compileProtobuf compiles the last of the sources, each of which may import those before it.
func compileProtobuf(sources []source) (transcoder, error) {
	s := &protoSchema{
		compiled: map[protoreflect.MessageDescriptor]*protoMessage{},
		named:    map[protoreflect.FullName]*protoMessage{},
		enums:    map[protoreflect.EnumDescriptor]protoSymbols{},
	}
	var (
		files = protoFiles{}
		file  protoreflect.FileDescriptor
		err   error
	)
	for _, src := range sources {
		if file, err = files.add(src); err != nil {
			return nil, err
		}
		if err := s.addAll(file.Messages()); err != nil {
			return nil, err
		}
	}
	// A file that only passes on one import stands for that file, as it does for Confluent's serializers.
	for file.Messages().Len() == 0 && len(publicImports(file)) == 1 {
		file = publicImports(file)[0]
	}
	s.messages = file.Messages()
	return s.transcode, s.addAll(s.messages)
}

func (s *protoSchema) addAll(descs protoreflect.MessageDescriptors) error {
	for i := range descs.Len() {
		if _, err := s.add(descs.Get(i)); err != nil {
			return err
		}
		if err := s.addAll(descs.Get(i).Messages()); err != nil {
			return err
		}
	}
	return nil
}

func (s *protoSchema) add(desc protoreflect.MessageDescriptor) (*protoMessage, error) {
	if m := s.compiled[desc]; m != nil {
		return m, nil
	}
	m := &protoMessage{desc: desc, form: knownForms[desc.FullName()]}
	s.compiled[desc], s.named[desc.FullName()] = m, m
	if desc.IsMapEntry() && desc.Fields().Len() == 2 {
		m.form = protoMapEntry
	} else if m.form != protoObject {
		// A schema may bring its own copy of a well-known type. The code for its form relies on the real one's fields.
		known, err := protoregistry.GlobalTypes.FindMessageByName(desc.FullName())
		if err != nil {
			return nil, err
		}
		m.desc = known.Descriptor()
	}
	for i := range m.desc.Fields().Len() {
		f, err := s.field(m.desc.Fields().Get(i))
		if err != nil {
			return nil, err
		}
		m.fields = append(m.fields, f)
	}
	slices.SortFunc(m.fields, func(a, b protoField) int { return cmp.Compare(a.Number(), b.Number()) })
	return m, nil
}

func (s *protoSchema) field(desc protoreflect.FieldDescriptor) (f protoField, err error) {
	f = protoField{FieldDescriptor: desc, label: quoted(string(desc.Name())) + ":"}
	switch {
	case !f.Kind().IsValid() || f.Message() != nil && f.Message().IsPlaceholder():
		err = fmt.Errorf("the type of field %s is in no file that the schema refers to", f.FullName())
	case f.Message() != nil:
		f.message, err = s.add(f.Message())
	case f.Enum() != nil:
		f.symbols = s.symbols(f.Enum())
	default:
		text, ok := desc.(interface{ EnforceUTF8() bool })
		f.loose = ok && !text.EnforceUTF8()
	}
	return f, err
}

func (s *protoSchema) symbols(enum protoreflect.EnumDescriptor) protoSymbols {
	if enum.FullName() == "google.protobuf.NullValue" {
		return protoSymbols{0: "null"}
	}
	if s.enums[enum] == nil {
		s.enums[enum] = protoSymbols{}
		for i := range enum.Values().Len() {
			value := enum.Values().Get(i)
			s.enums[enum][value.Number()] = quoted(symbolOf(value))
		}
	}
	return s.enums[enum]
}
