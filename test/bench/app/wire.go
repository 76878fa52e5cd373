package app

import "google.golang.org/protobuf/encoding/protowire"

// The gRPC protocols are read and written by field number, so that no record is unmarshalled.
const (
	pushkaService = "pushka.v1.HandlerService"
	daprService   = "dapr.proto.runtime.v1.AppCallback"

	// In both services' requests, field 2 holds the records, and a record's field 1 is its id.
	recordsField, idField protowire.Number = 2, 1
	// These hold the value: in a pushka.v1.Record, in a bulk entry of Dapr's and in its single event.
	pushkaValue, daprValue, daprEventValue protowire.Number = 6, 2, 7

	reason = "failed on purpose"
)

// nextField returns a message's first field, as a varint's own bytes or the contents of a field with a
// length. The number is 0 at the end, or if the message is damaged.
func nextField(message []byte) (number protowire.Number, field, rest []byte) {
	number, kind, tag := protowire.ConsumeTag(message)
	if tag < 0 {
		return 0, nil, nil
	}
	var size int
	if kind == protowire.BytesType {
		field, size = protowire.ConsumeBytes(message[tag:])
	} else if size = protowire.ConsumeFieldValue(number, kind, message[tag:]); size >= 0 {
		field = message[tag : tag+size]
	}
	if size < 0 {
		return 0, nil, nil
	}
	return number, field, message[tag+size:]
}

func (c *call) addMessage(message []byte, valueField protowire.Number) {
	var id, value []byte
	for number, field, rest := nextField(message); number != 0; number, field, rest = nextField(rest) {
		switch number {
		case idField:
			id = field
		case valueField:
			value = field
		}
		if id != nil && value != nil {
			break
		}
	}
	c.add(id, value)
}

func readDaprEvent(c *call, request []byte) { c.addMessage(request, daprEventValue) }

func readEntries(valueField protowire.Number) reader {
	return func(c *call, request []byte) {
		for number, field, rest := nextField(request); number != 0; number, field, rest = nextField(rest) {
			if number == recordsField {
				c.addMessage(field, valueField)
			}
		}
	}
}

// open begins a field of the given length.
func open(out []byte, number protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(out, number, protowire.BytesType), uint64(size))
}

// answerDaprBulk writes statuses (1) of {id (1)}; success is the default.
func answerDaprBulk(out []byte, items []item) ([]byte, bool) {
	for _, it := range items {
		out = append(open(open(out, 1, 1+protowire.SizeBytes(len(it.id))), 1, len(it.id)), it.id...)
	}
	return out, allAcked(items)
}

// answerPushkaOne writes a HandleResponse.
func answerPushkaOne(out []byte, items []item) ([]byte, bool) {
	if items[0].verdict != acked {
		return appendFailure(out, items[0]), true
	}
	return protowire.AppendVarint(protowire.AppendTag(out, 1, protowire.VarintType), 1), true
}

// answerPushkaMany writes a HandleBatchResponse, which is also a HandleStreamResponse.
func answerPushkaMany(out []byte, items []item) ([]byte, bool) {
	size := 0
	for _, it := range items {
		if it.verdict == acked {
			size += len(it.id)
		} else {
			out = appendFailure(out, it)
		}
	}
	out = open(out, 1, size)
	for _, it := range items {
		if it.verdict == acked {
			out = append(out, it.id...)
		}
	}
	return out, true
}

// details has the fields of a Failure that follow its id: a reason (2), or a retry_after (4) of one second.
var details = map[entry][]byte{
	failed: append(open(nil, 2, len(reason)), reason...),
	busy:   protowire.AppendVarint(protowire.AppendTag(open(nil, 4, 2), 1, protowire.VarintType), 1),
}

// appendFailure writes field 2, which is a Failure in every response.
func appendFailure(out []byte, it item) []byte {
	detail := details[it.verdict]
	out = protowire.AppendTag(open(out, 2, 1+len(it.id)+len(detail)), idField, protowire.VarintType)
	return append(append(out, it.id...), detail...)
}
