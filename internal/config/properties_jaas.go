package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/config/javafiles"
)

// knownHandler is a callback handler whose work Pushka does itself.
var knownHandler = regexp.MustCompile(`\.(?:OAuthBearerLogin|JaasClientOauthLogin|IAMClient|IAMOAuthBearerLogin)CallbackHandler$`)

// login is a JAAS entry, from which options are taken as they are understood.
type login struct {
	javafiles.Login
	jaas property
}

// option takes an option that goes by any of these names.
func (l *login) option(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, l.Options[name])
		delete(l.Options, name)
	}
	return value
}

// fromJAAS returns nil after reporting why the entry cannot be followed.
func (t *translator) fromJAAS(jaas property) *SASL {
	parsed, err := javafiles.ParseLogin(jaas.value)
	if err != nil {
		t.refuse(jaas, "%v", err)
		return nil
	}
	l, usesIAM := &login{parsed, jaas}, parsed.Module == "IAMLoginModule"
	for _, name := range []string{"sasl.login.callback.handler.class", "sasl.client.callback.handler.class"} {
		p, ok := t.take(name)
		if ok && !knownHandler.MatchString(p.value) {
			t.refuse(p, "is Java code, which cannot run here; remove it, and give tokens in kafka.sasl.oidc or kafka.sasl.token")
			return nil
		}
		usesIAM = usesIAM || strings.Contains(p.value, ".IAM")
	}
	mechanism, _ := t.take("sasl.mechanism")
	// A file may be meant for both kinds of client.
	t.passOver("sasl.username")
	t.passOver("sasl.password")
	t.place("kafka.sasl", jaas)

	var a *SASL
	switch {
	case usesIAM:
		a = &SASL{Mechanism: MSKIAM, Profile: l.option("awsProfileName"), RoleARN: l.option("awsRoleArn"), SessionName: l.option("awsRoleSessionName")}
		l.option("awsStsRegion", "awsDebugCreds", "awsMaxRetries", "awsMaxBackOffTimeMs")
	case l.Module == "PlainLoginModule", l.Module == "ScramLoginModule":
		a = t.withPassword(l, foldMechanism(mechanism.value))
	case l.Module == "OAuthBearerLoginModule":
		a = t.withTokens(l)
	case l.Module == "Krb5LoginModule":
		t.refuse(jaas, "%s", noKerberos)
	default:
		t.refuse(jaas, "names a login module that Pushka does not have; remove it, and set kafka.sasl")
	}
	if a != nil && len(l.Options) > 0 {
		t.refuse(jaas, "has the option %s, which Pushka cannot follow; remove it, or set kafka.sasl in place of this property",
			showKey(slices.Min(slices.Collect(maps.Keys(l.Options)))))
	}
	return a
}

func (t *translator) withPassword(l *login, mechanism string) *SASL {
	if mechanism == "" && l.Module == "PlainLoginModule" {
		mechanism = Plain
	}
	a := &SASL{Mechanism: mechanism, Username: t.credential(l.jaas, l.option("username")), Password: t.credential(l.jaas, l.option("password"))}
	l.option("serviceName") // Often copied in, and only for Kerberos.
	switch {
	case !a.Username.IsSet() || !a.Password.IsSet():
		t.refuse(l.jaas, `needs username="…" and password="…"; end a line that goes on with \`)
	case !slices.Contains([]string{Plain, ScramSHA256, ScramSHA512}, mechanism):
		t.refuse(l.jaas, "needs a sasl.mechanism beside it that takes a password; write PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	default:
		return a
	}
	return nil
}

// withTokens reads the options of Apache Kafka's handler and of Strimzi's, whose names begin with oauth.
func (t *translator) withTokens(l *login) *SASL {
	setting := func(name string, options ...string) string {
		p, _ := t.take("sasl.oauthbearer." + name)
		return cmp.Or(p.value, l.option(options...))
	}
	o := &OIDC{
		TokenURL:     setting("token.endpoint.url", "oauth.token.endpoint.uri"),
		ClientID:     t.credential(l.jaas, setting("client.credentials.client.id", "clientId", "oauth.client.id")).Text,
		ClientSecret: t.credential(l.jaas, setting("client.credentials.client.secret", "clientSecret", "oauth.client.secret")),
		Scope:        setting("scope", "scope", "oauth.scope"),
		Audience:     l.option("audience", "oauth.audience"),
	}
	if strings.EqualFold(l.option("ssl.truststore.type", "oauth.ssl.truststore.type"), "PEM") {
		o.CAFile = l.option("ssl.truststore.location", "oauth.ssl.truststore.location")
	}
	token := Secret{Text: l.option("oauth.access.token"), File: l.option("oauth.access.token.location")}
	if strings.HasPrefix(o.TokenURL, "file:") {
		token = Secret{File: filePath(o.TokenURL)}
	}
	if token.IsSet() {
		return &SASL{Mechanism: OAuthBearer, Token: token}
	}
	if o.TokenURL == "" || o.ClientID == "" || !o.ClientSecret.IsSet() {
		t.refuse(l.jaas, `needs clientId="…" and clientSecret="…", and sasl.oauthbearer.token.endpoint.url beside it; or set kafka.sasl.token`)
		return nil
	}
	o.Extensions = map[string]string{}
	for name := range l.Options {
		for _, prefix := range []string{"extension_", "oauth.sasl.extension."} {
			if extension, ok := strings.CutPrefix(name, prefix); ok {
				o.Extensions[extension] = l.option(name)
			}
		}
	}
	return &SASL{Mechanism: OAuthBearer, OIDC: o}
}
