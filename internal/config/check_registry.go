package config

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

func (r Registry) check(s section) {
	// Java's clients take a list, which would pass for one URL with a strange path.
	if !s.refuse(strings.Contains(r.URL, ",") && strings.Count(r.URL, "://") > 1, "url", "is a list; give one of its URLs, or that of a load balancer") {
		s.webURL("url", r.URL)
	}
	// Paths are appended to the URL, and it is logged.
	s.refuse(strings.ContainsAny(r.URL, "?#"), "url", "has a query or fragment; end it before the ? or #, and give credentials in the keys beside it")
	s.refuse(r.TLS != nil && strings.HasPrefix(r.URL, "http:"), "tls", "is set, but the URL asks for plain text; remove it, or use https://")
	r.TLS.check(s.at("tls"))

	s.refuse(r.Password.IsSet() && !r.Username.IsSet(), "username", "is required with a password; add it")
	s.refuse(r.Token.IsSet() && r.Username.IsSet(), "token", "is set beside a username; keep one way to sign in")
	if r.OIDC != nil {
		s.refuse(r.Token.IsSet() || r.Username.IsSet(), "oidc", "is set beside a username or token; keep one way to sign in")
		r.OIDC.check(s.at("oidc"))
		for _, name := range slices.Sorted(maps.Keys(r.OIDC.Extensions)) {
			key := join("oidc.extensions", showKey(name))
			s.refuse(RegistryExtensionHeaders[name] == "", key, "means nothing to a registry; it takes logicalCluster and identityPoolId")
			s.refuse(!httpguts.ValidHeaderFieldValue(r.OIDC.Extensions[name]), key, oneLine)
		}
	}

	if r.ApicurioID != "" {
		s.oneOf("apicurio_id", r.ApicurioID, GlobalID, ContentID)
		s.refuse(!strings.Contains(r.URL, "/apis/"), "apicurio_id", "needs Apicurio's URL; end url with /apis/registry/v3, or remove this")
	}
}
