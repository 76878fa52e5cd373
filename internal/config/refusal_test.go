package config_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// secret stands wherever a file may hold one. No error may repeat it.
const secret = "hunter2"

// inKafka adds lines to the kafka section, from line 2 on.
func inKafka(lines string) string {
	return strings.Replace(minimal, "kafka:\n", "kafka:\n  "+lines+"\n", 1)
}

func withURL(url string) string { return strings.Replace(minimal, "grpc://127.0.0.1:50051", url, 1) }

func withTopics(topics string) string { return strings.Replace(minimal, "[orders]", topics, 1) }

// another adds a subscription on one line.
func another(settings string) string { return `  - {target: {url: "http://app"}, ` + settings + "}\n" }

func forward(topic string) string {
	return `rules: [{when: "true", then: forward, topic: ` + topic + "}]"
}

// refusals pairs a file with its one error, after "pushka.yaml:". A * stands for any text.
var refusals = []struct{ file, want string }{
	// Not a configuration.
	{"", "1: the file is empty"},
	{"just words", "1: expected a section with the keys kafka, listen"},
	{minimal + "---\nbuffer: 1MiB", "8: a second YAML document"},
	{minimal + "\tordering: key", "8: *indented with a tab*use spaces"},
	{minimal + "    name: caf\xe9", "8: *save the file as UTF-8"},
	{minimal + "    name:\u00a0a\n    ordering: key", "8: *no-break space"},
	{minimal + "   ordering: key", "*not valid YAML"},
	{withTopics("[${TOPIC}]"), `4: a variable inside [ ] or { } needs quotes`},
	{minimal + "    name: {{ .Values.name }}", "8: *.name: expected a single value*put it in quotes"},
	{strings.Repeat("#", 1<<20+1), "1: the file is larger than 1MiB"},

	// Keys.
	{minimal + "    concurency: {max: 1}", "8: subscriptions[0].concurency: unknown key; did you mean concurrency?"},
	{minimal + "    deadLetter: {topic: x}", "8: *did you mean dead_letter?"},
	{minimal + "    topic: x", "8: *did you mean topics?"},
	{minimal + "    mode: batch", "8: *it belongs at subscriptions[0].target.mode"},
	{minimal + "      retry: {}", "8: *it belongs at subscriptions[].retry"},
	{minimal + "brokers: a", "8: brokers: unknown key; it belongs at kafka.brokers"},
	{minimal + "    retry.attempts: 3", "8: *on its own line"},
	{inKafka("session.timeout.ms: 1"), "2: *under kafka.properties"},
	{minimal + "zzz: 1", "8: zzz: unknown key; the keys here are kafka, listen"},
	{minimal + "    group: again", "8: subscriptions[0].group: already given on line 5"},
	{"kafka: {brokers: a}", "1: subscriptions: is required"},
	{strings.Replace(minimal, "    group: billing\n", "", 1), "4: subscriptions[0].group: is required"},
	{strings.Replace(minimal, "[localhost:9092]", "[]", 1), "2: kafka.brokers: is required"},

	// Values.
	{minimal + "      timeout: 30", `8: *.timeout: "30" is not a duration*30s`},
	{minimal + "      timeout: 0s", "8: *0s is out of range; use 1ms to"},
	{minimal + "buffer: 64", "8: buffer: 64B is out of range; use 4KiB to 1TiB"},
	{minimal + "buffer: 1,5MiB", "8: *is not a size"},
	{minimal + "    concurrency: {max: 0}", "8: *0 is out of range"},
	{minimal + "    concurrency: 8", "8: *expected a section with the keys min, max, per_key"},
	{minimal + "    concurrency: {min: 9, max: 8}", "8: *concurrency.min: is above concurrency.max, which is 8"},
	{minimal + "    retry: {attempts: 0, max_elapsed: 1h}", "8: *max_elapsed: *remove one of the two"},
	{minimal + "    retry: {attempts: 1.5}", "8: *not a whole number"},
	{minimal + "    retry: {backoff: 2s, max_backoff: 1s}", "8: *max_backoff: 1s is out of range; use 2s"},
	{minimal + "    rate_limit: NaN", "8: *is not a number"},
	{minimal + "    keep_latest: maybe", "8: *neither true nor false"},
	{minimal + "    start: 2026-01-31T08:00:00", "8: *with its zone"},
	{minimal + "      mode: bacth", `8: *"bacth" is not one of*did you mean batch?`},
	{minimal + "    name: ${PUSHKA_TEST_UNSET}", "8: *PUSHKA_TEST_UNSET is not set"},
	{minimal + `    name: "a\e[2J"`, `8: *"a\x1b[2J" cannot be a name`},
	{withTopics("\n      - orders\n      - orders/*"), "6: subscriptions[0].topics[1]: *begin a pattern with ^"},
	{withTopics("^(a"), "4: *missing closing )"},
	{strings.Replace(minimal, "billing", "team/billing", 1), `4: *dead_letter.topic: the default, "team/billing.dlq"`},
	{strings.Replace(minimal, "9092", "99999", 1), "2: kafka.brokers[0]: *HOST:PORT"},
	{minimal + "publish: {topics: ^a}", "8: publish.topics[0]: *cannot be a topic's name"},
	{minimal + "listen: {control: 0.0.0.0:9465}", "8: listen.control: *not a loopback address"},
	{minimal + `listen: {control: ":9465"}`, "8: listen.control: *not a loopback address"},
	{minimal + "listen: {control: localhost.example.com:9465}", "8: listen.control: *not a loopback address"},
	{minimal + "listen: {metrics: 9464}", "8: listen.metrics: *HOST:PORT"},
	{withURL("localhost:8080"), "7: *url: must begin with grpc://"},
	{withURL("grpc://app"), "7: *has no port"},
	{withURL("grpc://app:1/Handle"), "7: *has a path"},
	{withURL("grpc+unix://app.sock"), "7: *three slashes"},

	// Secrets.
	{withURL("http://me:" + secret + "@app"), "7: *holds a user or password"},
	{withURL("http://me:" + secret + "%zz@app"), "7: *is not a URL"},
	{strings.Replace(minimal, "localhost", "me:"+secret+"@localhost", 1), "2: *not a broker's address"},
	{minimal + "      token: *" + secret, "8: *put the value in quotes"},
	{minimal + "      token: !" + secret, "8: *put the value in quotes"},
	{minimal + "      token: &" + secret, "8: *put the value in quotes"},
	{minimal + "      token: {" + secret + "}", "8: *{file: PATH}"},
	{minimal + "      token: a${" + secret + "!", "8: *write $${"},
	{minimal + "      timeout: ${SECRET}", `8: *the value of "${SECRET}" is not a duration`},
	{minimal + "      mode: ${SECRET}", "8: *choose from single, batch, stream"},
	{minimal + `      headers: {X-Key: "a\n` + secret + `"}`, "8: *X-Key: holds a line break"},
	{inKafka("sasl: {password:" + secret + "}"), "2: kafka.sasl.password: *a space after the colon"},
	{inKafka("sasl: me/" + secret), "2: kafka.sasl: expected a section"},
	{inKafka("properties: {sasl.password=" + secret + "}"), "2: kafka.properties.sasl.password: has no value"},
	{inKafka("tls: {ca_file: -----BEGIN " + secret + "}"), "2: *holds PEM text"},

	// Settings that contradict each other.
	{withURL("http://app") + "      mode: stream", "8: *stream needs gRPC"},
	{minimal + "      format: cloudevents", "8: *only to HTTP in single mode"},
	{withURL("http://app") + "      mode: batch\n      format: cloudevents", "9: *only to HTTP in single mode"},
	{minimal + "      tls: {ca_file: ca.pem}", "8: *the URL asks for plain text"},
	{minimal + "      health: /healthz", "8: *the app speaks gRPC"},
	{withURL("http://app") + "      on_rebalance: true", "8: *must be a path"},
	{minimal + "      headers: {Pushka-Key: a}", "8: *sets itself"},
	{minimal + "    batch: {key_runs: true}", "8: *key_runs: applies only to batches"},
	{minimal + "      mode: batch\n    batch: {key_runs: true}\n    concurrency: {per_key: 2}", "10: *per_key: above 1"},
	{minimal + "    ordering: partition\n    concurrency: {per_key: 2}", "9: *per_key: above 1"},
	{minimal + "    ordering: partition\n    keep_latest: true", "9: *set ordering: key"},
	{minimal + "    ordering: none\n    ordering_key: key", "9: *only to ordering: key"},
	{minimal + `    decode: {value: schema_registry, registry: {url: "http://registry/?key=1"}}`, "8: *decode.registry.url: has a query"},
	{minimal + `    decode: {value: schema_registry, registry: {url: "http://a:8081,http://b:8081"}}`, "8: *decode.registry.url: is a list"},
	{minimal + `    decode: {value: schema_registry, registry: {url: "http://r", username: u, token: t}}`, "8: *decode.registry.token: *one way to sign in"},
	{minimal + `    decode: {value: schema_registry, registry: {url: "http://r", apicurio_id: global}}`, "8: *apicurio_id: needs Apicurio's URL"},
	{minimal + `    decode: {value: schema_registry, registry: {url: "http://r", oidc: {token_url: "http://p", client_id: c}}}`, "8: *decode.registry.oidc.client_secret: is required"},
	{
		minimal + `    decode: {value: schema_registry, registry: {url: "http://r", oidc: {token_url: "http://p", client_id: c, client_secret: s, extensions: {pool: p}}}}`,
		"8: *extensions.pool: *logicalCluster and identityPoolId",
	},
	{minimal + "    decode: {value: schema_registry}", "8: *decode.registry.url: is required"},
	{inKafka("sasl: {mechanism: plain, username: me}"), "2: kafka.sasl.password: is required"},
	{inKafka("sasl: {mechanism: oauthbearer}"), "2: *either token or oidc"},
	{inKafka("tls: {cert_file: a}"), "2: kafka.tls.key_file: is required"},
	{inKafka("tls: true\n  properties: {security.protocol: plaintext}"), "3: *turns off the TLS"},

	// Rules and loops.
	{minimal + `    rules: [{when: "true", then: forward}]`, "8: *topic: is required"},
	{minimal + "    dead_letter: {topic: orders}", "8: *go round for ever"},
	{minimal + "    " + forward("orders"), "8: *(billing → billing)"},
	{withTopics("^orders") + "    " + forward("orders-big"), "8: *(billing → billing)"},
	{minimal + "    " + forward("billing.dlq"), "8: *is a dead-letter topic"},
	{minimal + "    " + forward("big") + "\n" + another("topics: ^b, group: heavy, "+forward("orders")), "9: *(billing → heavy → billing)"},
	{minimal + another("topics: billing.dlq, group: again, "+forward("orders")), "8: *(billing → again → billing)"},
	{minimal + another("topics: refunds, group: billing"), "8: subscriptions[1].name: *its own name"},
	{minimal + another("name: b, topics: ^ord, group: billing"), `8: *may also read "orders"`},
	{withTopics("^orders-.*") + another("name: b, topics: ^orders-eu, group: billing"), "8: *may also read"},

	// Aliases without end.
	{minimal + "    retry: &a {<<: *a}", "8: *merges itself"},
	{minimal + "    retry: {<<: " + aliasBomb() + "}", "8: *with its aliases expanded"},
}

func aliasBomb() string {
	bomb := "&a0 {attempts: 1}"
	for i := range 7 {
		bomb = fmt.Sprintf("&a%d {<<: [%s%s]}", i+1, bomb, strings.Repeat(fmt.Sprintf(", *a%d", i), 50))
	}
	return bomb
}

func TestAMistakeIsNamedOnceWithItsLineKeyAndFix(t *testing.T) {
	t.Setenv("SECRET", secret)
	for _, c := range refusals {
		want := regexp.MustCompile(`^pushka\.yaml:` + strings.ReplaceAll(regexp.QuoteMeta(c.want), `\*`, ".*") + ".*$")
		_, err := config.Parse("pushka.yaml", []byte(c.file))
		if err == nil || !want.MatchString(err.Error()) || strings.Contains(err.Error(), secret) {
			t.Errorf("%.400s\n got: %v\nwant: %s", c.file, err, c.want)
		}
	}
}

func TestPropertiesThatBreakAPromiseAreRefused(t *testing.T) {
	for _, property := range []string{
		"enable.auto.commit: true", "auto.commit.enable: 1", "enable.auto.offset.store: TRUE",
		"acks: 1", "request.required.acks: 0", "topic.acks: 1", `"{topic}.acks": 1`, "enable.idempotence: false",
		"isolation.level: read_uncommitted", "auto.offset.reset: latest", "topic.auto.offset.reset: earliest",
		"group.id: x", "bootstrap.servers: x", "metadata.broker.list: x", "partitioner: random",
		"allow.auto.create.topics: true", "transactional.id: x", "go.events.channel.enable: true",
	} {
		_, err := config.Parse("f", []byte(inKafka("properties:\n    "+property)))
		name, _, _ := strings.Cut(property, ":")
		if err == nil || !strings.HasPrefix(err.Error(), "f:3: kafka.properties."+strings.Trim(name, `"`)+": ") {
			t.Errorf("%s: got %v", property, err)
		}
	}
}

func TestWhatOnlyLooksWrongIsAccepted(t *testing.T) {
	for _, file := range []string{
		inKafka("properties: {enable.auto.commit: False, acks: all, topic.metadata.refresh.interval.ms: 1000}"),
		inKafka("properties: {max.poll.interval.ms: 10000}") + "drain_timeout: 1m",
		strings.Replace(minimal, "[localhost:9092]", `["PLAINTEXT://a:9092", "[::1]:9092", kafka]`, 1),
		minimal + `listen: {metrics: ":0", control: "[::1]:0"}`,
		minimal + "listen: {control: unix:///run/pushka.sock}",
		minimal + another("topics: billing.dlq, group: alerts"),
		minimal + another("topics: orders, group: audit"),
		withTopics("^eu-") + another("name: us, topics: ^us-, group: billing"),
	} {
		parse(t, file)
	}
}

func TestAllMistakesAreListedInOrderUpToALimit(t *testing.T) {
	file := []byte(minimal)
	for i := range 100 {
		file = fmt.Appendf(file, "key%d: 1\n", i)
	}
	_, err := config.Parse("f", file)
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != 21 || !strings.HasPrefix(lines[0], "f:8: ") || !strings.HasPrefix(lines[19], "f:27: ") {
		t.Error(err)
	}
}

func FuzzAnyFileGivesAUsableConfigurationOrAPlacedError(f *testing.F) {
	f.Add(minimal)
	for _, c := range refusals {
		if len(c.file) < 1000 {
			f.Add(c.file)
		}
	}
	placed := regexp.MustCompile(`^f:\d+: `)
	f.Fuzz(func(t *testing.T, file string) {
		cfg, err := config.Parse("f", []byte(file))
		if err != nil {
			if !placed.MatchString(err.Error()) || strings.ContainsFunc(err.Error(), func(c rune) bool { return c != '\n' && !unicode.IsPrint(c) }) {
				t.Fatalf("%q", err)
			}
			return
		}
		for _, s := range cfg.Subscriptions {
			if s.Name == "" || s.Target.Endpoint().Address == "" || s.Concurrency.Max < 1 || s.Matches(s.DeadLetter.Topic) || cfg.DrainTimeout <= 0 {
				t.Fatalf("accepted %+v", s)
			}
		}
	})
}
