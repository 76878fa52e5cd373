package config

import (
	"regexp"
	"slices"
	"strings"
)

const assignorsProperty = "partition.assignment.strategy"

// javaNames maps the properties that librdkafka has under another name.
var javaNames = map[string]string{
	"fetch.max.wait.ms":    "fetch.wait.max.ms",
	"receive.buffer.bytes": "socket.receive.buffer.bytes",
	"send.buffer.bytes":    "socket.send.buffer.bytes",
}

// javaValues maps the values that librdkafka writes differently, or takes only up to a limit.
var javaValues = map[string]struct{ java, own string }{
	"socket.receive.buffer.bytes": {"-1", "0"},
	"socket.send.buffer.bytes":    {"-1", "0"},
	"connections.max.idle.ms":     {"-1", "0"},
	"fetch.min.bytes":             {"0", "1"},
	"batch.size":                  {"0", "1"},
	"max.poll.interval.ms":        {"2147483647", "86400000"},
	"retry.backoff.ms":            {"0", "1"},
	"client.dns.lookup":           {"default", "use_all_dns_ips"},
}

// withoutEffect are properties of Java's clients and of its serializers, with what does their work here. In a
// properties file, which other programs may share, they are passed over. In kafka.properties they are refused.
var withoutEffect = []struct {
	names   *regexp.Regexp
	instead string
}{
	{regexp.MustCompile(`^max\.poll\.records$`), ", and set batch.max_records or concurrency.max"},
	{regexp.MustCompile(`^(?:key|value)\.deserializer$|^specific\.(?:avro|protobuf)\.|^spring\.(?:json|deserializer)\.`), ", and set decode.key and decode.value"},
	{regexp.MustCompile(`^(?:schema\.registry|basic\.auth|bearer\.auth|apicurio)\.`), ", and set decode.registry"},
	{regexp.MustCompile(`^(?:max\.request\.size|buffer\.memory.*|max\.block\.ms)$`), ", and see publish.max_request"},
	{regexp.MustCompile(`^(?:(?:key|value)\.(?:serializer|subject\.name\.strategy)|auto\.register\.schemas|use\.latest\.version|` +
		`interceptor\.classes|metric\.reporters|metrics\..+|auto\.include\.jmx\.reporter|confluent\.monitoring\..+|config\.providers.*|` +
		`default\.api\.timeout\.ms|exclude\.internal\.topics|internal\.(?:leave|throw)\..+|share\..+|bootstrap\.resolve\.timeout\.ms|` +
		`metadata\.(?:max\.idle\.ms|cluster\.check\.enable)|socket\.connection\.setup\.timeout\.max\.ms|compression\.\w+\.level|` +
		`partitioner\.(?:adaptive|availability|rack)\..+|security\.providers|` +
		`ssl\.(?:protocol|enabled\.protocols|provider|(?:key|trust)manager\.algorithm|secure\.random\.implementation)|` +
		`sasl\.login\.(?:connect|read|refresh|retry)\..+|sasl\.kerberos\.ticket\..+|` +
		`sasl\.oauthbearer\.(?:clock|expected|header|jwks|jwt|allow|scope\.claim)\..+)$`), ""},
}

// translateTuning reads the rest of what Java's clients write differently.
func (t *translator) translateTuning() {
	for java, name := range javaNames {
		if p, ok := t.given[java]; ok {
			if own, both := t.given[name]; both && own.origin == "" {
				p = own
			}
			t.take(java)
			t.replace(p, name, p.value)
		}
	}
	brokerAssigns := strings.EqualFold(t.value("group.protocol"), "consumer")
	for name, p := range t.given {
		if value, ok := javaValues[name]; ok && p.value == value.java {
			t.replace(p, p.name, value.own)
		}
		// Providers' files set these for everyone.
		if brokerAssigns && p.origin != "" && slices.Contains(ClassicOnly, name) {
			t.passOver(name)
		}
		for _, idle := range withoutEffect {
			switch {
			case !idle.names.MatchString(name):
			case p.origin == "":
				t.refuse(p, "has no effect here; remove it%s", idle.instead)
			default:
				t.passOver(name)
			}
		}
	}
	if p, ok := t.given[assignorsProperty]; ok {
		t.translateAssignors(p)
	}
	if strings.HasSuffix(t.value("partitioner.class"), ".DefaultPartitioner") {
		t.take("partitioner.class")
	}
	if strings.EqualFold(t.value("partitioner.ignore.keys"), "false") {
		t.take("partitioner.ignore.keys")
	}
}

// ClassicOnly are the properties that librdkafka refuses with group.protocol=consumer, where the broker decides them.
var ClassicOnly = []string{"session.timeout.ms", "heartbeat.interval.ms", assignorsProperty, "group.protocol.type"}

const cooperativeSticky = "cooperative-sticky"

var (
	assignors     = map[string]string{"range": "range", "roundrobin": "roundrobin", "cooperativesticky": cooperativeSticky}
	assignorClass = regexp.MustCompile(`^(?:org\.apache\.kafka\.clients\.consumer\.)?(\w+)Assignor$`)
)

// translateAssignors leaves a list that librdkafka takes. It would look at the list only when the consumer is made.
func (t *translator) translateAssignors(p property) {
	var names []string
	// Java's clients log the list as [class a.B, class a.C].
	for _, item := range splitList(strings.ReplaceAll(strings.Trim(p.value, "[]"), "class ", "")) {
		class := assignorClass.FindStringSubmatch(item)
		if class != nil {
			item = class[1]
		}
		name := assignors[separators.Replace(strings.ToLower(item))]
		switch {
		case name == "":
			t.refuse(p, "names an assignor that librdkafka does not have; write %s, or range or roundrobin to join members that use those", cooperativeSticky)
			return
		case len(names) == 0 || (name == cooperativeSticky) == (names[0] == cooperativeSticky):
			names = append(names, name)
		case class == nil:
			t.refuse(p, "mixes eager and cooperative assignors, which librdkafka cannot offer together; write %s alone, or %s alone", names[0], name)
			return
		}
		// Java's clients may mix the two kinds, and a group of them uses the first.
	}
	if len(names) == 0 {
		t.take(assignorsProperty)
		return
	}
	t.replace(p, p.name, strings.Join(names, ","))
}
