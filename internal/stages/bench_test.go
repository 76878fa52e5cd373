package stages_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/twmb/avro"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/registrytest"
)

const (
	orderAvro = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"customer","type":"string"},
		{"name":"placed_at","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"amount","type":"double"},
		{"name":"coupon","type":["null","string"]},{"name":"tags","type":{"type":"array","items":"string"}},{"name":"note","type":"string"}]}`
	orderProto = `syntax = "proto3"; message Order { int64 id = 1; string customer = 2; int64 placed_at = 3; double amount = 4;
		optional string coupon = 5; repeated string tags = 6; string note = 7; }`
)

// BenchmarkApply reports the cost for one record of about 256 bytes.
func BenchmarkApply(b *testing.B) {
	note := strings.Repeat("leave at the door ", 7)
	order := map[string]any{
		"id": int64(1234567890123), "customer": "customer-004217", "placed_at": int64(1772600767089), "amount": 129.95,
		"coupon": nil, "tags": []string{"gift", "express"}, "note": note,
	}
	asJSON, _ := json.Marshal(order)
	asAvro, err := avro.MustParse(orderAvro).Encode(order)
	if err != nil {
		b.Fatal(err)
	}
	asProto := protowire.AppendVarint([]byte{0, 0x08}, 1234567890123)
	asProto = append(asProto, "\x12\x0fcustomer-004217\x18\xf1\xb4\x8f\xb9\xcb\x33\x21ffff\x66\x3e\x60\x40\x32\x04gift\x32\x07express\x3a"...)
	asProto = protowire.AppendString(asProto, note)

	registry := registrytest.Start(b)
	schemas := config.Subscription{Decode: config.Decode{Value: config.DecodeRegistry, Registry: config.Registry{URL: registry.URL}}}
	skip := func(when string) []config.Rule { return []config.Rule{{When: when, Then: config.Skip}} }
	for _, c := range []struct {
		name  string
		sub   config.Subscription
		value []byte
	}{
		{"header rule", config.Subscription{Rules: skip(`headers["kind"] == "heartbeat"`)}, asJSON},
		{"guarded header rule", config.Subscription{Rules: skip(`"kind" in headers && headers["kind"] == "heartbeat"`)}, asJSON},
		{"failing header rule", config.Subscription{Rules: skip(`headers["absent"] == "heartbeat"`)}, asJSON},
		{"header prefix rule", config.Subscription{Rules: skip(`headers["kind"].startsWith("heart")`)}, asJSON},
		{"header pattern rule", config.Subscription{Rules: skip(`headers["kind"].matches("^heart")`)}, asJSON},
		{"header list rule", config.Subscription{Rules: skip(`headers["kind"] in ["heartbeat", "ping"]`)}, asJSON},
		{"value rule", config.Subscription{Decode: jsonValues, Rules: skip(`value.amount < 1`)}, asJSON},
		{"ordering key", config.Subscription{Decode: jsonValues, OrderingKey: `value.customer`}, asJSON},
		{"string", config.Subscription{Decode: config.Decode{Value: config.DecodeString}}, asJSON},
		{"json", config.Subscription{Decode: jsonValues}, asJSON},
		{"avro", schemas, registrytest.Frame(registry.Add(registrytest.Schema{Text: orderAvro}), asAvro...)},
		{"protobuf", schemas, registrytest.Frame(registry.Add(registrytest.Schema{Type: "PROTOBUF", Text: orderProto}), asProto...)},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, _ := build(b, c.sub)
			chunk := make([]*record.Record, 200)
			for i := range chunk {
				chunk[i] = newRecord(string(c.value), "order")
			}
			if apply(b, s, chunk...); chunk[0].Plan != nil && chunk[0].Plan.Divert.Cause != "" {
				b.Fatal(chunk[0].Plan.Divert.Reason)
			}
			b.ReportAllocs()
			b.ResetTimer()
			for done := 0; done < b.N; done += len(chunk) {
				apply(b, s, chunk...)
			}
		})
	}
}
