// Package oauth gets access tokens from an identity provider with the client-credentials grant, for Kafka and
// for schema registries.
package oauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// unknownLifetime is assumed of a token that does not say when it expires.
const unknownLifetime = 10 * time.Minute

// Token is an access token.
type Token struct {
	Value  string
	Expiry time.Time
}

// Grant asks one provider for tokens. It is safe for concurrent use.
type Grant struct {
	cfg *config.OIDC
	// setting is the path of cfg in the configuration, for errors.
	setting string
}

// NewGrant checks that the secret and the CA can be read, and asks nothing of the network. Errors name the keys
// below setting, such as "kafka.sasl.oidc".
func NewGrant(cfg *config.OIDC, setting string) (*Grant, error) {
	g := &Grant{cfg: cfg, setting: setting}
	if _, _, err := g.prepare(); err != nil {
		return nil, err
	}
	return g, nil
}

// Fetch asks for a new token, with the secret and the CA as they are now. Its errors hold no secret.
func (g *Grant) Fetch(ctx context.Context) (Token, error) {
	request, client, err := g.prepare()
	if err != nil {
		return Token{}, err
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer is left out, because it may echo the secret.
		return Token{}, fmt.Errorf("%s.token_url answered %d %.40q; check it, client_id, client_secret, scope and audience",
			g.setting, refusal.Response.StatusCode, refusal.ErrorCode)
	}
	if err != nil {
		return Token{}, fmt.Errorf("%s.token_url: %w", g.setting, err)
	}
	if strings.ContainsFunc(token.AccessToken, render.NotPrintableASCII) {
		return Token{}, fmt.Errorf("%s.token_url gave a token with a character that is not printable ASCII", g.setting)
	}
	if token.Expiry.IsZero() {
		token.Expiry = Expiry(token.AccessToken)
	}
	return Token{Value: token.AccessToken, Expiry: token.Expiry}, nil
}

func (g *Grant) prepare() (*clientcredentials.Config, *http.Client, error) {
	secret, err := g.cfg.ClientSecret.Require(g.setting + ".client_secret")
	if err != nil {
		return nil, nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if file := g.cfg.CAFile; file != "" {
		pem, err := os.ReadFile(file) //nolint:gosec // The path is the user's own setting.
		if err != nil {
			return nil, nil, fmt.Errorf("%s.ca_file: %w", g.setting, err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, nil, fmt.Errorf("%s.ca_file: %s holds no PEM certificate", g.setting, file)
		}
	}
	request := &clientcredentials.Config{ClientID: g.cfg.ClientID, ClientSecret: secret, TokenURL: g.cfg.TokenURL, Scopes: strings.Fields(g.cfg.Scope)}
	if g.cfg.Audience != "" {
		request.EndpointParams = url.Values{"audience": {g.cfg.Audience}}
	}
	// A redirect would take the secret to an address that nobody configured.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return request, &http.Client{Transport: transport, CheckRedirect: stay}, nil
}

// Expiry returns a JWT's expiry, and a guess for any other token.
func Expiry(token string) time.Time {
	var claims struct {
		Exp float64 `json:"exp"`
	}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, err := base64.RawURLEncoding.DecodeString(parts[1])
		// The Kafka binding counts in nanoseconds, which overflow for a token that never expires.
		const year2200 = 7258118400
		if err == nil && json.Unmarshal(payload, &claims) == nil && claims.Exp > 0 {
			return time.UnixMilli(int64(min(claims.Exp, year2200) * 1000))
		}
	}
	return time.Now().Add(unknownLifetime)
}

// HalfLife is how long from now a token should be renewed. The other half leaves time to ride out a failing provider.
func HalfLife(expiry time.Time) time.Duration { return time.Until(expiry) / 2 }
