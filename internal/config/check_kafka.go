package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// brokerForm is what librdkafka takes: the protocol and the port may be left out.
var brokerForm = regexp.MustCompile(`^(?i:(?:plaintext|ssl|sasl_plaintext|sasl_ssl)://)?(?:[\w.-]+|\[[\w:.%]+\])(?::(\d+))?$`)

func (k *Kafka) check(s section) {
	s.refuse(len(k.Brokers) == 0, "brokers", "is required; list the brokers, as in localhost:9092")
	for i, broker := range k.Brokers {
		m := brokerForm.FindStringSubmatch(broker)
		ok := m != nil
		if ok && m[1] != "" {
			port, inRange := parsePort(m[1])
			ok = inRange && port != 0
		}
		s.refuse(!ok, index("brokers", i), "%s is not a broker's address; write HOST:PORT, as in localhost:9092", quote(broker))
	}
	k.TLS.check(s.at("tls"))
	s.refuse(k.TLS != nil && k.TLS.ServerName != "", "tls.server_name",
		"cannot apply to Kafka, where each broker's certificate must carry that broker's name; remove it")
	k.SASL.check(s.at("sasl"))
	for _, name := range slices.Sorted(maps.Keys(k.Properties)) {
		k.checkProperty(s.at("properties"), name)
	}
	if ask := s.r.source.CheckProperties; ask != nil && !s.r.failed() {
		name, err := ask(*k)
		s.refuse(err != nil, strings.TrimSuffix("properties."+name, "."), "%v", err)
	}
}

func (a *SASL) check(s section) {
	if a == nil {
		return
	}
	password := []string{"username", "password"}
	takes := map[string][]string{
		Plain: password, ScramSHA256: password, ScramSHA512: password,
		OAuthBearer: {"token", "oidc"},
		MSKIAM:      {"region", "profile", "role_arn", "session_name"},
	}[a.Mechanism]
	if takes == nil {
		s.oneOf("mechanism", a.Mechanism, Plain, ScramSHA256, ScramSHA512, OAuthBearer, MSKIAM)
		return
	}
	for key, set := range map[string]bool{
		"username": a.Username.IsSet(), "password": a.Password.IsSet(),
		"token": a.Token.IsSet(), "oidc": a.OIDC != nil, "region": a.Region != "",
		"profile": a.Profile != "", "role_arn": a.RoleARN != "", "session_name": a.SessionName != "",
	} {
		taken := slices.Contains(takes, key)
		s.refuse(set && !taken, key, "does not apply to the mechanism %s; remove it", a.Mechanism)
		s.refuse(!set && taken && slices.Contains(password, key), key, "is required for %s; give it as text, ${NAME} or {file: PATH}", a.Mechanism)
	}
	s.refuse(a.Mechanism == OAuthBearer && a.Token.IsSet() == (a.OIDC != nil), "mechanism",
		"%s needs one source of tokens; give either token or oidc", OAuthBearer)
	a.OIDC.check(s.at("oidc"))
}

func (o *OIDC) check(s section) {
	if o == nil {
		return
	}
	s.webURL("token_url", o.TokenURL)
	s.refuse(o.ClientID == "", "client_id", "is required; give the id that the identity provider issued")
	s.refuse(!o.ClientSecret.IsSet(), "client_secret", "is required; give it as text, ${NAME} or {file: PATH}")
}

// guardedProperty is a librdkafka property on which a promise rests.
type guardedProperty struct {
	// names are the property and its aliases.
	names []string
	// safe are the values that say what Pushka sets anyway. People carry them over from other consumers.
	safe []string
	why  string
}

var (
	saysTrue  = []string{"true", "t", "1"}
	saysFalse = []string{"false", "f", "0"}

	guardedProperties = []guardedProperty{
		{[]string{"enable.auto.commit", "auto.commit.enable"}, saysFalse, "would commit records that the app has not finished; remove it"},
		{[]string{"enable.auto.offset.store"}, saysFalse, "would count records as finished when they are fetched; remove it"},
		{[]string{"offset.store.method"}, []string{"broker"}, "would keep offsets from the rest of the group; remove it"},
		{[]string{"isolation.level"}, []string{"read_committed"}, "would deliver the records of aborted transactions; remove it"},
		{[]string{"auto.offset.reset"}, nil, "could skip records; remove it, and set the subscription's start"},
		{[]string{"enable.partition.eof"}, saysTrue, "would keep lag from reaching 0 after a transaction; remove it"},
		{[]string{"group.id"}, nil, "is the subscription's to say; remove it, and set the subscription's group"},
		{[]string{"group.protocol.type"}, []string{"consumer"}, "would hide the group's members from Kafka's tools and Pushka's; remove it"},
		{[]string{"bootstrap.servers", "metadata.broker.list"}, nil, "would contradict kafka.brokers; list the brokers there"},
		{[]string{"acks", "request.required.acks"}, []string{"all", "-1"}, "could lose a dead letter that the broker has confirmed; remove it"},
		{[]string{"enable.idempotence"}, saysTrue, "would let retries repeat and reorder produced records; remove it"},
		{[]string{"queuing.strategy"}, []string{"fifo"}, "would reorder produced records; remove it"},
		{[]string{"delivery.report.only.error"}, saysFalse, "would hide the broker's confirmations; remove it"},
		{[]string{"transactional.id"}, nil, "would make every write fail, for Pushka opens no transactions; remove it"},
		{[]string{"partitioner"}, []string{"murmur2_random"}, "would put keys on other partitions than Java's producer does; remove it"},
		{[]string{"allow.auto.create.topics"}, saysFalse, "would turn a mistyped name into a topic with the wrong retention; remove it"},
	}
)

// checkProperty never shows the value: any property may hold a secret.
func (k *Kafka) checkProperty(s section, name string) {
	value := strings.ToLower(k.Properties[name])
	// librdkafka and its Go wrapper take a topic's properties under these prefixes too.
	bare := strings.TrimPrefix(strings.TrimPrefix(name, "{topic}."), "topic.")
	for _, guarded := range guardedProperties {
		s.refuse(slices.Contains(guarded.names, bare) && !slices.Contains(guarded.safe, value), name, "%s", guarded.why)
	}
	s.refuse(strings.HasPrefix(name, "go.") || name == "default.topic.config", name, "belongs to the Go client, which Pushka sets up itself; remove it")
	s.refuse(name == "sasl.jaas.config", name, "is for Java's client; use kafka.sasl")
	s.refuse(strings.HasPrefix(name, "ssl.truststore."), name, "is for Java's client; give a PEM file in kafka.tls.ca_file")
	if name == "security.protocol" {
		s.refuse(k.TLS != nil && !strings.HasSuffix(value, "ssl"), name, "turns off the TLS that kafka.tls asks for; remove it")
		s.refuse(k.SASL != nil && !strings.HasPrefix(value, "sasl"), name, "turns off the sign-in that kafka.sasl asks for; remove it")
	}
}
