package transport_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport"
	"github.com/pushka-sidecar/pushka/internal/config"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
	"github.com/pushka-sidecar/pushka/test/testkafka"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

func TestHeadersAndARotatedTokenReachTheAppButNoReason(t *testing.T) {
	inWays(t, "tcp", func(t *testing.T, a *app) {
		a.sub.Target.Token.File = testsecure.File(t, "first-token\n")
		a.sub.Target.Headers = map[string]config.Secret{"X-Api-Key": {Text: "static-secret"}}
		got := a.deliver(plain()).metadata
		if got.Get("Authorization") != "Bearer first-token" || got.Get("X-Api-Key") != "static-secret" {
			t.Errorf("the app got %v", got)
		}
		testsecure.Rewrite(t, a.sub.Target.Token.File, "second-token")
		testkafka.Eventually(t, func() error {
			a.breakConnections() // A stream has the metadata with which it was opened.
			a.awaitAck()
			if token := a.last().metadata.Get("Authorization"); token != "Bearer second-token" {
				return fmt.Errorf("the token is %q", token)
			}
			return nil
		})
		echo := &pushkav1.Failure{Reason: "got first-token, Bearer second-token and static-secret"}
		a.gives(answer{failure: echo}, dispatcher.Retry, "got [secret], [secret] and [secret]")
	})
}

func TestAFailedHandshakeIsUnreachableAndSaysWhy(t *testing.T) {
	t.Parallel()
	mistakes := map[string]func(*testing.T, *config.TLS){
		"another CA":       func(t *testing.T, files *config.TLS) { files.CAFile = testsecure.NewAuthority(t).File },
		"the system's CAs": func(_ *testing.T, files *config.TLS) { files.CAFile = "" },
		"another name":     func(_ *testing.T, files *config.TLS) { files.ServerName = "other.invalid" },
		"no certificate":   func(_ *testing.T, files *config.TLS) { files.CertFile, files.KeyFile = "", "" },
		"a foreign certificate": func(t *testing.T, files *config.TLS) {
			foreign := testsecure.NewAuthority(t).Issue("sidecar", time.Hour)
			files.CertFile, files.KeyFile = testsecure.File(t, foreign.CertPEM), testsecure.File(t, foreign.KeyPEM)
		},
	}
	for name, mistake := range mistakes {
		t.Run(name, func(t *testing.T) {
			inWays(t, "tls", func(t *testing.T, a *app) {
				mistake(t, a.sub.Target.TLS)
				a.want(a.send(plain()), dispatcher.Unreachable)
				testkafka.Eventually(t, func() error {
					if err := a.transport().Check(t.Context()); err == nil || !strings.Contains(err.Error(), "certificate") {
						return fmt.Errorf("the health check says %w", err)
					}
					return nil
				})
			})
		})
	}
}

func TestVerificationCanBeTurnedOff(t *testing.T) {
	inWays(t, "single/tls", func(t *testing.T, a *app) {
		a.sub.Target.TLS.CAFile, a.sub.Target.TLS.InsecureSkipVerify = testsecure.NewAuthority(t).File, true
		a.deliver(plain())
	})
}

func TestRotatedCertificatesArePickedUp(t *testing.T) {
	inWays(t, "tls", func(_ *testing.T, a *app) {
		a.deliver(plain())
		a.newAuthority()
		a.breakConnections()
		a.awaitAck()
	})
}

func TestUnusableFilesAreRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	junk := testsecure.File(t, "two\nlines")
	for want, settings := range map[string]config.Target{
		"ca_file":                 {TLS: &config.TLS{CAFile: junk}},
		"cert_file":               {TLS: &config.TLS{CertFile: junk, KeyFile: junk}},
		"target.token: must be":   {Token: config.Secret{File: junk}},
		"is empty":                {Token: config.Secret{File: testsecure.File(t, "\n")}},
		"target.headers.X-Secret": {Headers: map[string]config.Secret{"X-Secret": {File: junk + ".missing"}}},
	} {
		for _, settings.URL = range []string{"https://127.0.0.1:1", "grpcs://127.0.0.1:1"} {
			if _, err := transport.New(&config.Subscription{Target: settings}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: the error is %v, want one with %q", settings.URL, err, want)
			}
		}
	}
}
