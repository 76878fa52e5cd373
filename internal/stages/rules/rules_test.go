package rules_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/stages/rules"
)

var documents = rules.Shape{KeyDocument: true, ValueDocument: true}

func scopeOf(value string) *rules.Scope {
	now := time.UnixMilli(1_000_000)
	var s rules.Scope
	s.Reset(&record.Record{
		Topic: "orders", Partition: 3, Offset: 9, TimestampMs: now.Add(-time.Minute).UnixMilli(), Key: []byte("k\xff"), Value: []byte("12345"),
		Headers: []record.Header{{Key: "type", Value: []byte("old")}, {Key: "null"}, {Key: "type", Value: []byte("new")}},
	}, now)
	s.ValueJSON = []byte(value)
	return &s
}

func compile(t testing.TB, expr string, kind rules.Kind) *rules.Expr {
	t.Helper()
	e, err := rules.Compile(expr, kind, documents)
	if err != nil {
		t.Fatalf("%s: %v", expr, err)
	}
	return e
}

const order = ` {"id": 9007199254740993, "big": 18446744073709551615, "price": 2.5, "twice": 1, "twice": 2, "a\u002eb": "\u00e9",
	"none": null, "lines": [{"n": 1}, {"n": 2}], "at": "2026-01-02T03:04:05Z", "total": "12.50", "empty": {}}`

func TestConditionsSeeTheRecord(t *testing.T) {
	for _, expr := range []string{
		`topic == "orders" && partition == 3 && offset == 9 && size == 7 && age == duration("1m")`,
		`bytes(key) == b"k\xff" && key.startsWith("k") && key != null`,
		`headers["type"] == "new" && headers.type == "new" && headers["null"] == "" && !("Type" in headers)`,
		`size(headers) == 2 && headers.exists(name, headers[name] == "new") && headers == {"type": "new", "null": ""}`,
		`headers[?"absent"].orValue("x") == "x"`,
		`value.id == 9007199254740993 && value.id != 9007199254740992 && value.id - 1 == 9007199254740992`,
		`value.big == 18446744073709551615u && value.price > 2 && value.lines[0].n < 1.5`,
		`value.twice * 1.25 == 2.5 && value.price * 2 == 5 && value.twice - value.price == -0.5 && value.big + 0.5 > 1e19`,
		`value.lines[0].n / 2 == 0 && value.lines[0].n / 2.0 == 0.5 && value.total + "0" == "12.500" && age + age == duration("2m")`,
		`value.twice == 2 && value["a.b"] == "é" && value.none == null && has(value.none) && !has(value.absent)`,
		`value.lines.all(line, line.n > 0) && value.lines[1] == {"n": 2} && {"n": 1} in value.lines && value.empty == {}`,
		`timestamp(value.at).getFullYear() == 2026 && double(value.total) == 12.5 && topic.upperAscii() == "ORDERS"`,
		`[1, 2, 3, 4, 5, 6, 7, 8].all(i, value.twice == 2 && headers.type == "new")`,
	} {
		if holds, err := compile(t, expr, rules.Condition).Holds(scopeOf(order)); !holds || err != nil {
			t.Errorf("%s: %v, %v", expr, holds, err)
		}
	}
}

func TestNullDiffersFromEmptyWithoutDecoding(t *testing.T) {
	e, err := rules.Compile(`value == null && key == "" && key != null && age == duration("0s")`, rules.Condition, rules.Shape{})
	if err != nil {
		t.Fatal(err)
	}
	var s rules.Scope
	s.Reset(&record.Record{Key: []byte{}}, time.Now())
	if holds, err := e.Holds(&s); !holds || err != nil {
		t.Errorf("%v, %v", holds, err)
	}
}

func TestLoopVariableIsNotThePartOfTheSameName(t *testing.T) {
	for expr, want := range map[string]bool{
		`headers.exists(key, key.startsWith("x-"))`:             false,
		`["a"].all(key, headers.exists(name, name == key))`:     false,
		`headers.exists(key, key == "a") && key == "b"`:         true,
		`key.exists(key, key == "a")`:                           true,
		`headers.exists(name, name == key)`:                     true,
		`headers.exists(key, key == .key)`:                      true,
		`headers.?a.optMap(key, key == "b").orValue(false)`:     false,
		`key.?a.optMap(key, key == "b").orValue(false) == true`: true,
	} {
		if got := compile(t, expr, rules.Condition).UsesKey; got != want {
			t.Errorf("%s: UsesKey is %v", expr, got)
		}
	}
}

func TestMistakesAreRefusedAtStartWithTheFix(t *testing.T) {
	for _, c := range []struct {
		expr string
		kind rules.Kind
		want string
	}{
		{`header["a"] == "b"`, rules.Condition, "column 1: undeclared reference to 'header'"},
		{`size >`, rules.Condition, "Syntax error"},
		{``, rules.Condition, "Syntax error"},
		{`topic`, rules.Condition, "gives a string, not true or false"},
		{`age > 60`, rules.Condition, `duration("5m")`},
		{`age > duration("1d")`, rules.Condition, "invalid duration"},
		{`headers["n"] > 5`, rules.Condition, "no matching overload"},
		{`topic.matches("(")`, rules.Condition, "invalid matches"},
		{`value.amount > 5`, rules.Condition, "set decode.key or decode.value"},
		{`[topic]`, rules.OrderingKey, "an ordering key must be"},
		{strings.Repeat(`[0,1,2,3,4,5,6,7,8,9].map(x, `, 7) + "1" + strings.Repeat(")", 7) + " == []", rules.Condition, "the limit is"},
	} {
		if _, err := rules.Compile(c.expr, c.kind, rules.Shape{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.expr, err, c.want)
		}
	}
}

func TestFailuresAreErrorsAndNotAnswers(t *testing.T) {
	list := func(n int) string { return `{"list": [` + strings.Repeat("1,", n) + `1], "text": "x"}` }
	for expr, want := range map[string]string{
		`headers["absent"] != "x"`: "no such key",
		`value.text > 5`:           "no such overload",
		`value.text`:               "gave a string",
		`value.list.all(a, value.list.all(b, a == b))`: "cost limit",
	} {
		for _, value := range []string{list(1000), list(100_000)} {
			if holds, err := compile(t, expr, rules.Condition).Holds(scopeOf(value)); holds || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s on %d bytes: got %v and %v, want %q", expr, len(value), holds, err, want)
			}
		}
	}
}

func TestOrderingKeys(t *testing.T) {
	for expr, want := range map[string]string{
		`value.id`:            `"9007199254740993" false <nil>`,
		`value.price * 2.0`:   `"5" false <nil>`,
		`headers["null"]`:     `"" false <nil>`,
		`topic + "/" + key`:   `"orders/k\xff" false <nil>`,
		`value.none`:          `"" true <nil>`,
		`value.lines`:         `"" true it gave a list, not a string, bytes, a number or a bool`,
		`value.?x.orValue(1)`: `"1" false <nil>`,
	} {
		key, err := compile(t, expr, rules.OrderingKey).Key(scopeOf(order))
		if got := fmt.Sprintf("%q %v %v", key, key == nil, err); got != want {
			t.Errorf("%s: got %s, want %s", expr, got, want)
		}
	}
}

func FuzzAnyJSONCanBeWalked(f *testing.F) {
	f.Add(order)
	f.Add(`[[], {"": [1e999, -0]}, "\ud800"]`)
	e := compile(f, `value == value && (type(value) != map || value.all(name, name in value))`, rules.Condition)
	f.Fuzz(func(t *testing.T, value string) {
		if !json.Valid([]byte(value)) {
			return
		}
		if holds, err := e.Holds(scopeOf(value)); !holds || err != nil {
			t.Fatalf("%s: %v, %v", value, holds, err)
		}
	})
}
