package config

import (
	"mime"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
)

func (sub *Subscription) check(s section) {
	s.required(len(sub.Topics) == 0, "topics", "name the topics to read, as in orders")
	s.required(sub.Group == "", "group", "name the consumer group, as in order-processors")
	s.required(sub.Target.URL == "", "target.url", "give the app's address, as in grpc://127.0.0.1:50051")
	s.label("group", sub.Group)
	if sub.Name != sub.Group {
		s.label("name", sub.Name)
	}
	sub.checkTopics(s)
	sub.Target.check(s.at("target"))
	sub.checkOrdering(s)

	within(s, "batch.max_records", sub.Batch.MaxRecords, 1, 100_000)
	within(s, "batch.max_wait", sub.Batch.MaxWait, 0, time.Hour)
	within(s, "retry.attempts", sub.Retry.Attempts, 0, mostAttempts)
	within(s, "retry.backoff", sub.Retry.Backoff, time.Millisecond, day)
	within(s, "retry.max_backoff", sub.Retry.MaxBackoff, min(sub.Retry.Backoff, day), day)
	within(s, "retry.max_elapsed", sub.Retry.MaxElapsed, 0, 365*day)
	s.refuse(sub.Retry.MaxElapsed > 0 && sub.Retry.Attempts == 0, "retry.max_elapsed",
		"would end the retries that attempts: 0 keeps up for ever; remove one of the two")
	within(s, "rate_limit", sub.RateLimit, 0, 1e9)
	within(s, "max_age", sub.MaxAge, 0, 100*365*day)
	s.oneOf("dead_letter.hold", sub.DeadLetter.Hold, HoldFailures, HoldAll, HoldNone)
	s.oneOf("tombstones", sub.Tombstones, Deliver, Skip)
	sub.Decode.check(s.at("decode"))
	if s.atMost("rules", len(sub.Rules), maxRules) {
		for i, rule := range sub.Rules {
			rule.check(s.at(index("rules", i)), sub.Decode)
		}
	}
}

func (s section) required(missing bool, key, fix string) {
	s.refuse(missing && !slices.Contains(s.r.source.Optional, key), key, "is required; %s", fix)
}

// label checks a name that goes into logs, metrics and HTTP headers.
func (s section) label(key, text string) {
	const longest = 240
	odd := !utf8.ValidString(text) || strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) })
	s.refuse(odd || len(text) > longest, key, "%s cannot be a name; use at most %d bytes of printable text", quote(text), longest)
}

func (sub *Subscription) checkOrdering(s section) {
	s.oneOf("ordering", sub.Ordering, OrderKey, OrderPartition, OrderNone)
	if s.r.given(s.path + ".concurrency.max") {
		within(s, "concurrency.max", sub.Concurrency.Max, 1, 1_000_000)
		s.refuse(sub.Concurrency.Min > max(sub.Concurrency.Max, 1), "concurrency.min", "is above concurrency.max, which is %d", sub.Concurrency.Max)
	}
	within(s, "concurrency.min", sub.Concurrency.Min, 1, 1_000_000)
	within(s, "concurrency.per_key", sub.Concurrency.PerKey, 1, 1_000_000)
	switch several := sub.Concurrency.PerKey > 1; {
	case sub.Ordering == OrderPartition:
		s.refuse(several, "concurrency.per_key", "above 1 would break the order that ordering: partition asks for; remove one of the two")
	case sub.Batch.KeyRuns:
		s.refuse(several, "concurrency.per_key", "above 1 would break the order of batch.key_runs; remove one of the two")
	}
	s.refuse(sub.Batch.KeyRuns && sub.Target.Mode != ModeBatch, "batch.key_runs", "applies only to batches; remove it, or set target.mode: batch")

	byKey := sub.Ordering == OrderKey
	s.refuse(sub.KeepLatest && !byKey, "keep_latest", "needs each key's records in a lane of their own; remove it, or set ordering: key")
	if sub.OrderingKey != "" && !s.refuse(!byKey, "ordering_key", "applies only to ordering: key; remove one of the two") {
		s.expression("ordering_key", Expression{Text: sub.OrderingKey, OrderingKey: true, Decode: sub.Decode})
	}
}

func (t *Target) check(s section) {
	s.oneOf("mode", t.Mode, ModeSingle, ModeBatch, ModeStream)
	s.oneOf("format", t.Format, FormatPushka, FormatCloudEvents)
	within(s, "timeout", t.Timeout, time.Millisecond, day)
	within(s, "max_request", t.MaxRequest, 1<<10, 1<<30)
	t.TLS.check(s.at("tls"))
	e, err := parseEndpoint(t.URL)
	if t.URL == "" || s.refuse(err != nil, "url", "%v", err) {
		return
	}
	s.refuse(t.TLS != nil && !e.TLS, "tls", "is set, but the URL asks for plain text; remove it, or use https:// or grpcs://")
	s.refuse(t.Mode == ModeStream && !e.GRPC, "mode", "stream needs gRPC; use batch, or a grpc:// URL")
	const singleOnly = "applies only to HTTP in single mode; remove it"
	httpSingle := !e.GRPC && t.Mode == ModeSingle
	s.refuse(t.Format == FormatCloudEvents && !httpSingle, "format", "cloudevents "+singleOnly)
	if t.ContentType != "" && !s.refuse(!httpSingle, "content_type", singleOnly) {
		media, _, err := mime.ParseMediaType(t.ContentType)
		s.refuse(err != nil || !strings.Contains(media, "/") || !httpguts.ValidHeaderFieldValue(t.ContentType), "content_type",
			"%s is not a media type; write one such as application/json", quote(t.ContentType))
	}
	if e.GRPC {
		s.refuse(strings.Contains(t.Health, "/"), "health", "is a path, but the app speaks gRPC; name a service of its gRPC health server")
		s.refuse(t.OnRebalance != "" && t.OnRebalance != "true", "on_rebalance", "takes true or false for a gRPC app; write one of those")
	} else {
		s.refuse(t.Health != "" && !isRequestPath(t.Health), "health", "must be a path on the app; write one such as /healthz")
		s.refuse(t.OnRebalance != "" && !isRequestPath(t.OnRebalance), "on_rebalance", "must be a path on the app; write one such as /rebalance")
	}
	t.checkHeaders(s)
}

var (
	// headerName is what both HTTP and gRPC take.
	headerName = regexp.MustCompile(`^[\w.-]+$`)
	ownHeader  = regexp.MustCompile(`(?i)^(pushka-.*|grpc-.*|content-(type|length|encoding)|transfer-encoding|connection|te|upgrade|expect)$`)
)

func (t *Target) checkHeaders(s section) {
	s.refuse(!httpguts.ValidHeaderFieldValue(t.Token.Text), "token", oneLine)
	for name, value := range t.Headers {
		key := join("headers", showKey(name))
		s.refuse(!headerName.MatchString(name), key, "is not a header's name; use letters, digits, - _ and .")
		s.refuse(ownHeader.MatchString(name), key, "is a header that Pushka sets itself; remove it")
		s.refuse(strings.EqualFold(name, "authorization") && t.Token.IsSet(), key, "is also set by target.token; keep one")
		s.refuse(!httpguts.ValidHeaderFieldValue(value.Text), key, oneLine)
	}
}

const oneLine = "holds a line break or a control character; write it on one line"

func (d *Decode) check(s section) {
	formats := []string{DecodeBytes, DecodeString, DecodeJSON, DecodeRegistry}
	s.oneOf("key", d.Key, formats...)
	s.oneOf("value", d.Value, formats...)
	registry := d.Registry
	if d.Key != DecodeRegistry && d.Value != DecodeRegistry {
		s.refuse(registry != Registry{}, "registry", "is not used; remove it, or set decode.value: %s", DecodeRegistry)
		return
	}
	registry.check(s.at("registry"))
}

func (rule Rule) check(s section, d Decode) {
	if !s.refuse(rule.When == "", "when", `is required; write a condition, such as size > 1000000`) {
		s.expression("when", Expression{Text: rule.When, Decode: d})
	}
	s.oneOf("then", rule.Then, Skip, Forward, ThenDeadLetter)
	switch {
	case rule.Then != Forward:
		s.refuse(rule.Topic != "", "topic", "applies only to then: forward; remove it")
	case !s.refuse(rule.Topic == "", "topic", "is required with then: forward; name the topic to forward to"):
		s.topicName("topic", rule.Topic)
	}
}

func (s section) expression(key string, e Expression) {
	if ask := s.r.source.CheckExpression; ask != nil && !s.r.full() {
		err := ask(e)
		s.refuse(err != nil, key, "%v", err)
	}
}
