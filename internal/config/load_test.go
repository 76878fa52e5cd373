package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// minimal ends within its one subscription, on line 7, so that a test can add to it from line 8 on.
const minimal = `kafka:
  brokers: [localhost:9092]
subscriptions:
  - topics: [orders]
    group: billing
    target:
      url: grpc://127.0.0.1:50051
`

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse("pushka.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestDefaultsFollowTheSettingsThatTheyDependOn(t *testing.T) {
	for mode, want := range map[string]int{"single": 256, "batch": 4, "stream": 4096} {
		equal(t, mode, parse(t, minimal+"      mode: "+mode).Subscriptions[0].Concurrency.Max, want)
	}
	cfg := parse(t, minimal+`      mode: batch
    ordering: partition
    retry: {backoff: 5m}
  - {topics: refunds, group: slow, target: {url: "http://app", timeout: 2m}, retry: {max_backoff: 100ms}}
`)
	first := cfg.Subscriptions[0]
	equal(t, "drain_timeout", cfg.DrainTimeout, 125*time.Second)
	equal(t, "name", first.Name, "billing")
	equal(t, "dead-letter topic", first.DeadLetter.Topic, "billing.dlq")
	equal(t, "key_runs", first.Batch.KeyRuns, true)
	equal(t, "max_backoff", first.Retry.MaxBackoff, 5*time.Minute)
	equal(t, "backoff", cfg.Subscriptions[1].Retry.Backoff, 100*time.Millisecond)
}

func TestDurationsTakeDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"2d": 48 * time.Hour, "1d 12h": 36 * time.Hour, "168h": 168 * time.Hour} {
		equal(t, text, parse(t, minimal+"    max_age: "+text).Subscriptions[0].MaxAge, want)
	}
}

func TestZeroAndFalseAreSettingsNotDefaults(t *testing.T) {
	retry := parse(t, minimal+"    retry: {attempts: 0, outage_guard: false}").Subscriptions[0].Retry
	equal(t, "retry", retry, config.Retry{Backoff: time.Second, MaxBackoff: time.Minute})
}

func TestFilesAsPeopleSaveThemGiveTheSameResult(t *testing.T) {
	const clean = `kafka:
  brokers: [a:9092, b:9092]
  properties: {fetch.min.bytes: "10", check.crcs: "true"}
buffer: 1MiB
subscriptions:
  - topics: [orders]
    group: billing
    start: 2026-01-31T08:00:00Z
    target: {url: "http://app/records", timeout: 90s}
    concurrency: {max: 1000}
    keep_latest: true
`
	utf16LE := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		utf16LE = append(utf16LE, byte(unit), byte(unit>>8))
	}
	change := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"CRLF":                    change("\n", "\r\n"),
		"byte-order mark":         "\ufeff" + clean,
		"UTF-16":                  string(utf16LE),
		"document markers":        "---\n" + clean + "---\n",
		"quoted values":           change("1000", `"1000"`, ": true", ": 'true'"),
		"yes for true":            change(": true", ": Yes"),
		"unquoted properties":     change(`"10"`, "10", `"true"`, "true"),
		"one topic":               change("[orders]", "orders"),
		"brokers in one string":   change("[a:9092, b:9092]", "a:9092, b:9092"),
		"one string in a list":    change("[a:9092, b:9092]", `["a:9092,b:9092,"]`),
		"one subscription":        change("  - topics", "    topics"),
		"other units":             change("1MiB", "1024 kib", "90s", "1m 30s"),
		"a time in another zone":  change("T08:00:00Z", " 10:00:00+02:00"),
		"a zone without a colon":  change("08:00:00Z", "10:00:00+0200"),
		"keys without values":     clean + "    retry:\n    rules:\nlisten:\ndrain_timeout:\n",
		"a merge that is outdone": change("{max: 1000}", "{<<: [{max: 5}, {per_key: 1}], max: 1000}"),
	} {
		t.Run(name, func(t *testing.T) { equal(t, name, parse(t, text), parse(t, clean)) })
	}
}

func TestSubscriptionsShareSettingsThroughAnchors(t *testing.T) {
	cfg := parse(t, `kafka: {brokers: a}
subscriptions:
  - &first {topics: orders, group: a, target: {url: "http://app"}, retry: {attempts: 3}}
  - {<<: *first, group: b}
`)
	equal(t, "group", cfg.Subscriptions[1].Group, "b")
	equal(t, "attempts", cfg.Subscriptions[1].Retry.Attempts, 3)
}

func TestVariablesExpandInValuesAndCannotChangeTheStructure(t *testing.T) {
	const hostile = "a: b\n# ${OTHER} 'c"
	t.Setenv("TOKEN", hostile)
	t.Setenv("SECONDS", "7")
	t.Setenv("BROKERS", "a:1,b:2")
	cfg := parse(t, strings.Replace(minimal, "[localhost:9092]", `${BROKERS}
  sasl: {mechanism: SCRAM-SHA-512, username: 007, password: "${TOKEN}"}
  properties:
    client.id: pa$$-$HOME-$${UNSET} # ${UNSET}`, 1)+"      timeout: ${SECONDS}s\n    retry:\n      attempts: ${SECONDS}")
	equal(t, "brokers", cfg.Kafka.Brokers, []string{"a:1", "b:2"})
	equal(t, "password", cfg.Kafka.SASL.Password.Text, hostile)
	equal(t, "username", cfg.Kafka.SASL.Username.Text, "007")
	equal(t, "literal", cfg.Kafka.Properties["client.id"], "pa$$-$HOME-${UNSET}")
	equal(t, "timeout", cfg.Subscriptions[0].Target.Timeout, 7*time.Second)
	equal(t, "attempts", cfg.Subscriptions[0].Retry.Attempts, 7)
}

func TestABareTLSKeyMeansTLS(t *testing.T) {
	for value, on := range map[string]bool{"": true, "{}": true, "true": true, "false": false} {
		cfg := parse(t, strings.Replace(minimal, "kafka:\n", "kafka:\n  tls: "+value+"\n", 1))
		equal(t, "tls: "+value, cfg.Kafka.TLS != nil, on)
	}
}

func TestASecretIsReadAnewAndNeverPrinted(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	target := parse(t, minimal+"      headers: {X-Key: hunter2}\n      token: {file: "+file+"}").Subscriptions[0].Target
	for _, want := range []string{"first", "second"} {
		if err := os.WriteFile(file, []byte(want+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := target.Token.Read(); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	if printed := fmt.Sprintf("%v %+v %#v", target, target, target); strings.Contains(printed, "hunter2") {
		t.Error(printed)
	}
}

func TestPatternsPassOverDeadLetterAndInternalTopics(t *testing.T) {
	cfg := parse(t, strings.Replace(minimal, "[orders]", `[old.dlq, "^[a-z_.]{2,20}$"]`, 1)+
		`  - {topics: x, group: y, target: {url: "http://app"}, dead_letter: {topic: graveyard}}`)
	for topic, want := range map[string]bool{
		"orders": true, "old.dlq": true, "Orders": false,
		"billing.dlq": false, "foreign.dlq": false, "graveyard": false, "__consumer_offsets": false,
	} {
		equal(t, topic, cfg.Subscriptions[0].Matches(topic), want)
	}
}

func TestEndpoints(t *testing.T) {
	for url, want := range map[string]config.Endpoint{
		"grpc://app:50051":                   {GRPC: true, Network: "tcp", Address: "app:50051"},
		"grpcs://app/":                       {GRPC: true, TLS: true, Network: "tcp", Address: "app:443"},
		"http://[::1]":                       {Network: "tcp", Address: "[::1]:80", Path: "/"},
		"HTTPS://app:8443/a%2Fb?c=d":         {TLS: true, Network: "tcp", Address: "app:8443", Path: "/a%2Fb?c=d"},
		"grpc+unix:///run/app.sock":          {GRPC: true, Network: "unix", Address: "/run/app.sock"},
		"http+unix:///run/app.sock":          {Network: "unix", Address: "/run/app.sock", Path: "/"},
		"http+unix:///run/app.sock:/records": {Network: "unix", Address: "/run/app.sock", Path: "/records"},
	} {
		cfg := parse(t, strings.Replace(minimal, "grpc://127.0.0.1:50051", url, 1))
		equal(t, url, cfg.Subscriptions[0].Target.Endpoint(), want)
	}
}

func TestOverridesStandInForAFile(t *testing.T) {
	cfg, err := config.Source{Overrides: []config.Override{
		{Key: "kafka.brokers", Value: "localhost:9092"},
		{Key: "topics", Value: "orders"},
		{Key: "group", Value: "billing"},
		{Key: "target.url", Value: "grpc://127.0.0.1:50051"},
		{Key: "target.mode"},
	}}.Load()
	equal(t, "error", err, nil)
	equal(t, "configuration", cfg, parse(t, minimal))
}

func TestAnOverrideGoesToTheChosenSubscription(t *testing.T) {
	source := config.Source{
		File:      filepath.Join(t.TempDir(), "pushka.yaml"),
		Overrides: []config.Override{{Origin: "--mode", Key: "target.mode", Value: "batch"}},
	}
	if err := os.WriteFile(source.File, []byte(minimal+`  - {topics: x, group: audit, target: {url: "http://app"}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"": "--mode: it is not clear which", "audi": "choose from billing, audit"} {
		source.Subscription = name
		if _, err := source.Load(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("subscription %q: got %v, want %q", name, err, want)
		}
	}
	source.Subscription = "audit"
	cfg, err := source.Load()
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "names", cfg.Names(), []string{"audit"})
	equal(t, "concurrency", cfg.Subscriptions[0].Concurrency.Max, 4)
}
