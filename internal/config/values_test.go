package config_test

import (
	"strings"
	"testing"
	"time"
)

func TestWordsMayBeWrittenAsJavaAndSpringWriteThem(t *testing.T) {
	const plain = `      mode: batch
    start: latest
    ordering: partition
    tombstones: skip
    decode: {key: string, value: schema_registry, registry: {url: "http://registry"}}
    rules: [{when: "true", then: dead_letter}]
    max_age: 168h
    retry: {backoff: 30s}
`
	other := strings.NewReplacer("batch", "BATCH", "latest", "LATEST", "partition", "Partition", "skip", "SKIP", "string", "STRING",
		"schema_registry", "schema-registry", "dead_letter", "DEAD_LETTER", "168h", "1w", "30s", "PT30S").Replace(plain)
	equal(t, other, parse(t, minimal+other), parse(t, minimal+plain))
	equal(t, "EARLIEST", parse(t, minimal+"    start: EARLIEST"), parse(t, minimal))
}

func TestAStartMayBeASpanBeforeNow(t *testing.T) {
	for text, ago := range map[string]time.Duration{"-1h": time.Hour, "-1d 12h": 36 * time.Hour, "1w": 168 * time.Hour, "-PT30M": 30 * time.Minute} {
		before := time.Now().Truncate(time.Millisecond)
		now := parse(t, minimal+"    start: "+text).Subscriptions[0].Start.Time.Add(ago)
		if now.Before(before) || now.After(time.Now()) {
			t.Errorf("%s is %v before %v", text, ago, now)
		}
	}
}
