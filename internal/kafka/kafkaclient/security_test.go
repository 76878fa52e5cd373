package kafkaclient_test

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

const password = "correct-horse"

func TestMain(m *testing.M) {
	// The AWS SDK must find nothing but what a test gives it.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	os.Setenv("AWS_CONFIG_FILE", os.DevNull)
	os.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	m.Run()
}

func ping(t *testing.T, c *kafkaclient.Cluster) error {
	_, err := c.Topics(t.Context(), []string{"t"})
	return err
}

func awaitPing(t *testing.T, c *kafkaclient.Cluster) {
	t.Helper()
	testkafka.Eventually(t, func() error { return ping(t, c) })
}

func clientTLS(t *testing.T, ca *testsecure.Authority, own testsecure.Certificate) *config.TLS {
	return &config.TLS{CAFile: ca.File, CertFile: testsecure.File(t, own.CertPEM), KeyFile: testsecure.File(t, own.KeyPEM)}
}

func encryptKey(t *testing.T, key string) string {
	block, _ := pem.Decode([]byte(key))
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	must(t, err)
	der, err := x509.MarshalECPrivateKey(parsed.(*ecdsa.PrivateKey))
	must(t, err)
	block, err = x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", der, []byte(password), x509.PEMCipherAES256) //nolint:staticcheck // Go writes no other form
	must(t, err)
	return string(pem.EncodeToMemory(block))
}

func login(mechanism, password string) *config.SASL {
	return &config.SASL{Mechanism: mechanism, Username: config.Secret{Text: "app"}, Password: config.Secret{Text: password}}
}

func TestRightCredentialsGetInAndWrongOnesAreNamed(t *testing.T) {
	t.Parallel()
	ca, stranger := testsecure.NewAuthority(t), testsecure.NewAuthority(t)
	users := []kfake.Opt{
		kfake.Superuser("PLAIN", "app", password), kfake.Superuser("SCRAM-SHA-256", "app", password), kfake.Superuser("SCRAM-SHA-512", "app", password),
	}
	plain := testsecure.StartBroker(t, testsecure.Options{}).Brokers
	tls := testsecure.StartBroker(t, testsecure.Options{CA: ca}).Brokers
	mutual := testsecure.StartBroker(t, testsecure.Options{CA: ca, Mutual: true}).Brokers
	sasl := testsecure.StartBroker(t, testsecure.Options{CA: ca, SASL: true, Fake: users}).Brokers
	trust := &config.TLS{CAFile: ca.File}
	bundle := &config.TLS{CAFile: testsecure.File(t, stranger.CertPEM+"# ----- ours\n"+ca.CertPEM)}
	intermediate := ca.Intermediate()
	chained, locked := intermediate.Issue("app", time.Hour), ca.Issue("app", time.Hour)
	chained.CertPEM += intermediate.CertPEM
	locked.KeyPEM = encryptKey(t, locked.KeyPEM)

	cases := []struct {
		name string
		cfg  config.Kafka
		say  string
	}{
		{"TLS", config.Kafka{Brokers: tls, TLS: trust}, ""},
		{"a bundle of CAs", config.Kafka{Brokers: tls, TLS: bundle}, ""},
		{"no verification", config.Kafka{Brokers: tls, TLS: &config.TLS{InsecureSkipVerify: true}}, ""},
		{"mutual TLS", config.Kafka{Brokers: mutual, TLS: clientTLS(t, ca, ca.Issue("app", time.Hour))}, ""},
		{"a chain", config.Kafka{Brokers: mutual, TLS: clientTLS(t, ca, chained)}, ""},
		{"an encrypted key", config.Kafka{Brokers: mutual, TLS: clientTLS(t, ca, locked), Properties: map[string]string{"ssl.key.password": password}}, ""},
		{"PLAIN", config.Kafka{Brokers: sasl, TLS: trust, SASL: login(config.Plain, password)}, ""},
		{"SCRAM-SHA-256", config.Kafka{Brokers: sasl, TLS: trust, SASL: login(config.ScramSHA256, password)}, ""},
		{"SCRAM-SHA-512", config.Kafka{Brokers: sasl, TLS: trust, SASL: login(config.ScramSHA512, password)}, ""},

		{"another CA", config.Kafka{Brokers: tls, TLS: &config.TLS{CAFile: stranger.File}}, "certificate is not trusted"},
		{"the system's CAs", config.Kafka{Brokers: tls, TLS: &config.TLS{}}, "certificate is not trusted"},
		{"another host name", config.Kafka{Brokers: []string{strings.Replace(tls[0], "127.0.0.1", "localhost", 1)}, TLS: trust,
			Properties: map[string]string{"broker.address.family": "v4"}}, "certificate is not trusted"},
		{"no TLS", config.Kafka{Brokers: tls}, "set kafka.tls"},
		{"needless TLS", config.Kafka{Brokers: plain, TLS: trust}, "speaks TLS"},
		{"no certificate", config.Kafka{Brokers: mutual, TLS: trust}, "refused the client certificate"},
		{"a stranger's certificate", config.Kafka{Brokers: mutual, TLS: clientTLS(t, ca, stranger.Issue("app", time.Hour))}, "refused the client certificate"},
		{"an expired certificate", config.Kafka{Brokers: mutual, TLS: clientTLS(t, ca, ca.Issue("app", -time.Hour))}, "refused the client certificate"},
		{"no SASL", config.Kafka{Brokers: sasl, TLS: trust}, "set kafka.sasl"},
		{"a wrong PLAIN password", config.Kafka{Brokers: sasl, TLS: trust, SASL: login(config.Plain, password+"!")}, "refused the credentials"},
		{"a wrong SCRAM password", config.Kafka{Brokers: sasl, TLS: trust, SASL: login(config.ScramSHA512, password+"!")}, "refused the credentials"},
		{"another mechanism", config.Kafka{Brokers: sasl, TLS: trust,
			SASL: &config.SASL{Mechanism: config.OAuthBearer, Token: config.Secret{Text: password}}}, "does not offer this SASL mechanism"},
	}
	// A refusal takes seconds of waiting, so all the cases run at once, whatever -parallel says.
	var running sync.WaitGroup
	for _, test := range cases {
		running.Go(func() {
			t.Run(test.name, func(t *testing.T) {
				c, log := clienttest.Open(t, test.cfg)
				if test.say == "" {
					awaitPing(t, c)
					return
				}
				// The first call can time out before a slow machine has finished a handshake.
				testkafka.Eventually(t, func() error {
					if err := ping(t, c); err == nil || !strings.Contains(err.Error(), test.say) || strings.Contains(err.Error(), password) {
						return fmt.Errorf("want an error that says %q and has no password, got: %w", test.say, err)
					}
					return nil
				})
				if log.Count(test.say) != 1 || log.Count(password) > 0 {
					t.Errorf("want %q in the log once, and no password", test.say)
				}
			})
		})
	}
	running.Wait()
}

func TestUnusableCredentialsAreRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	ca := testsecure.NewAuthority(t)
	own := ca.Issue("app", time.Hour)
	mixed := own
	mixed.KeyPEM = ca.KeyPEM
	empty := config.Secret{File: testsecure.File(t, "\n")}
	for say, cfg := range map[string]config.Kafka{
		"no such file":                 {TLS: &config.TLS{CAFile: t.TempDir() + "/absent"}},
		"cut short":                    {TLS: &config.TLS{CAFile: testsecure.File(t, ca.CertPEM+ca.CertPEM[:100])}},
		"not the certificate's":        {TLS: clientTLS(t, ca, mixed)},
		"kafka.sasl.password is empty": {SASL: &config.SASL{Mechanism: config.Plain, Username: config.Secret{Text: "app"}, Password: empty}},
		"kafka.sasl.token is empty":    {SASL: &config.SASL{Mechanism: config.OAuthBearer, Token: empty}},
		"client_secret is empty":       {SASL: &config.SASL{Mechanism: config.OAuthBearer, OIDC: &config.OIDC{ClientSecret: empty}}},
		"kafka.sasl.region":            {SASL: &config.SASL{Mechanism: config.MSKIAM}},
	} {
		_, err := kafkaclient.New(cfg, slog.New(slog.DiscardHandler))
		clienttest.Says(t, err, say)
	}
}

func TestACertificateIsTakenOnlyTogetherWithItsKey(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"settings", "properties"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			ca := testsecure.NewAuthority(t)
			b := testsecure.StartBroker(t, testsecure.Options{CA: ca, Mutual: true})
			files := clientTLS(t, ca, ca.Issue("app", time.Hour))
			cfg := config.Kafka{Brokers: b.Brokers, TLS: files}
			if how == "properties" {
				cfg.TLS, cfg.Properties = nil, map[string]string{
					"security.protocol": "SSL", "ssl.ca.location": ca.File, "ssl.certificate.location": files.CertFile, "ssl.key.location": files.KeyFile,
				}
			}
			c, log := clienttest.Open(t, cfg)
			awaitPing(t, c)

			next := ca.Issue("app", 10*time.Hour)
			testsecure.Rewrite(t, files.CertFile, next.CertPEM)
			log.Await("keeping the old Kafka credentials")
			testsecure.Rewrite(t, files.KeyFile, next.KeyPEM[:80])
			member := join(t, c, b.Topic(1))
			defer member.Close()
			if log.Count("new TLS certificates") > 0 {
				t.Fatal("a certificate was taken without its key")
			}

			testsecure.Rewrite(t, files.KeyFile, next.KeyPEM)
			log.Await("new TLS certificates")
			<-member.Stale()
			b.Advance(2 * time.Hour)
			b.Disconnect()
			awaitPing(t, c)
		})
	}
}

func TestARotatedPasswordReachesLiveClients(t *testing.T) {
	t.Parallel()
	b := testsecure.StartBroker(t, testsecure.Options{SASL: true, Fake: []kfake.Opt{kfake.Superuser("SCRAM-SHA-256", "app", password)}})
	sasl := login(config.ScramSHA256, "")
	sasl.Password = config.Secret{File: testsecure.File(t, password+"\n")}
	c, log := clienttest.Open(t, config.Kafka{Brokers: b.Brokers, SASL: sasl})
	topic := b.Topic(1)
	member := join(t, c, topic)
	defer member.Close()
	awaitPing(t, c)

	_, err := b.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "app", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "next"}})
	must(t, err)
	b.Disconnect()
	log.Await("refused the credentials")
	testsecure.Rewrite(t, sasl.Password.File, "next\n")
	awaitPing(t, c)
	b.Produce(topic, &kgo.Record{})
	testkafka.Eventually(t, func() error {
		if _, ok := member.Poll(10).(*kafka.Message); !ok {
			return errors.New("the consumer has no record")
		}
		return nil
	})
}

func jwt(expiry time.Time) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, expiry.Unix())) + ".c2ln"
}

func TestATokenFileIsFollowed(t *testing.T) {
	t.Parallel()
	var valid atomic.Value
	valid.Store("opaque")
	b := testsecure.StartBroker(t, testsecure.Options{AcceptToken: func(token, _ string) bool { return token == valid.Load() }})
	file := testsecure.File(t, jwt(time.Now().Add(-time.Minute)))
	c, log := clienttest.Open(t, config.Kafka{Brokers: b.Brokers, SASL: &config.SASL{Mechanism: config.OAuthBearer, Token: config.Secret{File: file}}})
	log.Await("kafka.sasl.token expired at")
	for _, token := range []string{"opaque", jwt(time.Now().AddDate(1000, 0, 0))} {
		valid.Store(token)
		testsecure.Rewrite(t, file, token+"\n")
		b.Disconnect()
		awaitPing(t, c)
	}
}

func TestATokenThatTheClientWouldQuoteStaysOutOfTheLog(t *testing.T) {
	t.Parallel()
	b := testsecure.StartBroker(t, testsecure.Options{AcceptToken: func(string, string) bool { return true }})
	withByteOrderMark := config.Secret{File: testsecure.File(t, "\ufeff"+password)}
	c, log := clienttest.Open(t, config.Kafka{Brokers: b.Brokers, SASL: &config.SASL{Mechanism: config.OAuthBearer, Token: withByteOrderMark}})
	if err := ping(t, c); err == nil || strings.Contains(err.Error(), password) || log.Count(password) > 0 {
		t.Fatalf("want an error, and the token neither there nor in the log; got %v", err)
	}
	log.Await("not printable ASCII")
}

func TestOIDCNamesAWrongSecretAndTakesTheNextOne(t *testing.T) {
	t.Parallel()
	provider := testsecure.StartProvider(t, "next", time.Hour)
	b := testsecure.StartBroker(t, testsecure.Options{AcceptToken: func(token, message string) bool {
		return provider.Accepts(token, message) && strings.Contains(message, "\x01logicalCluster=lkc-1\x01")
	}})
	secret := testsecure.File(t, password)
	c, log := clienttest.Open(t, config.Kafka{Brokers: b.Brokers, SASL: &config.SASL{Mechanism: config.OAuthBearer, OIDC: &config.OIDC{
		TokenURL: provider.URL, CAFile: provider.CAFile, ClientID: "app", ClientSecret: config.Secret{File: secret},
		Extensions: map[string]string{"logicalCluster": "lkc-1"},
	}}})
	log.Await("invalid_client")
	clienttest.Says(t, ping(t, c), "cannot get a token", "401", "client_secret")
	testsecure.Rewrite(t, secret, "next")
	awaitPing(t, c)
	defer join(t, c, b.Topic(1)).Close()
	if provider.Issued() != 1 || log.Count(password) > 0 {
		t.Errorf("%d tokens were issued; want one for all the clients, and no secret in the log", provider.Issued())
	}
}

func TestMSKTokensAreSignedWithTheKeysOfTheMoment(t *testing.T) {
	// The SDK runs this command for its keys, which expire long before a token's 15 minutes.
	keys := testsecure.File(t, "")
	var current atomic.Value
	rotate := func(id string, lifetime time.Duration) {
		current.Store(id)
		testsecure.Rewrite(t, keys, fmt.Sprintf(`{"Version":1,"AccessKeyId":%q,"SecretAccessKey":"s","SessionToken":"t","Expiration":%q}`,
			id, time.Now().Add(lifetime).Format(time.RFC3339)))
	}
	rotate("FIRST", 2*time.Second)
	t.Setenv("AWS_CONFIG_FILE", testsecure.File(t, "[default]\nregion = eu-west-1\ncredential_process = cat "+keys+"\n"))

	ca := testsecure.NewAuthority(t)
	b := testsecure.StartBroker(t, testsecure.Options{CA: ca, AcceptToken: func(token, _ string) bool {
		signed, _ := base64.RawURLEncoding.DecodeString(token)
		u, err := url.Parse(string(signed))
		return err == nil && u.Host == "kafka.eu-west-1.amazonaws.com" && u.Query().Get("Action") == "kafka-cluster:Connect" &&
			strings.HasPrefix(u.Query().Get("X-Amz-Credential"), current.Load().(string)+"/")
	}})
	c, log := clienttest.Open(t, config.Kafka{Brokers: b.Brokers, TLS: &config.TLS{CAFile: ca.File}, SASL: &config.SASL{Mechanism: config.MSKIAM}})
	testkafka.Eventually(t, func() error {
		rotate("FIRST", 3*time.Second)
		return ping(t, c)
	})
	rotate("SECOND", time.Hour)
	b.Disconnect()
	awaitPing(t, c)
	if log.Count("X-Amz") > 0 {
		t.Error("a token reached the log")
	}
}

func TestAWSKeysThatDoNotParseStayOutOfTheLog(t *testing.T) {
	keys := testsecure.File(t, fmt.Sprintf(`{"Version":1,"AccessKeyId":"A","SecretAccessKey":%q,"Expiration":"2030-01-01 00:00:00"}`, password))
	t.Setenv("AWS_CONFIG_FILE", testsecure.File(t, "[default]\nregion = eu-west-1\ncredential_process = cat "+keys+"\n"))
	b := testsecure.StartBroker(t, testsecure.Options{})
	_, log := clienttest.Open(t, config.Kafka{Brokers: b.Brokers, SASL: &config.SASL{Mechanism: config.MSKIAM}})
	log.Await("cannot get a token")
	if log.Count(password) > 0 || log.Count("credential_process") == 0 {
		t.Error("want credential_process named in the log, and not its keys")
	}
}

func TestTheManualsSnippetsAreValid(t *testing.T) {
	page, err := os.ReadFile("../../../docs/security.md")
	must(t, err)
	snippets := regexp.MustCompile("(?s)```yaml\n(kafka:.*?)```").FindAllSubmatch(page, -1)
	if len(snippets) == 0 {
		t.Fatal("the page has no snippets")
	}
	anyFile := []byte(testsecure.File(t, "x"))
	for _, snippet := range snippets {
		text := regexp.MustCompile(`/run/secrets/[\w./-]+`).ReplaceAllLiteral(snippet[1], anyFile)
		text = append(text, "subscriptions: [{topics: [t], group: g, target: {url: 'http://127.0.0.1:1/'}}]\n"...)
		if _, err := (config.Source{File: testsecure.File(t, string(text))}).Load(); err != nil {
			t.Error(err)
		}
	}
}
