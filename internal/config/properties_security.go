package config

import (
	"cmp"
	"os"
	"regexp"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/config/javafiles"
)

const (
	jaasConfig = "sasl.jaas.config"
	// hostCheck is the one property that Java's clients take empty, to mean "none".
	hostCheck = "ssl.endpoint.identification.algorithm"
)

// placeholder is what providers' consoles and manuals put where a credential belongs.
var placeholder = regexp.MustCompile(`^(?:\{\{.*\}\}|<[\w -]+>)$`)

// credential refuses a value that was copied from a template and never filled in.
func (t *translator) credential(p property, value string) Secret {
	if placeholder.MatchString(value) {
		t.refuse(p, "still has a template's placeholder; write the credential in its place")
	}
	return Secret{Text: value}
}

// translateSASL turns a Java client's sign-in into kafka.sasl. librdkafka's own mostly needs no translation.
func (t *translator) translateSASL() {
	protocol := strings.ToLower(t.value("security.protocol"))
	jaas, isJava := t.given[jaasConfig]
	switch {
	case t.kafka.SASL != nil && isJava && jaas.origin == "":
		t.refuse(jaas, "and kafka.sasl both say how to sign in; keep one")
	case t.kafka.SASL != nil, isJava && (protocol == "ssl" || protocol == "plaintext"):
		// The file's sign-in is outdone, or is turned off, as it would be in Java.
		for name, p := range t.given {
			if strings.HasPrefix(name, "sasl.") && (p.origin != "" || name == jaasConfig) {
				t.passOver(name)
			}
		}
	case isJava:
		t.take(jaasConfig)
		t.kafka.SASL = t.fromJAAS(jaas)
		if a := t.kafka.SASL; a != nil && a.Mechanism != MSKIAM && protocol == "" && t.kafka.TLS == nil {
			t.refuse(jaas, "needs a security.protocol beside it; add SASL_SSL, or SASL_PLAINTEXT to send the credentials in the clear")
		}
	default:
		if p, ok := t.given["sasl.mechanism"]; ok {
			t.replace(p, p.name, strings.ToUpper(p.value))
		}
		for _, name := range []string{"sasl.username", "sasl.password"} {
			t.credential(t.given[name], t.value(name))
		}
		if strings.HasPrefix(protocol, "sasl_") && t.value("sasl.mechanism") == "OAUTHBEARER" {
			t.kafka.SASL = t.fromOwnGrant()
		}
	}
}

// fromOwnGrant takes over librdkafka's client-credentials grant, whose failures would show only as timeouts, and which
// takes no token but a JWT. It returns nil for what only librdkafka does, such as assertions and a directory of CAs.
func (t *translator) fromOwnGrant() *SASL {
	const prefix = "sasl.oauthbearer."
	ca := t.value("https.ca.location")
	if info, err := os.Stat(ca); ca != "" && (err != nil || info.IsDir()) || t.value("https.ca.pem") != "" {
		return nil
	}
	secret := cmp.Or(t.given[prefix+"client.secret"], t.given[prefix+"client.credentials.client.secret"])
	if secret.value == "" || !strings.EqualFold(t.value(prefix+"method"), "oidc") || strings.HasSuffix(t.value(prefix+"grant.type"), "jwt-bearer") {
		return nil
	}
	setting := func(name string) string {
		p, _ := t.take(prefix + name)
		return p.value
	}
	t.place("kafka.sasl", t.given[prefix+"method"])
	t.take(secret.name)
	setting("method")
	o := &OIDC{
		TokenURL: setting("token.endpoint.url"), ClientID: cmp.Or(setting("client.id"), setting("client.credentials.client.id")),
		ClientSecret: t.credential(secret, secret.value), Scope: setting("scope"), CAFile: ca, Extensions: map[string]string{},
	}
	if o.TokenURL == "" || o.ClientID == "" {
		t.refuse(secret, "needs %[1]sclient.id and %[1]stoken.endpoint.url beside it", prefix)
	}
	for _, pair := range splitList(setting("extensions")) {
		name, value, _ := strings.Cut(pair, "=")
		o.Extensions[name] = value
	}
	return &SASL{Mechanism: OAuthBearer, OIDC: o}
}

// translateTLS reads the ways in which Java's clients are given certificates.
func (t *translator) translateTLS() {
	location, _ := t.take("ssl.truststore.location")
	password, _ := t.take("ssl.truststore.password")
	t.kafka.TrustStore = Store{File: location.value, Password: Secret{Text: password.value}}
	// A store's contents show its type.
	t.take("ssl.truststore.type")
	t.take("ssl.keystore.type")
	for java, name := range map[string]string{
		"ssl.truststore.certificates": "ssl.ca.pem", "ssl.keystore.certificate.chain": "ssl.certificate.pem", "ssl.keystore.key": "ssl.key.pem",
	} {
		if p, ok := t.given[java]; ok {
			t.replace(p, name, javafiles.InlinePEM(p.value))
		}
	}
	if p, ok := t.given[hostCheck]; ok && p.value == "" {
		t.replace(p, hostCheck, "none")
	}
}
