package config_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/config"
)

func TestARegistryIsFilledInFromItsSerializersProperties(t *testing.T) {
	const confluent, apicurio = "https://registry", "https://registry/apis/registry/v3"
	grant := func(extensions map[string]string) *config.OIDC {
		return &config.OIDC{TokenURL: "https://idp/token", ClientID: "id", ClientSecret: text("s"), Scope: "read", Extensions: extensions}
	}
	for name, c := range map[string]struct {
		properties, own string
		want            config.Registry
	}{
		"Confluent's OAuth": {
			properties: "schema.registry.url=" + confluent + ` bearer.auth.credentials.source=OAUTHBEARER bearer.auth.issuer.endpoint.url=https://idp/token
				bearer.auth.client.id=id bearer.auth.client.secret=s bearer.auth.scope=read bearer.auth.logical.cluster=lsrc-1 bearer.auth.identity.pool.id=pool-1`,
			want: config.Registry{URL: confluent, OIDC: grant(map[string]string{"logicalCluster": "lsrc-1", "identityPoolId": "pool-1"})},
		},
		"Confluent's token": {properties: "schema.registry.url=" + confluent + " bearer.auth.token=t", want: config.Registry{URL: confluent, Token: text("t")}},
		"Apicurio's OAuth and kind of id": {
			properties: "apicurio.registry.url=" + apicurio + ` apicurio.registry.use-id=globalId apicurio.registry.auth.service.token.endpoint=https://idp/token
				apicurio.registry.auth.client.id=id apicurio.registry.auth.client.secret=s apicurio.registry.auth.client.scope=read`,
			want: config.Registry{URL: apicurio, ApicurioID: config.GlobalID, OIDC: grant(map[string]string{})},
		},
		"Apicurio 2's password": {
			properties: "apicurio.registry.url=" + apicurio + " apicurio.auth.username=u apicurio.auth.password=p",
			want:       config.Registry{URL: apicurio, Username: text("u"), Password: text("p")},
		},
		"a sign-in of the subscription's own": {
			properties: "schema.registry.url=" + confluent + " basic.auth.user.info=u:p", own: "token: t", want: config.Registry{URL: confluent, Token: text("t")},
		},
	} {
		file := strings.Join(strings.Fields("bootstrap.servers=kafka:9092 "+c.properties), "\n")
		cfg, err := withFile(t, file, "", "group: g, decode: {value: schema_registry, registry: {"+c.own+"}}")
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := cfg.Subscriptions[0].Decode.Registry; !reflect.DeepEqual(got, c.want) || len(cfg.Kafka.Unused) > 0 {
			t.Errorf("%s: got %+v with %+v, and %v unused; want %+v", name, got, got.OIDC, cfg.Kafka.Unused, c.want)
		}
	}
}
