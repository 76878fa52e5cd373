package decode

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	_ "github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/confluent/type" // registers confluent/type/*.proto
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	// A registry lets schemas import these without a reference.
	_ "google.golang.org/genproto/googleapis/type/calendarperiod"
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
	_ "google.golang.org/protobuf/types/known/anypb"
	_ "google.golang.org/protobuf/types/known/durationpb"
	_ "google.golang.org/protobuf/types/known/emptypb"
	_ "google.golang.org/protobuf/types/known/fieldmaskpb"
	_ "google.golang.org/protobuf/types/known/structpb"
	_ "google.golang.org/protobuf/types/known/timestamppb"
	_ "google.golang.org/protobuf/types/known/wrapperspb"
)

// protoSchema is a .proto file with all that it refers to, in the form that protoReader walks.
type protoSchema struct {
	file     protoreflect.FileDescriptor
	messages map[protoreflect.FullName]*protoMessage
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
}

// protoForm is the shape of a message's JSON.
type protoForm uint8

const (
	protoObject protoForm = iota
	protoMapEntry
	protoWrapper
	protoDecimal
	protoAny
	// protoStandard marks the well-known types that are left to the Protobuf library.
	protoStandard
)

// compileProtobuf compiles the last of the sources, each of which may import those before it.
func compileProtobuf(sources []source) (transcoder, error) {
	s := &protoSchema{messages: map[protoreflect.FullName]*protoMessage{}}
	var files protoFiles
	for _, src := range sources {
		parsed, err := parseProto(src)
		if err != nil {
			return nil, err
		}
		qualifyHiddenTypes(parsed, &files)
		// An import that only defines options need not be there. A missing type is caught by add.
		if s.file, err = (protodesc.FileOptions{AllowUnresolvable: true}).New(parsed, &files); err != nil {
			return nil, err
		}
		if err := files.RegisterFile(s.file); err != nil {
			return nil, err
		}
		if err := s.addAll(s.file.Messages()); err != nil {
			return nil, err
		}
	}
	return s.transcode, nil
}

// parseProto takes a schema as text, or as the base64 of a descriptor, which is how some clients register it.
func parseProto(src source) (*descriptorpb.FileDescriptorProto, error) {
	file := new(descriptorpb.FileDescriptorProto)
	if serialized, err := base64.StdEncoding.DecodeString(src.text); err == nil {
		err = proto.Unmarshal(serialized, file)
		file.Name = &src.name
		return file, err
	}
	handler := reporter.NewHandler(nil)
	syntax, err := parser.Parse(src.name, strings.NewReader(src.text), handler)
	if err != nil {
		return nil, err
	}
	// Unvalidated, because registries print maps as entry messages with the map_entry option, which protoc refuses.
	parsed, err := parser.ResultFromAST(syntax, false, handler)
	if err != nil {
		return nil, err
	}
	impliedLast(parsed.FileDescriptorProto().GetMessageType())
	_, err = options.InterpretUnlinkedOptions(parsed)
	return parsed.FileDescriptorProto(), err
}

// impliedLast moves the entry messages that map fields imply behind the others, because message indexes
// count only those that the text declares. Until options are interpreted, only the implied have map_entry.
func impliedLast(messages []*descriptorpb.DescriptorProto) {
	var declared, implied []*descriptorpb.DescriptorProto
	for _, m := range messages {
		if m.GetOptions().GetMapEntry() {
			implied = append(implied, m)
		} else {
			declared = append(declared, m)
			impliedLast(m.GetNestedType())
		}
	}
	copy(messages, append(declared, implied...))
}

// protoFiles resolves imports among a schema's references, and then among the files built in.
type protoFiles struct{ protoregistry.Files }

func (f *protoFiles) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	if file, err := f.Files.FindFileByPath(path); err == nil {
		return file, nil
	}
	return protoregistry.GlobalFiles.FindFileByPath(path)
}

func (f *protoFiles) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	if desc, err := f.Files.FindDescriptorByName(name); err == nil {
		return desc, nil
	}
	return protoregistry.GlobalFiles.FindDescriptorByName(name)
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
	if m := s.messages[desc.FullName()]; m != nil {
		return m, nil
	}
	m := &protoMessage{desc: desc, form: formOf(desc)}
	s.messages[desc.FullName()] = m
	for i := range desc.Fields().Len() {
		f := protoField{FieldDescriptor: desc.Fields().Get(i)}
		f.label = quoted(string(f.Name())) + ":"
		if !f.Kind().IsValid() || f.Message() != nil && f.Message().IsPlaceholder() {
			return nil, fmt.Errorf("the type of field %s is in no file that the schema refers to", f.FullName())
		}
		if f.Message() != nil {
			var err error
			if f.message, err = s.add(f.Message()); err != nil {
				return nil, err
			}
		}
		m.fields = append(m.fields, f)
	}
	slices.SortFunc(m.fields, func(a, b protoField) int { return cmp.Compare(a.Number(), b.Number()) })
	return m, nil
}

func formOf(desc protoreflect.MessageDescriptor) protoForm {
	name, fields := desc.FullName(), desc.Fields().Len()
	switch {
	case desc.IsMapEntry() && fields == 2:
		return protoMapEntry
	case name == "confluent.type.Decimal" && fields == 3:
		return protoDecimal
	case name.Parent() != "google.protobuf":
		return protoObject
	}
	switch name.Name() {
	case "Timestamp", "Duration", "Struct", "Value", "ListValue", "FieldMask":
		return protoStandard
	case "Any":
		if fields == 2 {
			return protoAny
		}
	case "DoubleValue", "FloatValue", "Int64Value", "UInt64Value", "Int32Value", "UInt32Value", "BoolValue", "StringValue", "BytesValue":
		if fields == 1 {
			return protoWrapper
		}
	}
	return protoObject
}
