package decode

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/registrytest"
)

func guidPrefix(s registrytest.Schema) []byte { return append([]byte{magicGUID}, s.GUID()...) }

func long(id int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

func longPrefix(id int) []byte { return append([]byte{magicID}, long(id)...) }

func header[T string | []byte](name string, value T) record.Header {
	return record.Header{Key: name, Value: []byte(value)}
}

// shop has a schema of each type, in the order of their ids.
var shop = []registrytest.Schema{
	{Subject: "events", Text: events},
	{Subject: "two", Type: "PROTOBUF", Text: `syntax = "proto3"; package shop; message A { int32 a = 1; } message B { int32 b = 1; }`},
	{Subject: "json", Type: "JSON", Text: `{"title":"Order","type":"object"}`},
	{Subject: "bytes", Text: `"bytes"`},
	{Subject: "shop/money", Text: recordOf("Money", `"int"`)},
	wrapping("shop/line", "Line", "Money", "shop/money"),
}

const eventsID, protobufID, jsonID, bytesID, lineID = 1, 2, 3, 4, 6

func newShop(t *testing.T) *fixture {
	f := newFixture(t)
	for _, s := range shop {
		f.Add(s)
	}
	return f
}

// framed is a value with its headers, and the JSON and the schema's name that it must give.
type framed struct {
	value      []byte
	headers    []record.Header
	want, name string
}

// check tries the case as a value, and then as a key with the headers renamed.
func (c framed) check(t *testing.T, f *fixture) {
	t.Helper()
	r := &record.Record{Topic: "orders", Value: c.value, Headers: c.headers}
	asKey := &record.Record{Topic: "orders", Key: c.value}
	for _, h := range c.headers {
		name := strings.NewReplacer("value", "key", "protobuf.type", "protobuf.type.key").Replace(h.Key)
		asKey.Headers = append(asKey.Headers, record.Header{Key: name, Value: h.Value})
	}
	// Waiting for the registry would be a failure here.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for part, r := range map[Part]*record.Record{Value: r, Key: asKey} {
		got, schema, err := f.decoders[part](ctx, r)
		if expect(t, got, err, c.want); err == nil && schema.Name != c.name {
			t.Errorf("the schema's name is %q, want %q", schema.Name, c.name)
		}
	}
}

func with(headers ...record.Header) []record.Header { return headers }

const closed, opened = `{"$type":"shop.Closed","a":1}`, `{"$type":"Opened","a":0}`

func TestConfluentsWaysToNameASchema(t *testing.T) {
	t.Parallel()
	f := newShop(t)
	const name = "__value_schema_id"
	guid := func(id int, rest ...byte) []byte { return append(guidPrefix(shop[id-1]), rest...) }
	for title, c := range map[string]framed{
		"an id":                           {registrytest.Frame(eventsID, avroOf(1, 1)...), nil, closed, "shop.Closed"},
		"a GUID in the prefix":            {guid(eventsID, avroOf(1, 1)...), nil, closed, "shop.Closed"},
		"a GUID in the header":            {avroOf(1, 1), with(header(name, guid(eventsID))), closed, "shop.Closed"},
		"an id in the header":             {avroOf(1, 1), with(header(name, registrytest.Frame(eventsID))), closed, "shop.Closed"},
		"data that begins with zeros":     {make([]byte, 12), with(header(name, guid(eventsID))), opened, "Opened"},
		"the last header counts":          {[]byte(`{}`), with(header(name, guid(eventsID)), header(name, guid(jsonID))), `{}`, "Order"},
		"indexes in the header":           {[]byte{8, 1}, with(header(name, guid(protobufID, 2, 2))), `{"b":1}`, "shop.B"},
		"an empty message":                {[]byte{}, with(header(name, guid(protobufID, 0))), `{"a":0}`, "shop.A"},
		"bytes":                           {[]byte{1, 2}, with(header(name, guid(bytesID))), `"AQI="`, "bytes"},
		"JSON with a mark and a NaN":      {registrytest.Frame(jsonID, []byte("\ufeff[NaN]")...), nil, `["NaN"]`, "Order"},
		"a null header":                   {registrytest.Frame(jsonID, '1'), with(record.Header{Key: name}), `1`, "Order"},
		"a header copied from an input":   {registrytest.Frame(jsonID, '1'), with(header(name, guid(eventsID))), `1`, "Order"},
		"Apicurio's, copied likewise":     {registrytest.Frame(jsonID, '1'), with(header("apicurio.value.globalId", long(99))), `1`, "Order"},
		"Apicurio's header, the same ids": {avroOf(1, 1), with(header("apicurio.value.globalId", long(eventsID))), closed, "shop.Closed"},
		"eight bytes, the same ids":       {append(longPrefix(eventsID), avroOf(1, 1)...), nil, closed, "shop.Closed"},

		"a header cut short":      {avroOf(1, 1), with(header(name, guid(eventsID)[:9])), "error: _schema_id is neither", ""},
		"an unknown GUID":         {avroOf(1, 1), with(header(name, "\x010123456789abcdef")), "error: 30313233-3435-3637-3839-616263646566: the registry does not", ""},
		"wrong indexes":           {[]byte{8, 1}, with(header(name, guid(protobufID, 2, 4))), "error: message indexes", ""},
		"an id beyond four bytes": {avroOf(1, 1), with(header("apicurio.value.globalId", long(1<<40))), "error: does not have it", ""},
	} {
		t.Run(title, func(t *testing.T) { c.check(t, f) })
	}
}

func TestTheSchemaHasTheIDOrGUIDThatTheRecordGave(t *testing.T) {
	f := newShop(t)
	for want, prefix := range map[record.Schema][]byte{
		{Name: "Order", ID: jsonID}: registrytest.Frame(jsonID),
		{Name: "Order", GUID: string(appendUUID(nil, shop[jsonID-1].GUID()))}: guidPrefix(shop[jsonID-1]),
	} {
		_, got, err := f.decoders[Value](t.Context(), &record.Record{Topic: "orders", Value: append(prefix, '1')})
		if must(t, err); *got != want {
			t.Errorf("got %v, want %v", *got, want)
		}
	}
}

func TestBytesThatLookLikeAGUIDAreNoOutageOfAnOlderRegistry(t *testing.T) {
	t.Parallel()
	f := newShop(t)
	f.Before8.Store(true)
	framed{value: []byte("\x01 is how this text begins"), want: "error: does not know that kind of id"}.check(t, f)
}

// In the test's registry a global id is the content id of the next schema, so to mix them up is to misread.
func TestApicuriosWaysToNameASchema(t *testing.T) {
	t.Parallel()
	global := func(id int) record.Header { return header("apicurio.value.globalId", long(id+1)) }
	content := func(id int) record.Header { return header("apicurio.value.contentId", long(id)) }
	second, named := header("apicurio.protobuf.type", "B"), []byte("\x03"+nested(1, "B")+"\x08\x01")
	line := with(header("apicurio.value.groupId", "shop"), header("apicurio.value.artifactId", "line"), header("apicurio.value.version", "1"))
	cases := map[string]framed{
		"a global id":            {avroOf(1, 1), with(global(eventsID), header("apicurio.value.encoding", "BINARY")), closed, "shop.Closed"},
		"a content id":           {avroOf(1, 1), with(content(eventsID)), closed, "shop.Closed"},
		"eight bytes":            {append(longPrefix(eventsID+1), avroOf(1, 1)...), nil, closed, "shop.Closed"},
		"a content hash":         {avroOf(1, 1), with(header("apicurio.value.contentHash", fmt.Sprintf("%x", shop[0].GUID()))), closed, "shop.Closed"},
		"coordinates":            {avroOf(1), line, `{"a":{"a":1}}`, "Line"},
		"a reference in a group": {avroOf(1), with(global(lineID)), `{"a":{"a":1}}`, "Line"},
		"Avro's JSON encoding":   {[]byte(`{"shop.Closed":{"a":1}}`), with(global(eventsID), header("apicurio.value.encoding", "JSON")), closed, "shop.Closed"},
		"bytes have a length":    {avroOf("\x01\x02"), with(global(bytesID)), `"AQI="`, "bytes"},
		"JSON":                   {[]byte(`{"n":1}`), with(content(jsonID)), `{"n":1}`, "Order"},
		"a message in a header":  {[]byte{8, 1}, with(global(protobufID), second), `{"b":1}`, "shop.B"},
		"and before the data":    {named, with(content(protobufID), second), `{"b":1}`, "shop.B"},
		"only before the data":   {append(longPrefix(protobufID+1), named...), nil, `{"b":1}`, "shop.B"},

		"an unknown id":      {avroOf(1), with(global(99)), "error: schema 100: the registry does not have it", ""},
		"an id as text":      {avroOf(1), with(header("apicurio.value.globalId", "7")), "error: globalId is not an id of 8 bytes", ""},
		"an unknown message": {[]byte{8, 1}, with(global(protobufID), header("apicurio.protobuf.type", "C")), `error: the message "C"`, ""},
		"no version":         {avroOf(1), line[:2], "error: version is missing", ""},
		"dots for a name":    {avroOf(1), slices.Concat(line, with(header("apicurio.value.groupId", ".."))), "error: groupId is missing, or is not a name", ""},
	}
	for _, server := range [][2]string{{"v2", "registry/v2"}, {"v3", "registry/v3/"}, {"v2", "ccompat/v7"}, {"v3", "ccompat/v7"}} {
		t.Run(server[0]+" at "+server[1], func(t *testing.T) {
			t.Parallel()
			f := newShop(t)
			f.ServeApicurio(server[0])
			f.connect(t, config.Registry{URL: f.URL + "/apis/" + server[1]})
			must(t, f.cache.Check(t.Context()))
			for title, c := range cases {
				t.Run(title, func(t *testing.T) { c.check(t, f) })
			}
		})
	}
}

func TestWhichOfApicuriosIDsAPrefixHolds(t *testing.T) {
	for _, c := range []struct {
		version, path, setting string
		prefix                 []byte
	}{
		{"v3", "registry/v3", "", registrytest.Frame(eventsID)},
		{"v3", "ccompat/v7", "", registrytest.Frame(eventsID)},
		{"v2", "registry/v2", "", registrytest.Frame(eventsID + 1)},
		{"v3", "registry/v3", config.GlobalID, registrytest.Frame(eventsID + 1)},
		{"v3", "ccompat/v7", config.GlobalID, registrytest.Frame(eventsID + 1)},
		{"v3", "registry/v3", config.ContentID, longPrefix(eventsID)},
	} {
		f := newShop(t)
		f.ServeApicurio(c.version)
		f.connect(t, config.Registry{URL: f.URL + "/apis/" + c.path, ApicurioID: c.setting})
		framed{append(c.prefix, avroOf(1, 1)...), nil, closed, "shop.Closed"}.check(t, f)
	}
}

func TestAGlobalIDWaitsForApicuriosOwnAPI(t *testing.T) {
	t.Parallel()
	f := newShop(t)
	f.connect(t, config.Registry{URL: f.URL + "/apis/ccompat/v7"})
	done := make(chan struct{})
	go func() {
		defer close(done)
		got, err := f.decode(t.Context(), avroOf(1, 1), header("apicurio.value.globalId", long(eventsID+1)))
		expect(t, got, err, closed)
	}()
	await(t, "an outage", func() bool { return strings.Contains(f.cache.Outage(), "/apis/registry") })
	f.ServeApicurio("v3")
	<-done
}

func TestAPageForEveryPathIsNotApicurio(t *testing.T) {
	f := newFixture(t)
	f.Fail(registrytest.Answer(200, "<html>"))
	f.connect(t, config.Registry{URL: f.URL + "/apis/registry/v3"})
	expect(t, nil, f.cache.Check(t.Context()), "error: decode.registry.url")
}

func FuzzFramesNameAValidAddress(f *testing.F) {
	f.Add(registrytest.Frame(1), uint8(0), guidPrefix(shop[0]))
	f.Add(longPrefix(1), uint8(1), long(1))
	names := headersOf[Value]
	choices := []string{names.confluent, names.globalID, names.contentID, names.contentHash, names.artifact}
	f.Fuzz(func(t *testing.T, value []byte, which uint8, text []byte) {
		r := &record.Record{Value: value, Headers: with(header(choices[int(which)%len(choices)], text), header(names.version, text))}
		fromHeader, _ := headerFrame(r, Value)
		fromPrefix, _ := prefixFrame(value)
		for _, a := range []address{fromHeader.address, fromPrefix.address} {
			if name := a.String(); a.id < 0 || strings.ContainsAny(name, "?# ") || strings.Contains(name+"/", "/../") {
				t.Errorf("%q would be asked for", name)
			}
		}
	})
}
