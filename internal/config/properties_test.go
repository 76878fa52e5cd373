package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/pushka-sidecar/pushka/internal/config"
)

const (
	plainLogin = `sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required `
	scramLogin = `sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required `
	tokenLogin = `sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required `
	// secured is lines 1 and 2 of a file.
	secured = "bootstrap.servers=a:9092,b:9092\nsecurity.protocol=SASL_SSL\n"

	confluentCloud = `# Required connection configs for Kafka producer, consumer, and admin
` + secured + plainLogin + `username='KEY' password='a+b/c=';
sasl.mechanism=PLAIN
# Required for correctness in Apache Kafka clients prior to 2.6
client.dns.lookup=use_all_dns_ips
session.timeout.ms=45000
acks=all
schema.registry.url=https://registry.example.com
basic.auth.credentials.source=USER_INFO
basic.auth.user.info=SRKEY:sr:secret
`
)

// withFile loads a configuration whose kafka section names a properties file, and then has more.
func withFile(t *testing.T, properties, more, subscription string) (*config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "client.properties")
	if err := os.WriteFile(path, []byte(properties), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Parse("pushka.yaml", fmt.Appendf(nil,
		"kafka: {properties_file: %q, %s}\nsubscriptions: [{topics: t, target: {url: 'http://app'}, %s}]", path, more, subscription))
}

func kafkaOf(t *testing.T, properties, more string) config.Kafka {
	t.Helper()
	cfg, err := withFile(t, properties, more, "group: g")
	if err != nil {
		t.Fatal(err)
	}
	cfg.Kafka.PropertiesFile = ""
	return cfg.Kafka
}

func text(s string) config.Secret { return config.Secret{Text: s} }

func password(mechanism, username, password string) *config.SASL {
	return &config.SASL{Mechanism: mechanism, Username: text(username), Password: text(password)}
}

// pairs reads properties that are written as "a=1 b=2".
func pairs(list string) map[string]string {
	properties := map[string]string{}
	for pair := range strings.FieldsSeq(list) {
		name, value, _ := strings.Cut(pair, "=")
		properties[name] = value
	}
	return properties
}

func TestTheFilesThatProvidersHandOutAreRead(t *testing.T) {
	t.Setenv("KAFKA_PASSWORD", "from-env")
	const tls = "security.protocol=SASL_SSL "
	oidc := func(o config.OIDC) *config.SASL {
		o.TokenURL, o.ClientID, o.ClientSecret = "https://idp/token", "id", text("s")
		return &config.SASL{Mechanism: config.OAuthBearer, OIDC: &o}
	}
	for name, c := range map[string]struct {
		file, properties string
		want             config.Kafka
	}{
		"Confluent Cloud": {confluentCloud, tls + "client.dns.lookup=use_all_dns_ips session.timeout.ms=45000 acks=all",
			config.Kafka{SASL: password(config.Plain, "KEY", "a+b/c=")}},
		"Confluent Cloud for librdkafka": {"[default]\n" + secured + "sasl.mechanisms=plain\nsasl.username=KEY\nsasl.password=a\\tb\\\nclient.id=x",
			tls + `sasl.mechanisms=PLAIN sasl.username=KEY sasl.password=a\tb\ client.id=x`, config.Kafka{}},
		"Confluent Cloud with OAuth": {secured + `sasl.mechanism=OAUTHBEARER
sasl.oauthbearer.token.endpoint.url=https://idp/token
sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler
sasl.login.connect.timeout.ms=15000
` + tokenLogin + `\
    clientId='id' scope='kafka' clientSecret='s' \
    extension_logicalCluster='lkc-1' extension_identityPoolId='pool-1';`, tls,
			config.Kafka{SASL: oidc(config.OIDC{Scope: "kafka", Extensions: pairs("logicalCluster=lkc-1 identityPoolId=pool-1")}), Unused: []string{"sasl.login.connect.timeout.ms"}}},
		"Confluent Cloud with OAuth for librdkafka": {secured + `sasl.mechanisms=OAUTHBEARER
sasl.oauthbearer.method=oidc
sasl.oauthbearer.client.id=id
sasl.oauthbearer.client.secret=s
sasl.oauthbearer.token.endpoint.url=https://idp/token
sasl.oauthbearer.extensions=logicalCluster=lkc-1,identityPoolId=pool-1`, tls + "sasl.mechanisms=OAUTHBEARER",
			config.Kafka{SASL: oidc(config.OIDC{Extensions: pairs("logicalCluster=lkc-1 identityPoolId=pool-1")})}},
		"MSK": {secured + `ssl.truststore.location = /tmp/kafka.client.truststore.jks
sasl.mechanism = AWS_MSK_IAM
sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required awsRoleArn="arn:aws:iam::1:role/r" awsStsRegion="us-west-2" awsDebugCreds=true;
sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler`, tls,
			config.Kafka{SASL: &config.SASL{Mechanism: config.MSKIAM, RoleARN: "arn:aws:iam::1:role/r"}, TrustStore: config.Store{File: "/tmp/kafka.client.truststore.jks"}}},
		"MSK over OAUTHBEARER": {secured + "sasl.mechanism=OAUTHBEARER\n" + tokenLogin + `;
sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler`, tls, config.Kafka{SASL: &config.SASL{Mechanism: config.MSKIAM}}},
		"Aiven": {`bootstrap.servers=a:9092,b:9092
security.protocol=SSL
ssl.protocol=TLS
ssl.keystore.type=PKCS12
ssl.keystore.location=client.keystore.p12
ssl.keystore.password=k
ssl.key.password=k
ssl.truststore.location=client.truststore.jks
ssl.truststore.password=t
ssl.truststore.type=JKS
ssl.endpoint.identification.algorithm=`, "security.protocol=SSL ssl.keystore.location=client.keystore.p12 ssl.keystore.password=k ssl.key.password=k ssl.endpoint.identification.algorithm=none",
			config.Kafka{TrustStore: config.Store{File: "client.truststore.jks", Password: text("t")}, Unused: []string{"ssl.protocol"}}},
		"Event Hubs": {secured + "sasl.mechanism=PLAIN\nmax.request.size=1000000\n" + plainLogin + `username="$ConnectionString" password="Endpoint=sb://n/;SharedAccessKey=k=";`, tls,
			config.Kafka{SASL: password(config.Plain, "$ConnectionString", "Endpoint=sb://n/;SharedAccessKey=k="), Unused: []string{"max.request.size"}}},
		"Redpanda": {secured + "sasl.mechanism=SCRAM-SHA-256\n" + scramLogin + `username="u" password="${env:KAFKA_PASSWORD}${";`, tls,
			config.Kafka{SASL: password(config.ScramSHA256, "u", "from-env${")}},
		"Strimzi with OAuth": {secured + "sasl.mechanism=OAUTHBEARER\nsasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n" + tokenLogin +
			`oauth.client.id="id" oauth.client.secret="s" oauth.token.endpoint.uri="https://idp/token" oauth.audience="kafka" oauth.ssl.truststore.type="PEM" oauth.ssl.truststore.location="/ca.crt";`,
			tls, config.Kafka{SASL: oidc(config.OIDC{Audience: "kafka", CAFile: "/ca.crt", Extensions: map[string]string{}})}},
		"a token file": {secured + "sasl.oauthbearer.token.endpoint.url=file:///run/token\n" + tokenLogin + ";", tls,
			config.Kafka{SASL: &config.SASL{Mechanism: config.OAuthBearer, Token: config.Secret{File: "/run/token"}}}},
		"Spring": {`server.port=8080
spring.kafka.consumer.client-id=consumer
spring.kafka.clientId=common
spring.kafka.bootstrap-servers=${UNSET_BROKERS:a:9092,b:9092}
spring.kafka.security.protocol=SASL_SSL
spring.kafka.properties[sasl.mechanism]=SCRAM-SHA-512
spring.kafka.properties.` + scramLogin + `username="u" password="${KAFKA_PASSWORD}";
spring.kafka.ssl.trust-store-location=file:/ca.p12
spring.kafka.consumer.fetch-max-wait=1s
spring.kafka.consumer.isolation-level=READ-COMMITTED
spring.kafka.consumer.max-poll-records=50
spring.kafka.producer.batch-size=16KB
spring.kafka.listener.ack-mode=manual`, tls + "client.id=consumer fetch.wait.max.ms=1000 isolation.level=read_committed batch.size=16384",
			config.Kafka{SASL: password(config.ScramSHA512, "u", "from-env"), TrustStore: config.Store{File: "/ca.p12"}, Unused: []string{"max.poll.records", "spring.kafka.listener.ack-mode"}}},
		"a Java application": {`bootstrap.servers=a\:9092, b\:9092
key.deserializer=org.apache.kafka.common.serialization.StringDeserializer
enable.auto.commit=false
receive.buffer.bytes=-1
max.poll.interval.ms=2147483647
client.rack=
partition.assignment.strategy=org.apache.kafka.clients.consumer.RangeAssignor,org.apache.kafka.clients.consumer.CooperativeStickyAssignor`,
			"enable.auto.commit=false socket.receive.buffer.bytes=0 max.poll.interval.ms=86400000 partition.assignment.strategy=range",
			config.Kafka{Unused: []string{"key.deserializer"}}},
	} {
		t.Run(name, func(t *testing.T) {
			c.want.Brokers, c.want.Properties = []string{"a:9092", "b:9092"}, pairs(c.properties)
			equal(t, "kafka", kafkaOf(t, c.file, ""), c.want)
		})
	}
}

func TestAPropertiesFileMayBeSavedOnWindows(t *testing.T) {
	utf16LE := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(confluentCloud)) {
		utf16LE = append(utf16LE, byte(unit), byte(unit>>8))
	}
	for _, file := range []string{"\ufeff" + strings.ReplaceAll(confluentCloud, "\n", " \r\n"), string(utf16LE)} {
		equal(t, "kafka", kafkaOf(t, file, ""), kafkaOf(t, confluentCloud, ""))
	}
}

func TestJavasPropertiesMayBePastedIntoTheConfiguration(t *testing.T) {
	got := parse(t, inKafka(`properties:
    security.protocol: SASL_SSL
    sasl.jaas.config: >
      org.apache.kafka.common.security.plain.PlainLoginModule required
      username="u" password="p";
    fetch.max.wait.ms: 20
    ssl.truststore.certificates: -----BEGIN CERTIFICATE----- AB CD -----END CERTIFICATE-----
    partition.assignment.strategy: org.apache.kafka.clients.consumer.CooperativeStickyAssignor`)).Kafka
	want := pairs("security.protocol=SASL_SSL fetch.wait.max.ms=20 partition.assignment.strategy=cooperative-sticky")
	want["ssl.ca.pem"] = "-----BEGIN CERTIFICATE-----\nABCD\n-----END CERTIFICATE-----\n"
	equal(t, "properties", got.Properties, want)
	equal(t, "sasl", got.SASL, password(config.Plain, "u", "p"))
}

func TestTheFileFillsInWhatTheConfigurationLeavesOut(t *testing.T) {
	file := confluentCloud + "group.id=java\nauto.offset.reset=latest\nqueue.buffering.max.ms=5\nenable.auto.commit=true\n"
	filled, err := withFile(t, file, "properties: {enable.auto.commit: false}", "decode: {value: schema_registry}")
	if err != nil {
		t.Fatal(err)
	}
	sub := filled.Subscriptions[0]
	equal(t, "group", sub.Group+" "+sub.DeadLetter.Topic, "java java.dlq")
	equal(t, "start", sub.Start, config.Start{Latest: true})
	equal(t, "registry", sub.Decode.Registry, config.Registry{URL: "https://registry.example.com", Username: text("SRKEY"), Password: text("sr:secret")})

	own, err := withFile(t, file, "brokers: own, sasl: {mechanism: plain, username: u, password: p}, properties: {enable.auto.commit: false, linger.ms: 9, group.protocol: consumer}",
		"group: own, start: earliest, decode: {value: schema_registry, registry: {url: 'http://own'}}")
	if err != nil {
		t.Fatal(err)
	}
	sub = own.Subscriptions[0]
	equal(t, "brokers and group", []string{own.Kafka.Brokers[0], sub.Group}, []string{"own", "own"})
	equal(t, "start", sub.Start, config.Start{})
	equal(t, "registry", sub.Decode.Registry, config.Registry{URL: "http://own"})
	equal(t, "sasl", own.Kafka.SASL, password(config.Plain, "u", "p"))
	equal(t, "properties", own.Kafka.Properties,
		pairs("security.protocol=SASL_SSL client.dns.lookup=use_all_dns_ips acks=all enable.auto.commit=false linger.ms=9 group.protocol=consumer"))
}

func wantError(t *testing.T, err error, pattern string) {
	t.Helper()
	want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + ".*$")
	if err == nil || !want.MatchString(err.Error()) || strings.Contains(err.Error(), secret) {
		t.Errorf(" got: %v\nwant: %s", err, pattern)
	}
}

func TestALineThatCannotBeFollowedIsRefusedWithWhatToWrite(t *testing.T) {
	const login, broker = `username="u" password="` + secret + `";`, "bootstrap.servers=a\n"
	for file, want := range map[string]string{
		broker + "enable.auto.commit=true":   "2: enable.auto.commit: would commit*remove it",
		broker + "partitioner.class=com.x.P": "2: partitioner.class: is Java code",
		broker + "session.timeout.ms=45s":    "2: session.timeout.ms: takes a bare number",
		broker + `group.id="orders"`:         "2: group.id: is in quotes*remove them",
		broker + "auto.offset.reset=none":    "2: auto.offset.reset: *write earliest or latest",
		broker + plainLogin + login:          "2: sasl.jaas.config: needs a security.protocol*SASL_SSL",
		"bootstrap.servers=SASL_SSL://a:1":   "1: bootstrap.servers: SASL_SSL:// needs kafka.tls: true and kafka.sasl",
		secured:                              "2: security.protocol: asks for SASL, but no known mechanism",
		secured + "sasl.mechanism=PLAIN":     "2: security.protocol: *add sasl.username and sasl.password",
		secured + scramLogin + login:         "3: sasl.jaas.config: needs a sasl.mechanism",
		secured + tokenLogin + ";":           "3: sasl.jaas.config: needs clientId",

		secured + plainLogin + "\n" + login:                                                 `3: sasl.jaas.config: *end a line that goes on with \`,
		secured + plainLogin + "password=“" + secret + "”;":                                 "3: sasl.jaas.config: *straight quotes",
		secured + plainLogin + `tokenauth="true" ` + login:                                  "3: sasl.jaas.config: has the option tokenauth",
		secured + plainLogin + `username='{{ CLUSTER_API_KEY }}' password='p';`:             "3: sasl.jaas.config: still has a template's placeholder",
		secured + plainLogin + `username="u" password="${file:/s:` + secret + `}";`:         "3: sasl.jaas.config: the config provider file*{file: PATH}",
		secured + plainLogin + `username="u" password="${PUSHKA_TEST_UNSET}";`:              "3: sasl.jaas.config: *PUSHKA_TEST_UNSET is not set",
		secured + "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required;": "3: sasl.jaas.config: asks for Kerberos",
		secured + tokenLogin + ";\nsasl.login.callback.handler.class=com.x.Azure":           "4: sasl.login.callback.handler.class: is Java code*kafka.sasl.oidc",
		"spring.kafka.ssl.trust-store-location=classpath:ca.jks":                            "1: spring.kafka.ssl.trust-store-location: *write file:/PATH",
	} {
		_, err := withFile(t, file, "", "group: g")
		wantError(t, err, "*client.properties:"+want)
	}
	_, err := withFile(t, "spring:\n  kafka:\n    bootstrap-servers: a", "", "group: g")
	wantError(t, err, "pushka.yaml:1: kafka.properties_file: *is YAML*spring.kafka.bootstrap-servers=")
}

func TestWhatIsPastedFromAnotherClientIsRefusedWithWhatToWrite(t *testing.T) {
	broker := func(address, more string) string {
		return strings.Replace(inKafka(more), "localhost:9092", `"`+address+`"`, 1)
	}
	strategy := func(value string) string { return inKafka("properties:\n    partition.assignment.strategy: " + value) }
	const login = "sasl: {mechanism: plain, username: u, password: p}"
	for file, want := range map[string]string{
		broker("SASL_SSL://a:1", ""):                    "3: kafka.brokers[0]: SASL_SSL:// needs kafka.tls: true and kafka.sasl",
		broker("sasl_ssl://a:1", login):                 "3: kafka.brokers[0]: SASL_SSL:// needs kafka.tls: true;",
		broker("SASL_SSL://a:1", "tls: true"):           "3: kafka.brokers[0]: SASL_SSL:// needs kafka.sasl",
		broker("SSL://a:1", ""):                         "3: kafka.brokers[0]: SSL:// needs kafka.tls: true;",
		strategy("sticky"):                              "3: kafka.properties.partition.assignment.strategy: *write cooperative-sticky",
		strategy("com.example.OwnAssignor"):             "3: *write cooperative-sticky",
		strategy("range,cooperative-sticky"):            "3: *write range alone, or cooperative-sticky alone",
		inKafka("properties: {max.poll.records: 9}"):    "2: kafka.properties.max.poll.records: has no effect*batch.max_records",
		inKafka("properties: {fetch.max.bytes: 50MB}"):  "2: kafka.properties.fetch.max.bytes: takes a bare number",
		inKafka("properties: {schema.registry.url: x}"): "2: *set decode.registry",
		inKafka("properties: client.properties"):        "2: kafka.properties: *write properties_file: PATH",
		inKafka("properties_file: /absent"):             "2: kafka.properties_file: open /absent",
		inKafka("bootstrap-servers: a"):                 "2: kafka.bootstrap-servers: unknown key; write kafka.brokers",
		inKafka("sasl: {mechanism: GSSAPI}"):            "2: kafka.sasl.mechanism: asks for Kerberos",
		minimal + "    auto_offset_reset: latest":       "8: *write the subscription's start",
		confluentCloud:                                  "1: this is a properties file*--properties",
	} {
		_, err := config.Parse("pushka.yaml", []byte(file))
		wantError(t, err, "pushka.yaml:"+want)
	}
}
