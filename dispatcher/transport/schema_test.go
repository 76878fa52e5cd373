package transport_test

import (
	"net/url"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
)

// schemaIn reads the schema of the "Key" or "Value" from the headers of an HTTP call in single mode.
func schemaIn(c *call, part string) *pushkav1.Schema {
	get := func(field string) string {
		text, _ := url.PathUnescape(c.metadata.Get("Pushka-" + part + "-Schema-" + field))
		return text
	}
	if get("Name")+get("Id")+get("Guid") == "" {
		return nil
	}
	id, _ := strconv.ParseInt(get("Id"), 10, 64)
	return &pushkav1.Schema{Name: get("Name"), Id: id, Guid: get("Guid")}
}

func TestSchemasReachTheAppInEveryMode(t *testing.T) {
	const guid = "00112233-4455-6677-8899-aabbccddeeff"
	same := func(got *pushkav1.Schema, want *record.Schema) bool {
		return got == nil && want == nil || want != nil && proto.Equal(got, &pushkav1.Schema{Name: want.Name, Id: want.ID, Guid: want.GUID})
	}
	inWays(t, "tcp", func(t *testing.T, a *app) {
		for _, schemas := range [][2]*record.Schema{
			{nil, nil},
			{nil, {Name: "shop.Opened", ID: 7}},
			{{Name: "string", ID: 1 << 40}, {GUID: guid}},
			{{Name: "注文 \"x\"\r\nInjected: yes" + strings.Repeat("\x01", 400), ID: 1, GUID: guid}, nil},
		} {
			d := plain()
			// The test's app reads a batch as if its values were base64.
			d.Plan = &record.Plan{Key: []byte(`"AA=="`), Value: []byte(`"AQ=="`), KeySchema: schemas[0], ValueSchema: schemas[1]}
			c := a.deliver(d)
			key, value := c.records[0].GetKeySchema(), c.records[0].GetValueSchema()
			size := len(c.body)
			if a.scheme == "grpc" {
				size = proto.Size(&pushkav1.HandleRequest{Subscription: c.subscription, Record: c.records[0]})
			} else if a.mode == config.ModeSingle {
				key, value = schemaIn(c, "Key"), schemaIn(c, "Value")
			}
			if !same(key, schemas[0]) || !same(value, schemas[1]) || c.metadata.Get("Injected") != "" {
				t.Errorf("got %v and %v, want %v and %v", key, value, schemas[0], schemas[1])
			}
			if bound := a.transport().Size(d.Record); bound < size {
				t.Errorf("Size is %d for a request of %d", bound, size)
			}
		}
	})
}
