package testsecure

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

// Provider is an identity provider that serves the client-credentials grant over TLS.
type Provider struct {
	URL string
	// CAFile holds the CA of its certificate.
	CAFile string

	lifetime time.Duration
	mu       sync.Mutex
	secret   string
	audience string
	expiries map[string]time.Time
}

// StartProvider starts a provider that gives tokens to any client with this secret.
func StartProvider(t testing.TB, secret string, lifetime time.Duration) *Provider {
	t.Helper()
	ca := NewAuthority(t)
	p := &Provider{CAFile: ca.File, lifetime: lifetime, secret: secret, expiries: map[string]time.Time{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(p.grant))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue("provider", time.Hour).Pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

// RequireAudience makes the provider refuse a request for any other audience, or for none.
func (p *Provider) RequireAudience(audience string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.audience = audience
}

func (p *Provider) grant(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_, secret, basic := r.BasicAuth()
	if !basic {
		secret = r.FormValue("client_secret")
	}
	// Like some real ones, it repeats a wrong secret.
	answer := map[string]any{"error": "invalid_client", "error_description": "wrong secret " + secret}
	if secret == p.secret && r.FormValue("grant_type") == "client_credentials" && r.FormValue("audience") == p.audience {
		token := rand.Text()
		p.expiries[token] = time.Now().Add(p.lifetime)
		answer = map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": int(p.lifetime.Seconds())}
	} else {
		w.WriteHeader(http.StatusUnauthorized)
	}
	_ = json.NewEncoder(w).Encode(answer) // the client may have gone
}

// Accepts reports whether the provider issued a token that has not expired. It suits Options.AcceptToken.
func (p *Provider) Accepts(token, _ string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.expiries[token])
}

// Issued counts the tokens so far.
func (p *Provider) Issued() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.expiries)
}
