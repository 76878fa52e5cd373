package stages_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/stages"
)

var jsonValues = config.Decode{Value: config.DecodeJSON}

func build(t testing.TB, sub config.Subscription) (*stages.Stages, *bytes.Buffer) {
	t.Helper()
	var log bytes.Buffer
	s, err := stages.New(&sub, slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	return s, &log
}

// record has the key "k" and, where kind is not empty, a header of that name.
func newRecord(value, kind string) *record.Record {
	r := &record.Record{Key: []byte("k"), Value: []byte(value)}
	if kind != "" {
		r.Headers = []record.Header{{Key: "kind", Value: []byte(kind)}}
	}
	return r
}

func many(n int, value string) (records []*record.Record) {
	for range n {
		records = append(records, newRecord(value, ""))
	}
	return records
}

func apply(t testing.TB, s *stages.Stages, records ...*record.Record) {
	t.Helper()
	if err := s.Apply(t.Context(), records); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, s *stages.Stages, r *record.Record, want string) {
	t.Helper()
	apply(t, s, r)
	got := "deliver"
	switch p := r.Plan; {
	case p == nil:
	case p.Skip != "":
		got = "skip " + string(p.Skip)
	case p.Divert.Cause != "":
		got = fmt.Sprintf("%s(%s) %s", p.Divert.Cause, p.Divert.Topic, p.Divert.Reason)
	default:
		got = fmt.Sprintf("deliver key=%s value=%s lane=%s", p.Key, p.Value, p.OrderingKey)
	}
	if got != want {
		t.Errorf("%s: got %q, want %q", r.Value, got, want)
	}
}

func TestSubscriptionWithNoStagesHasNone(t *testing.T) {
	plain := config.Subscription{Tombstones: config.Deliver, Decode: config.Decode{Key: config.DecodeBytes, Value: config.DecodeBytes}}
	if s, _ := build(t, plain); s != nil {
		t.Error("it has stages")
	}
}

func TestNullsPassDecodingAndEmptyIsNotNull(t *testing.T) {
	sub := config.Subscription{Decode: config.Decode{Key: config.DecodeString, Value: config.DecodeJSON}}
	s, _ := build(t, sub)
	expect(t, s, &record.Record{}, "deliver")
	expect(t, s, &record.Record{Key: []byte{}}, `deliver key="" value= lane=`)
	expect(t, s, &record.Record{Key: []byte{0xff}}, "undecodable() key: it has text that is not UTF-8")

	sub.Tombstones = config.Skip
	s, _ = build(t, sub)
	expect(t, s, &record.Record{Key: []byte{0xff}}, "skip tombstone")
	expect(t, s, newRecord("", ""), "undecodable() value: it is not JSON: unexpected end of JSON input, at byte 0")
}

func TestFirstRuleThatHoldsDecidesAndDecodingWaitsUntilNeeded(t *testing.T) {
	s, _ := build(t, config.Subscription{Decode: jsonValues, Rules: []config.Rule{
		{When: `headers.kind == "xml"`, Then: config.Forward, Topic: "legacy"},
		{When: `value.n < 0`, Then: config.ThenDeadLetter},
		{When: `value.n < 10`, Then: config.Skip},
	}})
	expect(t, s, newRecord(`<a/>`, "xml"), `forwarded(legacy) rules[0]: headers.kind == "xml"`)
	expect(t, s, newRecord(`{"n":-1}`, "json"), `rule() rules[1]: value.n < 0`)
	expect(t, s, newRecord(`{"n":1}`, "json"), `skip rule`)
	expect(t, s, newRecord(`{"n":10}`, "json"), `deliver key= value={"n":10} lane=`)
	expect(t, s, newRecord("\"\xff\"", "json"), "undecodable() value: it has text that is not UTF-8")
}

func TestRuleThatFailsNeverCausesASkip(t *testing.T) {
	s, _ := build(t, config.Subscription{Rules: []config.Rule{
		{When: `headers.absent != "x"`, Then: config.Skip},
		{When: `int(value) > 100`, Then: config.Forward, Topic: "large"},
		{When: `headers.kind == "bad"`, Then: config.ThenDeadLetter},
		{When: `value != "1"`, Then: config.Skip},
	}})
	expect(t, s, newRecord("1", "good"), "deliver")
	expect(t, s, newRecord("2", "good"), "skip rule")
	expect(t, s, newRecord("two", "good"), "deliver")
	expect(t, s, newRecord("two", "bad"), `rule() rules[2]: headers.kind == "bad"`)
}

func TestFailuresAreLoggedOnceAMinuteWithTheirCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := build(t, config.Subscription{Rules: []config.Rule{{When: `headers[value] == ""`, Then: config.Skip}}})
		records := many(500, strings.Repeat("x", 10_000))
		apply(t, s, records...)
		apply(t, s, records...)
		time.Sleep(time.Minute)
		apply(t, s, records...)
		if got := log.String(); strings.Count(got, "\n") != 2 || !strings.Contains(got, "failures=1001") || len(got) > 2000 {
			t.Errorf("the log is:\n%s", got)
		}
	})
}

func TestRecordsOnWhichTheOrderingKeyFailsShareALane(t *testing.T) {
	sub := config.Subscription{Decode: jsonValues, OrderingKey: `value.account`}
	s, log := build(t, sub)
	expect(t, s, newRecord(`{"account":7}`, ""), `deliver key= value={"account":7} lane=7`)
	expect(t, s, newRecord(`{"account":null}`, ""), `deliver key= value={"account":null} lane=`)
	expect(t, s, newRecord(`{}`, ""), `deliver key= value={} lane=(ordering_key failed)`)
	if !strings.Contains(log.String(), "no such key: account") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestATombstoneOnWhichTheOrderingKeyFailsGoesByItsKafkaKey(t *testing.T) {
	for expr, want := range map[string]string{
		`value.account`: "deliver", `headers.account`: "deliver", `value == null ? key : value.account`: "deliver key= value= lane=k",
	} {
		s, log := build(t, config.Subscription{Decode: jsonValues, OrderingKey: expr})
		if expect(t, s, &record.Record{Key: []byte("k")}, want); log.Len() > 0 {
			t.Errorf("%s: the log is:\n%s", expr, log)
		}
	}
	s, _ := build(t, config.Subscription{Decode: jsonValues, OrderingKey: `value.account`})
	expect(t, s, &record.Record{}, "deliver key= value= lane=(ordering_key failed)")
}

func TestADeadLetterKeepsItsOrderingKeyIfThatCanBeRead(t *testing.T) {
	const good, bad, fallback = `{"id":"j"}`, `{"id":`, `"kind" in headers ? headers.kind : value.id`
	for _, c := range []struct {
		expr, key, value, kind string
		cause                  record.Cause
		lane                   string
	}{
		{`headers.kind`, good, bad, "h", record.Undecodable, "h"},
		{`headers.kind`, bad, good, "h", record.Undecodable, "h"},
		{`key.id`, good, bad, "", record.Undecodable, "j"},
		{`value.id`, bad, good, "", record.Undecodable, "j"},
		{fallback, good, bad, "h", record.Undecodable, "h"},
		{fallback, good, bad, "", record.Undecodable, ""},
		{`string(value)`, good, bad, "", record.Undecodable, ""},
		{`value.?id.orValue("none")`, good, bad, "", record.Undecodable, ""},
		{`string(key)`, bad, good, "", record.Undecodable, ""},
		{`value.id`, good, good, "banned", record.Rule, "j"},
		{`value.id`, good, bad, "banned", record.Rule, ""},
	} {
		s, _ := build(t, config.Subscription{
			Decode: config.Decode{Key: config.DecodeJSON, Value: config.DecodeJSON}, OrderingKey: c.expr,
			Rules: []config.Rule{{When: `headers.?kind.orValue("") == "banned"`, Then: config.ThenDeadLetter}},
		})
		r := newRecord(c.value, c.kind)
		r.Key = []byte(c.key)
		apply(t, s, r)
		barrier := c.cause == record.Undecodable && c.lane == ""
		if r.Plan.Divert.Cause != c.cause || string(r.Plan.OrderingKey) != c.lane || r.Barrier() != barrier {
			t.Errorf("%+v: got %+v", c, r.Plan)
		}
	}
}

func TestLargeChunkIsPlannedWhole(t *testing.T) {
	s, _ := build(t, config.Subscription{Decode: jsonValues, OrderingKey: `value.n`})
	var records []*record.Record
	for i := range 1001 {
		records = append(records, newRecord(fmt.Sprintf(`{"n":%d%1000s}`, i, ""), ""))
	}
	apply(t, s, records...)
	for i, r := range records {
		if r.Plan == nil || string(r.Plan.OrderingKey) != fmt.Sprint(i) {
			t.Fatalf("record %d has the plan %+v", i, r.Plan)
		}
	}
}

func TestOnlyARecordThatEveryDecoderTookVouchesForTheSettings(t *testing.T) {
	s, _ := build(t, config.Subscription{Decode: config.Decode{Key: config.DecodeJSON, Value: config.DecodeJSON},
		Rules: []config.Rule{{When: `value == 0`, Then: config.Skip}}})
	records := map[string]*record.Record{
		"good":            {Key: []byte("1"), Value: []byte("1")},
		"bad key":         {Key: []byte("k"), Value: []byte("1")},
		"tombstone":       {Key: []byte("1")},
		"taken by a rule": {Key: []byte("k"), Value: []byte("0")},
	}
	for name, r := range records {
		if apply(t, s, r); r.Decoded != (name == "good") {
			t.Errorf("%s: Decoded is %v", name, r.Decoded)
		}
	}
}

func TestBadExpressionNamesItsSetting(t *testing.T) {
	sub := config.Subscription{Name: "orders", Rules: []config.Rule{{When: "true"}, {When: "value.n > 1"}}}
	if _, err := stages.New(&sub, slog.Default()); err == nil || !strings.Contains(err.Error(), "orders: rules[1].when") {
		t.Errorf("got %v", err)
	}
}
