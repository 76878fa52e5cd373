package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// brokerForm is what Kafka's clients take: the protocol and the port may be left out.
var brokerForm = regexp.MustCompile(`^(?:(?i:(plaintext|ssl|sasl_plaintext|sasl_ssl))://)?(?:[\w.-]+|\[[\w:.%]+\])(?::(\d+))?$`)

const noKerberos = "asks for Kerberos, which is not built in; use a listener with SCRAM, OAUTHBEARER or mutual TLS"

func (k *Kafka) check(s section) {
	s.refuse(len(k.Brokers) == 0, "brokers", "is required; list the brokers, as in localhost:9092")
	for i, broker := range k.Brokers {
		k.checkBroker(s, index("brokers", i), broker)
	}
	k.TLS.check(s.at("tls"))
	s.refuse(k.TLS != nil && k.TLS.ServerName != "", "tls.server_name",
		"cannot apply to Kafka, where each broker's certificate must carry that broker's name; remove it")
	k.SASL.check(s.at("sasl"))
	for _, name := range slices.Sorted(maps.Keys(k.Properties)) {
		k.checkProperty(s.at("properties"), name)
	}
	k.checkLoginProperties(s.at("properties"))
	if ask := s.r.source.CheckProperties; ask != nil && !s.r.failed() {
		name, err := ask(*k)
		s.refuse(err != nil, strings.TrimSuffix("properties."+name, "."), "%v", err)
	}
}

func (k *Kafka) checkBroker(s section, key, broker string) {
	m := brokerForm.FindStringSubmatch(broker)
	ok := m != nil
	if ok && m[2] != "" {
		port, inRange := parsePort(m[2])
		ok = inRange && port != 0
	}
	if s.refuse(!ok, key, "%s is not a broker's address; write HOST:PORT, as in localhost:9092", quote(broker)) {
		return
	}
	// To Kafka's clients the protocol in an address turns nothing on.
	protocol := strings.ToUpper(m[1])
	encrypted, signedIn := k.Security()
	var missing []string
	if strings.HasSuffix(protocol, "SSL") && !encrypted {
		missing = append(missing, "kafka.tls: true")
	}
	if strings.HasPrefix(protocol, "SASL") && !signedIn {
		missing = append(missing, "kafka.sasl with its mechanism and credentials")
	}
	s.refuse(len(missing) > 0, key, "%s:// needs %s; add that, or give the provider's client.properties with --properties", protocol, strings.Join(missing, " and "))
}

// checkLoginProperties refuses a sign-in by librdkafka's own properties that lacks a part.
func (k *Kafka) checkLoginProperties(s section) {
	if _, signedIn := k.Security(); !signedIn || k.SASL != nil {
		return
	}
	const key, asks = "security.protocol", "asks for SASL, but "
	has := func(name string) bool { return k.Properties[name] != "" }
	switch mechanism := cmp.Or(k.Properties["sasl.mechanism"], k.Properties["sasl.mechanisms"]); mechanism {
	case "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512":
		s.refuse(!has("sasl.username") || !has("sasl.password"), key, asks+"there are no credentials; add sasl.username and sasl.password, or set kafka.sasl")
	case "OAUTHBEARER":
		s.refuse(!has("sasl.oauthbearer.method") && !has("enable.sasl.oauthbearer.unsecure.jwt"), key,
			asks+"there is no source of tokens; set kafka.sasl.oidc or kafka.sasl.token, or add sasl.oauthbearer.method=oidc")
	case "GSSAPI":
		// The client says whether this build has it.
	case "AWS_MSK_IAM":
		s.refuse(true, key, asks+"sasl.jaas.config is missing; set kafka.sasl.mechanism: %s", MSKIAM)
	default:
		s.refuse(!has("sasl.kerberos.keytab"), key, asks+"no known mechanism is named; add sasl.mechanism with PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER, or set kafka.sasl")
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
	if s.refuse(a.Mechanism == "gssapi", "mechanism", noKerberos) {
		return
	}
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
	name string
	// safe are the values that say what Pushka sets anyway. People carry them over from other consumers.
	safe []string
	why  string
}

var (
	saysTrue  = []string{"true", "t", "1"}
	saysFalse = []string{"false", "f", "0"}

	guardedProperties = []guardedProperty{
		{"enable.auto.commit", saysFalse, "would commit records that the app has not finished; remove it"},
		{"enable.auto.offset.store", saysFalse, "would count records as finished when they are fetched; remove it"},
		{"offset.store.method", []string{"broker"}, "would keep offsets from the rest of the group; remove it"},
		{"isolation.level", []string{"read_committed"}, "would deliver the records of aborted transactions; remove it"},
		{"auto.offset.reset", nil, "could skip records; remove it, and set the subscription's start"},
		{"enable.partition.eof", saysTrue, "would keep lag from reaching 0 after a transaction; remove it"},
		{"group.id", nil, "is the subscription's to say; remove it, and set the subscription's group"},
		{"group.protocol.type", []string{"consumer"}, "would hide the group's members from Kafka's tools and Pushka's; remove it"},
		{"bootstrap.servers", nil, "would contradict kafka.brokers; list the brokers there"},
		{"acks", []string{"all", "-1"}, "could lose a dead letter that the broker has confirmed; remove it"},
		{"enable.idempotence", saysTrue, "would let retries repeat and reorder produced records; remove it"},
		{"queuing.strategy", []string{"fifo"}, "would reorder produced records; remove it"},
		{"delivery.report.only.error", saysFalse, "would hide the broker's confirmations; remove it"},
		{"transactional.id", nil, "would make every write fail, for Pushka opens no transactions; remove it"},
		{"partitioner", []string{"murmur2_random"}, "would put keys on other partitions than Java's producer does; remove it"},
		{"partitioner.class", nil, "is Java code, and keys go where Java's default partitioner puts them; remove it"},
		{"allow.auto.create.topics", saysFalse, "would turn a mistyped name into a topic with the wrong retention; remove it"},
	}
)

var (
	numericProperty = regexp.MustCompile(`\.(?:ms|k?bytes|messages|size|seconds)$`)
	isNumber        = regexp.MustCompile(`^-?\d+(?:\.\d+)?$`).MatchString
)

// checkProperty never shows the value: any property may hold a secret.
func (k *Kafka) checkProperty(s section, name string) {
	value := strings.ToLower(k.Properties[name])
	for _, guarded := range guardedProperties {
		s.refuse(guarded.name == CanonicalProperty(name) && !slices.Contains(guarded.safe, value), name, "%s", guarded.why)
	}
	s.refuse(strings.HasPrefix(name, "go.") || name == "default.topic.config", name, "belongs to the Go client, which Pushka sets up itself; remove it")
	// librdkafka reads as many digits as there are, so 30s would be 30 ms, and 50MB 50 bytes.
	s.refuse(numericProperty.MatchString(name) && !isNumber(value), name, "takes a bare number, with no unit or comment; write one such as 30000")
	if name == "security.protocol" {
		s.refuse(k.TLS != nil && !strings.HasSuffix(value, "ssl"), name, "turns off the TLS that kafka.tls asks for; remove it")
		s.refuse(k.SASL != nil && !strings.HasPrefix(value, "sasl"), name, "turns off the sign-in that kafka.sasl asks for; remove it")
	}
}
