package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/oauth"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/sleep"
)

const (
	tokenTimeout    = 10 * time.Second
	maxTokenBackoff = 5 * time.Second
)

// A tokenSource gets a token, and says how long to wait before asking again.
type tokenSource func(context.Context) (token kafka.OAuthBearerToken, renewIn time.Duration, err error)

// newTokenSource returns nil if the mechanism takes no tokens.
func newTokenSource(cfg config.Kafka) (tokenSource, error) {
	switch sasl := cfg.SASL; {
	case sasl == nil:
		return nil, nil
	case sasl.Mechanism == config.MSKIAM:
		return mskTokens(cfg)
	case sasl.OIDC != nil:
		return oidcTokens(sasl.OIDC)
	case sasl.Mechanism == config.OAuthBearer:
		_, err := sasl.Token.Require("kafka.sasl.token")
		return givenTokens(sasl.Token), err
	default:
		return nil, nil
	}
}

// renewTokens keeps every client supplied with a token until ctx ends. One token serves them all,
// and while its source fails they keep the last one.
func (k *keyring) renewTokens(ctx context.Context) {
	if k.tokens == nil {
		return
	}
	var wait, backoff time.Duration
	for sleep.For(ctx, wait) {
		fetch, cancel := context.WithTimeout(ctx, tokenTimeout)
		token, renewIn, err := k.tokens(fetch)
		cancel()
		if ctx.Err() != nil {
			return
		}
		// librdkafka would refuse such a token with an error that quotes it.
		if err == nil && strings.ContainsFunc(token.TokenValue, render.NotPrintableASCII) {
			err = errors.New("the token has a character that is not printable ASCII, such as a byte order mark or a line break")
		}
		if err != nil {
			k.journal.failed(noToken, err.Error())
			backoff = min(max(2*backoff, watchInterval), maxTokenBackoff)
			wait = backoff
			continue
		}
		wait, backoff = max(renewIn, watchInterval), 0
		// A file is read often, and mostly holds the token that the clients have.
		if token.TokenValue != k.token.TokenValue || time.Until(k.token.Expiration) < time.Until(token.Expiration)/2 {
			// librdkafka wants a principal, and uses it for nothing.
			token.Principal = "pushka"
			k.change(func() { k.token = token })
		}
	}
}

// givenTokens reads a token that something else keeps fresh.
func givenTokens(secret config.Secret) tokenSource {
	return func(context.Context) (kafka.OAuthBearerToken, time.Duration, error) {
		value, err := secret.Require("kafka.sasl.token")
		if err != nil {
			return kafka.OAuthBearerToken{}, 0, err
		}
		expiry := oauth.Expiry(value)
		if time.Now().After(expiry) {
			err = fmt.Errorf("kafka.sasl.token expired at %s", expiry.Format(time.RFC3339))
		}
		return kafka.OAuthBearerToken{TokenValue: value, Expiration: expiry}, watchInterval, err
	}
}

// oidcTokens gets tokens with the client-credentials grant. librdkafka can do that too, but it reads
// the secret only once, and each client would get a token of its own.
func oidcTokens(cfg *config.OIDC) (tokenSource, error) {
	grant, err := oauth.NewGrant(cfg, "kafka.sasl.oidc")
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (kafka.OAuthBearerToken, time.Duration, error) {
		token, err := grant.Fetch(ctx)
		return kafka.OAuthBearerToken{TokenValue: token.Value, Expiration: token.Expiry, Extensions: cfg.Extensions}, oauth.HalfLife(token.Expiry), err
	}, nil
}
