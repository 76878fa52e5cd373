package kafkaclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// oidcTokens gets tokens with the client-credentials grant. librdkafka can do that too, but it reads
// the secret only once, and each client would get a token of its own.
func oidcTokens(cfg *config.OIDC) (tokenSource, error) {
	if _, _, err := oidcGrant(cfg); err != nil {
		return nil, err
	}
	return func(ctx context.Context) (kafka.OAuthBearerToken, time.Duration, error) {
		grant, client, err := oidcGrant(cfg)
		if err != nil {
			return kafka.OAuthBearerToken{}, 0, err
		}
		token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			// The rest of the answer is left out, because it may echo the secret.
			err = fmt.Errorf("kafka.sasl.oidc.token_url answered %d %.40q; check it, client_id, client_secret and scope",
				refusal.Response.StatusCode, refusal.ErrorCode)
		}
		if err != nil {
			return kafka.OAuthBearerToken{}, 0, err
		}
		if token.Expiry.IsZero() {
			token.Expiry = expiryOf(token.AccessToken)
		}
		return kafka.OAuthBearerToken{TokenValue: token.AccessToken, Expiration: token.Expiry, Extensions: cfg.Extensions},
			halfLife(token.Expiry), nil
	}, nil
}

// oidcGrant reads the secret and the CA as they are now.
func oidcGrant(cfg *config.OIDC) (*clientcredentials.Config, *http.Client, error) {
	secret, err := readSecret("kafka.sasl.oidc.client_secret", cfg.ClientSecret)
	if err != nil {
		return nil, nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if cfg.CAFile != "" {
		pem, err := os.ReadFile(cfg.CAFile)
		if err != nil {
			return nil, nil, fmt.Errorf("kafka.sasl.oidc.ca_file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, nil, fmt.Errorf("kafka.sasl.oidc.ca_file: %s holds no PEM certificate", cfg.CAFile)
		}
	}
	grant := &clientcredentials.Config{ClientID: cfg.ClientID, ClientSecret: secret, TokenURL: cfg.TokenURL, Scopes: strings.Fields(cfg.Scope)}
	// A redirect would take the secret to an address that nobody configured.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return grant, &http.Client{Transport: transport, CheckRedirect: stay}, nil
}
