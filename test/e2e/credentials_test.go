package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

// exercise has a sidecar consume, commit and write a dead letter, after the given ones. It returns them all.
func exercise(s *harness.Scene, dead ...promise.ID) []promise.ID {
	s.App.Handle(only(harness.Reject("bad"), 3))
	dead = append(dead, s.Produce(harness.Keyed(20, 5)...)[3])
	s.Finish(dead...)
	return dead
}

func mustRun(t *testing.T, args ...string) {
	t.Helper()
	if r := harness.Run(t, args...); r.Code != 0 {
		t.Fatalf("%q gave %+v", args, r)
	}
}

func TestConsumerAndIdleProducerOutliveTenTokens(t *testing.T) {
	t.Parallel()
	provider := testsecure.StartProvider(t, "hunter2", 2*time.Second)
	b := testsecure.StartBroker(t, testsecure.Options{AcceptToken: provider.Accepts})
	s := harness.New(t, harness.Options{Kafka: b.Cluster})
	sidecar := s.StartWithEnv([]string{"CLIENT_SECRET=hunter2"}, "kafka.sasl.mechanism: oauthbearer", "kafka.sasl.oidc.client_id: app",
		"kafka.sasl.oidc.client_secret: ${CLIENT_SECRET}", "kafka.sasl.oidc.token_url: "+provider.URL, "kafka.sasl.oidc.ca_file: "+provider.CAFile)
	dead := exercise(s)
	before := provider.Issued()
	s.Await("ten more tokens", func() bool { return provider.Issued() >= before+10 })
	exercise(s, dead...)
	if sidecar.Stop(); strings.Contains(sidecar.Output(), "hunter2") {
		t.Error("the secret is in the log")
	}
}

func TestAReplacedCertificateIsUsedBeforeTheOldOneExpires(t *testing.T) {
	t.Parallel()
	ca := testsecure.NewAuthority(t)
	b := testsecure.StartBroker(t, testsecure.Options{CA: ca, Mutual: true})
	first, next := ca.Issue("app", time.Hour), ca.Issue("app", 10*time.Hour)
	cert, key := testsecure.File(t, first.CertPEM), testsecure.File(t, first.KeyPEM)
	s := harness.New(t, harness.Options{Kafka: b.Cluster, Partitions: 4})
	sidecar := s.Start(fmt.Sprintf("kafka.tls: {ca_file: %q, cert_file: %q, key_file: %q}", ca.File, cert, key))
	dead := exercise(s)

	// Records are with the app while the consumer is replaced.
	rotated := make(chan struct{})
	s.App.Handle(func(*harness.Record) harness.Answer {
		select {
		case <-rotated:
		case <-t.Context().Done():
		}
		return harness.Ack
	})
	s.Produce(harness.Keyed(500, 20)...)
	s.Await("calls in flight", func() bool { return s.App.Counts().InFlight > 0 })
	testsecure.Rewrite(t, cert, next.CertPEM)
	testsecure.Rewrite(t, key, next.KeyPEM)
	sidecar.AwaitLog("new TLS certificates")
	close(rotated)
	s.Finish(dead...)

	b.Advance(2 * time.Hour)
	b.Disconnect()
	exercise(s, dead...)
	mustRun(t, "lag", "--config", sidecar.Config)
	if repeats := s.App.Counts().Repeats; repeats > 0 {
		t.Errorf("%d records were repeated", repeats)
	}
}

func TestARotatedPasswordIsNamedAndThenUsed(t *testing.T) {
	t.Parallel()
	b := testsecure.StartBroker(t, testsecure.Options{SASL: true, Fake: []kfake.Opt{kfake.Superuser("SCRAM-SHA-512", "app", "hunter2")}})
	password := testsecure.File(t, "hunter2\n")
	s := harness.New(t, harness.Options{Kafka: b.Cluster})
	sidecar := s.Start(fmt.Sprintf("kafka.sasl: {mechanism: scram-sha-512, username: app, password: {file: %q}}", password))
	dead := exercise(s)

	setPassword(t, b.Admin, "hunter3")
	b.Disconnect()
	sidecar.AwaitLog("Kafka refused the credentials")
	testsecure.Rewrite(t, password, "hunter3\n")
	exercise(s, dead...)
	if sidecar.Stop(); strings.Contains(sidecar.Output(), "hunter") {
		t.Error("a password is in the log")
	}
}

// setPassword sets the SCRAM-SHA-512 password of the user "app".
func setPassword(t *testing.T, admin *kadm.Client, password string) {
	t.Helper()
	altered, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "app", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
	if err != nil || altered.Error() != nil {
		t.Fatal(err, altered.Error())
	}
}
