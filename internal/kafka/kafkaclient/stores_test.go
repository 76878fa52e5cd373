package kafkaclient_test

import (
	"crypto/x509"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

// fromProperties returns the settings that a file with these lines gives.
func fromProperties(t *testing.T, brokers []string, lines ...string) config.Kafka {
	t.Helper()
	file := testsecure.File(t, strings.Join(append(lines, "bootstrap.servers="+strings.Join(brokers, ",")), "\n"))
	cfg, err := config.Source{
		Overrides: []config.Override{{Key: "kafka.properties_file", Value: file}}, Optional: []string{"topics", "group", "target.url"},
	}.Load()
	must(t, err)
	return cfg.Kafka
}

// jks returns a store that trusts ca, and holds own under the password "key".
func jks(t *testing.T, ca *testsecure.Authority, own testsecure.Certificate) string {
	key, err := x509.MarshalPKCS8PrivateKey(own.Pair.PrivateKey)
	must(t, err)
	store, data := keystore.New(), new(strings.Builder)
	must(t, store.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: ca.Pair.Leaf.Raw}}))
	must(t, store.SetPrivateKeyEntry("own", keystore.PrivateKeyEntry{
		PrivateKey: key, CertificateChain: []keystore.Certificate{{Type: "X.509", Content: own.Pair.Leaf.Raw}},
	}, []byte("key")))
	must(t, store.Store(data, []byte(password)))
	return data.String()
}

func TestJavasStoresGetInAndWrongPasswordsAreNamed(t *testing.T) {
	t.Parallel()
	ca := testsecure.NewAuthority(t)
	own := ca.Issue("app", time.Hour)
	brokers := testsecure.StartBroker(t, testsecure.Options{CA: ca, Mutual: true}).Brokers
	trustedP12, err := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ca.Pair.Leaf}, password)
	must(t, err)
	both, modern := jks(t, ca, own), testsecure.PKCS12(t, pkcs12.Modern, own, password)
	const passwords = "ssl.truststore.password=" + password + "\nssl.keystore.password=" + password + "\n"

	for name, c := range map[string]struct{ trust, keys, more, say string }{
		"JKS":                           {both, both, passwords + "ssl.key.password=key", ""},
		"PKCS12":                        {string(trustedP12), modern, passwords, ""},
		"PKCS12 as Java 8 writes it":    {ca.CertPEM, testsecure.PKCS12(t, pkcs12.LegacyRC2, own, password), passwords, ""},
		"stores without passwords":      {both, own.KeyPEM + own.CertPEM, "", ""},
		"a wrong password for trust":    {both, modern, passwords + "ssl.truststore.password=x", "ssl.truststore.password"},
		"a wrong password for JKS keys": {both, both, passwords, "ssl.key.password"},
		"a wrong password for PKCS12":   {both, modern, passwords + "ssl.keystore.password=x", "mac verify failure"},
		"a store that is cut short":     {both[:len(both)/2], modern, "", "damaged"},
		"no store":                      {"text", modern, passwords, "not JKS, PKCS#12 or PEM"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := fromProperties(t, brokers, "security.protocol=SSL", c.more,
				"ssl.truststore.location="+testsecure.File(t, c.trust), "ssl.keystore.location="+testsecure.File(t, c.keys))
			if c.say != "" {
				_, err := kafkaclient.New(cfg, slog.New(slog.DiscardHandler))
				clienttest.Says(t, err, c.say)
				return
			}
			cluster, _ := clienttest.Open(t, cfg)
			awaitPing(t, cluster)
		})
	}
}

func TestARotatedStoreIsTaken(t *testing.T) {
	t.Parallel()
	ca, stranger := testsecure.NewAuthority(t), testsecure.NewAuthority(t)
	store := testsecure.File(t, jks(t, stranger, stranger.Issue("app", time.Hour)))
	cluster, log := clienttest.Open(t, fromProperties(t, testsecure.StartBroker(t, testsecure.Options{CA: ca, Mutual: true}).Brokers,
		"security.protocol=SSL", "ssl.truststore.location="+store, "ssl.keystore.location="+store, "ssl.keystore.password="+password, "ssl.key.password=key"))
	testsecure.Rewrite(t, store, jks(t, ca, ca.Issue("app", time.Hour)))
	log.Await("new TLS certificates")
	awaitPing(t, cluster)
}

func TestBothKindsOfFileSignInWithOIDC(t *testing.T) {
	t.Parallel()
	provider := testsecure.StartProvider(t, password, time.Hour)
	provider.RequireAudience("kafka")
	brokers := testsecure.StartBroker(t, testsecure.Options{AcceptToken: provider.Accepts}).Brokers
	const common = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url="
	java, _ := clienttest.Open(t, fromProperties(t, brokers, common+provider.URL, `sasl.jaas.config=a.OAuthBearerLoginModule required \`,
		`clientId="app" clientSecret="`+password+`" audience="kafka" ssl.truststore.type="PEM" ssl.truststore.location="`+provider.CAFile+`";`))
	awaitPing(t, java)

	provider.RequireAudience("")
	librdkafka, _ := clienttest.Open(t, fromProperties(t, brokers, common+provider.URL, "sasl.oauthbearer.method=oidc",
		"sasl.oauthbearer.client.id=app", "sasl.oauthbearer.client.secret="+password, "https.ca.location="+provider.CAFile))
	awaitPing(t, librdkafka)
}
