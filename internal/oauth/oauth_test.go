package oauth_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/oauth"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

func grant(t *testing.T, provider *testsecure.Provider, secret config.Secret, audience string) *oauth.Grant {
	t.Helper()
	g, err := oauth.NewGrant(&config.OIDC{
		TokenURL: provider.URL, CAFile: provider.CAFile, ClientID: "app", ClientSecret: secret, Audience: audience,
	}, "some.oidc")
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestAProviderThatNeedsAnAudienceGetsIt(t *testing.T) {
	provider := testsecure.StartProvider(t, "secret", time.Hour)
	provider.RequireAudience("https://kafka.example.com/")
	secret := config.Secret{Text: "secret"}
	if _, err := grant(t, provider, secret, "").Fetch(t.Context()); err == nil || !strings.Contains(err.Error(), "audience") {
		t.Errorf("without an audience: got %v, want an error that names the setting", err)
	}
	token, err := grant(t, provider, secret, "https://kafka.example.com/").Fetch(t.Context())
	if err != nil || !provider.Accepts(token.Value, "") {
		t.Errorf("got a token that the provider does not accept, or %v", err)
	}
}

func TestCallersShareATokenUntilOneIsRefused(t *testing.T) {
	provider := testsecure.StartProvider(t, "secret", time.Hour)
	cache := oauth.NewCache(grant(t, provider, config.Secret{Text: "secret"}, ""))
	first, err := cache.Token(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			if next, err := cache.Token(t.Context(), first); err != nil || next == first {
				t.Errorf("got the refused token again, or %v", err)
			}
		})
	}
	callers.Wait()
	if provider.Issued() != 2 {
		t.Errorf("%d tokens were issued, want 2", provider.Issued())
	}
}

func TestTheLastTokenServesUntilItExpiresWhileTheProviderRefuses(t *testing.T) {
	const lifetime = 3 * time.Second
	provider := testsecure.StartProvider(t, "secret", lifetime)
	file := testsecure.File(t, "secret")
	cache := oauth.NewCache(grant(t, provider, config.Secret{File: file}, ""))
	start := time.Now()
	first, err := cache.Token(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	testsecure.Rewrite(t, file, "hunter2")
	for token := first; err == nil; token, err = cache.Token(t.Context(), "") {
		if token != first || time.Since(start) > 20*lifetime {
			t.Fatal("got another token, or the first for ever")
		}
		time.Sleep(20 * time.Millisecond)
	}
	if time.Since(start) < lifetime || !strings.Contains(err.Error(), "some.oidc.token_url answered 401") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("after %v: %v", time.Since(start), err)
	}
}
