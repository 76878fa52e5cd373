package decode

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// pythonVariable names a Python interpreter that has testdata/requirements.txt installed.
const pythonVariable = "PUSHKA_TEST_CONFLUENT_PYTHON"

func TestConfluentSerializers(t *testing.T) {
	python := os.Getenv(pythonVariable)
	if python == "" {
		t.Skip("set " + pythonVariable + " to a Python with testdata/requirements.txt")
	}
	f := newFixture(t)
	command := exec.CommandContext(t.Context(), python, "testdata/serialize.py", f.URL, writeDescriptors(t, "order.proto"))
	command.Stderr = t.Output()
	printed, err := command.Output()
	must(t, err)
	var records map[string]struct {
		Value   []byte
		Headers []record.Header
	}
	must(t, json.Unmarshal(printed, &records))

	for name, want := range map[string]string{
		"avro v1": `{"id":9007199254740993,"total":"-12345678901234567890.0500","placed_at":"2026-03-04T05:06:07.089Z",
			"due":"1969-12-31","cutoff":"17:30:00.00025","token":"00000000-0000-0000-0000-000000000001","note":null,
			"payment":{"last4":"4242"},"customer":{"name":"Zoë \"Z\"","tags":["a","b"]},"counts":{"x":1.5},"state":"PAID"}`,
		"avro v2":     `{"id":-9223372036854775808,"customer":{"name":"Zoë \"Z\"","tags":["a","b"]},"note":"ring","gift":true}`,
		"avro string": `"key-1"`,
		"avro bytes":  `"AP8="`,
		"protobuf v1": `{"order_id":-9007199254740993,"sequence":18446744073709551615,"total":"-12.05",
			"placed_at":"2026-03-04T05:06:07.089Z","customer":{"name":"Zoë","tags":["a"]},
			"lines":[{"sku":"s","change":-2},{"sku":"","change":0}],"counts":{"x":9007199254740993},
			"cash":{"currency_code":"EUR","units":5,"nanos":0},"state":"PAID"}`,
		"protobuf nested": `{"sku":"s","change":0}`,
		"protobuf v2":     `{"order_id":0,"sequence":0,"lines":[],"counts":{},"card":"4242","state":"NEW","gift":true}`,
		"avro union":      `{"$type":"shop.Closed","id":1}`,
		"avro header":     `{"$type":"shop.Opened","id":0}`,
		"protobuf header": `{"sku":"s","change":0}`,
		"json header":     `{"id":2}`,
		"json nan":        `{"ratio":"NaN"}`,
		"json v1":         `{"id":9007199254740993}`,
		"json v2":         `{"id":1,"customer":{"name":"Zoë"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := f.decode(t.Context(), records[name].Value, records[name].Headers...)
			must(t, err)
			if got, want := canonical(t, string(got)), canonical(t, want); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

// canonical respells JSON, keeping every digit of its numbers.
func canonical(t *testing.T, text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	must(t, decoder.Decode(&value))
	var out bytes.Buffer
	must(t, json.NewEncoder(&out).Encode(value))
	return out.String()
}

// writeDescriptors stands in for protoc: it writes a file's descriptor after those of its imports.
func writeDescriptors(t *testing.T, name string) string {
	var (
		set descriptorpb.FileDescriptorSet
		add func(protoreflect.FileDescriptor)
	)
	add = func(file protoreflect.FileDescriptor) {
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i))
		}
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	add(protoc(t, name))
	data, err := proto.Marshal(&set)
	must(t, err)
	path := filepath.Join(t.TempDir(), "descriptors")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}
