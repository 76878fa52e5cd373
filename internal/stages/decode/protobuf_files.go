package decode

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	// A registry lets schemas import these without a reference.
	_ "github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/confluent/type"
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
	_ "google.golang.org/genproto/googleapis/type/localized_text"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
	_ "google.golang.org/protobuf/types/known/anypb"
	_ "google.golang.org/protobuf/types/known/apipb"
	_ "google.golang.org/protobuf/types/known/emptypb"
	_ "google.golang.org/protobuf/types/known/fieldmaskpb"
	_ "google.golang.org/protobuf/types/known/structpb"
	_ "google.golang.org/protobuf/types/known/wrapperspb"
)

// protoFiles are a schema's files by their paths. Each has names of its own, because two files may define the
// same message, as they may in Java.
type protoFiles map[string]*protoregistry.Files

// add compiles a file, which may import those added before it.
func (files protoFiles) add(src source) (protoreflect.FileDescriptor, error) {
	parsed, err := parseProto(src)
	if err != nil {
		return nil, err
	}
	imports := &protoImports{files: files}
	for _, path := range parsed.GetDependency() {
		imports.open(path)
	}
	parsed.Extension, parsed.Service = nil, nil
	simplify(parsed.GetMessageType(), parsed.GetEnumType())
	qualifyHiddenTypes(parsed, imports)
	// An import that only defines options need not be there. A missing type is caught when its field is compiled.
	file, err := protodesc.FileOptions{AllowUnresolvable: true}.New(parsed, imports)
	if err != nil {
		return nil, err
	}
	files[src.name] = new(protoregistry.Files)
	return file, files[src.name].RegisterFile(file)
}

// protoImports resolves the imports of one file among a schema's references, and then among the files built in.
type protoImports struct {
	files protoFiles
	// visible are the references that the file imports, directly or through their public imports.
	visible []*protoregistry.Files
}

func (p *protoImports) open(path string) {
	names := p.files[path]
	if names == nil || slices.Contains(p.visible, names) {
		return
	}
	p.visible = append(p.visible, names)
	if file, err := names.FindFileByPath(path); err == nil {
		for _, public := range publicImports(file) {
			p.open(public.Path())
		}
	}
}

func (p *protoImports) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	if names := p.files[path]; names != nil {
		return names.FindFileByPath(path)
	}
	// Confluent's Python and Go clients used to have the folder under another name.
	return protoregistry.GlobalFiles.FindFileByPath(strings.Replace(path, "confluent/types/", "confluent/type/", 1))
}

func (p *protoImports) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	for _, names := range p.visible {
		if desc, err := names.FindDescriptorByName(name); err == nil {
			return desc, nil
		}
	}
	return protoregistry.GlobalFiles.FindDescriptorByName(name)
}

func publicImports(file protoreflect.FileDescriptor) (public []protoreflect.FileDescriptor) {
	for i := range file.Imports().Len() {
		if imported := file.Imports().Get(i); imported.IsPublic {
			public = append(public, imported.FileDescriptor)
		}
	}
	return public
}

// edition2024 is newer than the parser, which is shown 2023 in its place. The syntax differs only by a few keywords.
var edition2024 = regexp.MustCompile(`(?m)^(\s*edition\s*=\s*["'])2024`)

// parseProto takes a schema as text, or as the base64 of a descriptor, which is how some clients register it.
func parseProto(src source) (*descriptorpb.FileDescriptorProto, error) {
	file := new(descriptorpb.FileDescriptorProto)
	if serialized, err := base64.StdEncoding.DecodeString(src.text); err == nil {
		err = proto.Unmarshal(serialized, file)
		file.Name = &src.name
		return file, err
	}
	handler := reporter.NewHandler(nil)
	text := edition2024.ReplaceAllString(src.text, "${1}2023")
	syntax, err := parser.Parse(src.name, strings.NewReader(text), handler)
	if err != nil {
		return nil, err
	}
	// Unvalidated, because registries print maps as entry messages with the map_entry option, which protoc refuses.
	parsed, err := parser.ResultFromAST(syntax, false, handler)
	if err != nil {
		return nil, err
	}
	if text != src.text {
		parsed.FileDescriptorProto().Edition = descriptorpb.Edition_EDITION_2024.Enum()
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

// symbolMark ends what simplify puts before the name of an enum's value.
const symbolMark = "_pushka_"

// simplify removes what decoding does not need, and protodesc checks more strictly than Java does: defaults, extensions,
// and whether the names of enums' values clash, as when two enums each have an UNKNOWN. symbolOf gives a name back.
func simplify(messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) {
	for i, enum := range enums {
		taken := map[int32]bool{}
		enum.Value = slices.DeleteFunc(enum.Value, func(value *descriptorpb.EnumValueDescriptorProto) bool {
			isAlias := taken[value.GetNumber()]
			taken[value.GetNumber()] = true
			return isAlias
		})
		for j, value := range enum.GetValue() {
			value.Name = new(fmt.Sprintf("e%dv%d%s%s", i, j, symbolMark, value.GetName()))
		}
		if enum.Options != nil {
			enum.Options.AllowAlias = nil
		}
	}
	for _, m := range messages {
		for _, field := range m.GetField() {
			field.DefaultValue = nil
		}
		m.Extension = nil
		simplify(m.GetNestedType(), m.GetEnumType())
	}
}

func symbolOf(value protoreflect.EnumValueDescriptor) string {
	if _, name, renamed := strings.Cut(string(value.Name()), symbolMark); renamed {
		return name
	}
	return string(value.Name())
}
