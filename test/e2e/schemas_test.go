package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/registrytest"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

func TestEventsOfSeveralTypesArriveFromARegistryWithContextsAndOAuth(t *testing.T) {
	s, in := inboxScene(t, harness.Options{Mode: harness.HTTPSingle})
	provider, registry := testsecure.StartProvider(t, "right", time.Hour), new(registrytest.Registry)
	provider.RequireAudience("schemas")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !provider.Accepts(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), "") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	const money = `{"type":"record","name":"Money","fields":[{"name":%q,"type":"int"},{"name":%q,"type":"int"}]}`
	event := func(name string) string {
		return `{"type":"record","name":"` + name + `","fields":[{"name":"sum","type":"Money"}]}`
	}
	registry.Add(registrytest.Schema{Subject: "money", Text: fmt.Sprintf(money, "cents", "units")})
	registry.Add(registrytest.Schema{Subject: ":.eu:money", Text: fmt.Sprintf(money, "units", "cents")})
	events := registrytest.Schema{
		Subject: ":.eu:" + s.Topic + "-value", Text: "[" + event("Opened") + "," + event("Closed") + "," + event("Audited") + "]",
		References: []registrytest.Reference{{Name: "Money", Subject: "money", Version: 1}},
	}
	id := registry.Add(events)
	key := []byte("k")
	s.Produce(
		&kgo.Record{Key: key, Value: registrytest.Frame(id, 0, 2, 4)},
		&kgo.Record{Key: key, Value: registrytest.Frame(id, 4, 2, 4)},
		&kgo.Record{Key: key, Value: []byte{2, 2, 4}, Headers: []kgo.RecordHeader{{Key: "__value_schema_id", Value: append([]byte{1}, events.GUID()...)}}},
	)
	s.Start("decode.value: schema_registry", "decode.registry.url: "+server.URL, `rules: [{when: 'value_schema.name == "Audited"', then: skip}]`,
		fmt.Sprintf("decode.registry.oidc: {token_url: %q, ca_file: %q, client_id: pushka, client_secret: right, audience: schemas}", provider.URL, provider.CAFile))
	s.Kafka.AwaitNoLag(s.Group, s.Topic)

	if got, want := in.values(), `{"$type":"Opened","sum":{"units":1,"cents":2}} {"$type":"Closed","sum":{"units":1,"cents":2}}`; got != want {
		t.Fatalf("the app got %s, want %s", got, want)
	}
	first, second := in.all()[0].Metadata, in.all()[1].Metadata
	if first.Get("Pushka-Value-Schema-Name") != "Opened" || first.Get("Pushka-Value-Schema-Id") != "2" || second.Get("Pushka-Value-Schema-Name") != "Closed" ||
		strings.ReplaceAll(second.Get("Pushka-Value-Schema-Guid"), "-", "") != fmt.Sprintf("%x", events.GUID()) {
		t.Errorf("the calls had the headers %v and %v", first, second)
	}
}
