package config

import (
	"maps"
	"slices"
	"strings"
)

// registrySignIn is the properties of Confluent's and Apicurio's serializers that say how to sign in to a registry.
type registrySignIn struct {
	userInfo, username, password, token              property
	tokenURL, clientID, clientSecret, scope, cluster property
	pool                                             property
}

// takeRegistry returns the way to fill in a schema registry from the properties of its serializers.
func (t *translator) takeRegistry() func(into *Registry, path string) {
	address := t.takeAnyFromFile("schema.registry.url", "apicurio.registry.url")
	useID := t.takeAnyFromFile("apicurio.registry.use-id")
	signIn := registrySignIn{
		userInfo:     t.takeAnyFromFile("basic.auth.user.info", "schema.registry.basic.auth.user.info"),
		username:     t.takeAnyFromFile("apicurio.registry.auth.username", "apicurio.auth.username"),
		password:     t.takeAnyFromFile("apicurio.registry.auth.password", "apicurio.auth.password"),
		token:        t.takeAnyFromFile("bearer.auth.token"),
		tokenURL:     t.takeAnyFromFile("bearer.auth.issuer.endpoint.url", "apicurio.registry.auth.service.token.endpoint", "apicurio.auth.service.token.endpoint"),
		clientID:     t.takeAnyFromFile("bearer.auth.client.id", "apicurio.registry.auth.client.id", "apicurio.auth.client.id"),
		clientSecret: t.takeAnyFromFile("bearer.auth.client.secret", "apicurio.registry.auth.client.secret", "apicurio.auth.client.secret"),
		scope:        t.takeAnyFromFile("bearer.auth.scope", "apicurio.registry.auth.client.scope", "apicurio.auth.client.scope"),
		cluster:      t.takeAnyFromFile("bearer.auth.logical.cluster"),
		pool:         t.takeAnyFromFile("bearer.auth.identity.pool.id"),
	}
	t.takeAnyFromFile("basic.auth.credentials.source", "bearer.auth.credentials.source")
	return func(into *Registry, path string) {
		if address.value == "" {
			return
		}
		// Any of a registry's addresses serves all of its schemas.
		into.URL, _, _ = strings.Cut(address.value, ",")
		t.place(path+".url", address)
		if useID.value != "" && into.ApicurioID == "" {
			into.ApicurioID = strings.TrimSuffix(useID.value, "Id")
			t.place(path+".apicurio_id", useID)
		}
		if !into.Username.IsSet() && !into.Token.IsSet() && into.OIDC == nil {
			t.fillSignIn(into, path, &signIn)
		}
	}
}

func (t *translator) fillSignIn(into *Registry, path string, s *registrySignIn) {
	switch username, password, hasUserInfo := strings.Cut(s.userInfo.value, ":"); {
	case hasUserInfo:
		into.Username, into.Password = t.credential(s.userInfo, username), t.credential(s.userInfo, password)
	case s.tokenURL.value != "":
		into.OIDC = &OIDC{
			TokenURL: s.tokenURL.value, ClientID: s.clientID.value, ClientSecret: t.credential(s.clientSecret, s.clientSecret.value), Scope: s.scope.value,
		}
		t.place(path+".oidc", s.tokenURL)
		into.OIDC.Extensions = map[string]string{"logicalCluster": s.cluster.value, "identityPoolId": s.pool.value}
		maps.DeleteFunc(into.OIDC.Extensions, func(_, value string) bool { return value == "" })
	case s.token.value != "":
		into.Token = t.credential(s.token, s.token.value)
	case s.username.value != "":
		into.Username, into.Password = t.credential(s.username, s.username.value), t.credential(s.password, s.password.value)
	}
}

// takeAnyFromFile takes all of the named properties that the file has, and returns the first. Its value is empty if there is none.
func (t *translator) takeAnyFromFile(names ...string) (first property) {
	for _, name := range slices.Backward(names) {
		if p, ok := t.takeFromFile(name); ok {
			first = p
		}
	}
	return first
}
