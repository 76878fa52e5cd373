package decode

import (
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// firstTag is the least byte with which a message can begin, because field numbers begin at 1.
const firstTag = 1 << 3

var errIndexes = errors.New("its message indexes name no message of the schema")

// choose finds which of the file's messages the data is, and where in the data that begins. Confluent's serializers
// say so with indexes, and Apicurio's with a name; either is in a header or before the message.
func (s *protoSchema) choose(p payload) (protoreflect.MessageDescriptor, []byte, error) {
	if len(p.indexes) > 0 {
		if chosen, _ := s.byIndexes(p.indexes); chosen != nil {
			return chosen, p.data, nil
		}
		return nil, nil, errIndexes
	}
	chosen, data := s.byLeadingName(p.data)
	if chosen == nil && p.message != nil {
		if chosen = s.byName(p.message); chosen == nil {
			return nil, nil, fmt.Errorf("its header names the message %.200q, which the schema lacks", p.message)
		}
	}
	mustBeIndexes := len(data) > 0 && data[0] < firstTag
	if chosen == nil || mustBeIndexes {
		if indexed, rest := s.byIndexes(data); indexed != nil {
			return indexed, rest, nil
		}
	}
	// KafkaJS's serializer does not say. Its reader takes the first message, which is a guess if there are several.
	if chosen == nil && s.messages.Len() == 1 {
		chosen = s.messages.Get(0)
	}
	if chosen == nil || mustBeIndexes {
		return nil, nil, errIndexes
	}
	return chosen, data, nil
}

// byIndexes follows a path of indexes through nested messages. An empty path means the first message.
func (s *protoSchema) byIndexes(data []byte) (chosen protoreflect.MessageDescriptor, rest []byte) {
	count, size := binary.Varint(data)
	if size <= 0 || count < 0 {
		return nil, nil
	}
	data = data[size:]
	choices := s.messages
	for range max(count, 1) {
		var index int64
		if count > 0 {
			if index, size = binary.Varint(data); size <= 0 {
				return nil, nil
			}
			data = data[size:]
		}
		if index < 0 || index >= int64(choices.Len()) || choices.Get(int(index)).IsMapEntry() {
			return nil, nil
		}
		chosen = choices.Get(int(index))
		choices = chosen.Messages()
	}
	return chosen, data
}

// byLeadingName reads Apicurio's reference to a message: a length, and then a message with the name as field 1.
// If data does not begin with one, it is returned whole.
func (s *protoSchema) byLeadingName(data []byte) (chosen protoreflect.MessageDescriptor, rest []byte) {
	const nameTag = 1<<3 | byte(protowire.BytesType)
	if ref, size := protowire.ConsumeBytes(data); len(ref) > 0 && ref[0] == nameTag {
		if name, nameSize := protowire.ConsumeBytes(ref[1:]); 1+nameSize == len(ref) {
			if chosen = s.byName(name); chosen != nil {
				return chosen, data[size:]
			}
		}
	}
	return nil, data
}

func (s *protoSchema) byName(name []byte) protoreflect.MessageDescriptor {
	return s.messages.ByName(protoreflect.Name(name))
}
