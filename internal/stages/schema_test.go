package stages_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/stages"
	"github.com/pushka-sidecar/pushka/test/registrytest"
)

func TestRulesTellEventsApartByTypeAndBySchema(t *testing.T) {
	registry := registrytest.Start(t)
	key := registrytest.Frame(registry.Add(registrytest.Schema{Text: `"null"`}))
	id := registry.Add(registrytest.Schema{Text: `[{"type":"record","name":"Opened","fields":[{"name":"id","type":"int"}]},
		{"type":"record","name":"Closed","fields":[{"name":"id","type":"int"}]}]`})
	decode := config.Decode{Key: config.DecodeRegistry, Value: config.DecodeRegistry, Registry: config.Registry{URL: registry.URL}}
	for _, when := range []string{
		`value != null && value["$type"] == "Closed"`,
		`value_schema.name == "Closed"`,
		`value_schema.id == 2 && value_schema.guid == "" && !value_schema.name.startsWith("Open")`,
		`key_schema.name == "null" && key_schema.id == 1 && value_schema.name == "Closed"`,
	} {
		s, log := build(t, config.Subscription{Decode: decode, Rules: []config.Rule{{When: when, Then: config.Skip}}})
		opened, closed := &record.Record{Key: key, Value: registrytest.Frame(id, 0, 2)}, &record.Record{Key: key, Value: registrytest.Frame(id, 2, 2)}
		tombstone := &record.Record{Key: key}
		apply(t, s, opened, closed, tombstone)
		if opened.Plan.Skip != "" || closed.Plan.Skip != record.Rule || tombstone.Plan.Skip != "" || log.Len() > 0 {
			t.Fatalf("%s: got %+v, %+v and %+v, and the log %s", when, opened.Plan, closed.Plan, tombstone.Plan, log)
		}
		if k, v := opened.Schemas(); *k != (record.Schema{Name: "null", ID: 1}) || *v != (record.Schema{Name: "Opened", ID: 2}) || tombstone.Plan.ValueSchema != nil {
			t.Errorf("the app would get %+v and %+v, and %+v with a tombstone", k, v, tombstone.Plan.ValueSchema)
		}
	}
}

func TestMistakesAboutSchemasAreCaughtAtStart(t *testing.T) {
	decode := config.Decode{Value: config.DecodeRegistry, Registry: config.Registry{URL: "http://127.0.0.1:1"}}
	for when, want := range map[string]string{
		`key_schema.name == "K"`:    "where that part is decoded with schema_registry",
		`value_schema.title == "T"`: "a name, an id and a guid",
		`value_schema.id == "7"`:    "(int, string)",
	} {
		_, err := stages.New(&config.Subscription{Decode: decode, Rules: []config.Rule{{When: when, Then: config.Skip}}}, slog.New(slog.DiscardHandler))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", when, err, want)
		}
	}
}
