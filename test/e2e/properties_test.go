package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

func TestCheckAndRunAgreeOnTheSettings(t *testing.T) {
	t.Parallel()
	const strategy = "kafka.properties.partition.assignment.strategy: "
	s := harness.New(t, harness.Options{})
	for say, settings := range map[string][]string{
		"write cooperative-sticky": {strategy + "sticky"},
		"write range alone":        {strategy + "range,cooperative-sticky"},
		"kafka.sasl":               {"kafka.brokers: SASL_PLAINTEXT://" + s.Kafka.Brokers[0]},
		"GSSAPI":                   {"kafka.properties.security.protocol: sasl_plaintext", "kafka.properties.sasl.mechanism: GSSAPI"},
		"ssl.cipher.suites":        {"kafka.tls: true", "kafka.properties.ssl.cipher.suites: none-such"},
	} {
		for _, command := range []string{"check", "run"} {
			if got := harness.Run(t, command, "--config", s.Config(settings...)); got.Code != 2 || !strings.Contains(got.Stderr, say) {
				t.Errorf("%s with %s: got %+v, want code 2 and %q", command, settings, got, say)
			}
		}
	}

	java := []string{strategy + "org.apache.kafka.clients.consumer.RoundRobinAssignor", "kafka.brokers: PLAINTEXT://" + s.Kafka.Brokers[0], "start: -1h"}
	old, recent := harness.Keyed(1, 1), harness.Keyed(10, 5)
	old[0].Timestamp = time.Now().Add(-2 * time.Hour)
	s.Kafka.Produce(s.Topic, old...)
	s.Produce(recent...)
	if got := harness.Run(t, "check", "--config", s.Config(java...)); got.Code != 0 || !strings.Contains(got.Stdout, "backlog of 10 records") {
		t.Errorf("got %+v", got)
	}
	s.Start(java...)
	s.Finish()
}

// keytool makes a store as Java's users do, and returns its path.
func keytool(t *testing.T, kind string, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "store")
	args = append(args, "-noprompt", "-keystore", path, "-storetype", kind, "-storepass", "changeit", "-J-XX:TieredStopAtLevel=1")
	if out, err := exec.CommandContext(t.Context(), "keytool", args...).CombinedOutput(); err != nil {
		t.Fatalf("keytool: %v: %s", err, out)
	}
	return path
}

// usePropertiesFiles gives the same file to Apache Kafka's own client and to a sidecar.
func (k securedApache) usePropertiesFiles(t *testing.T) {
	altered, err := k.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "trusted", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: awkwardPassword}})
	if err != nil || altered.Error() != nil {
		t.Fatal(err, altered.Error())
	}
	trust := func(kind string) string {
		return "ssl.truststore.location=" + keytool(t, kind, "-importcert", "-file", k.ca.File) + "\n"
	}
	own := k.ca.Issue("trusted", time.Hour)
	p12 := testsecure.File(t, testsecure.PKCS12(t, pkcs12.Modern, own, "changeit"))
	jks := keytool(t, "JKS", "-importkeystore", "-srckeystore", p12, "-srcstorepass", "changeit")
	inline := strings.NewReplacer("\n", " \\\n  ").Replace
	for name, c := range map[string]struct {
		port int
		file string
	}{
		"SCRAM and a PKCS12 trust store": {scramPort, trust("PKCS12") + `ssl.truststore.password=changeit
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
  username="trusted" \
  password="` + strings.NewReplacer(`\`, `\\\\`, `"`, `\\"`).Replace(awkwardPassword) + `";`},
		"JKS stores": {mutualPort, trust("JKS") + "security.protocol=SSL\nssl.keystore.password=changeit\nssl.keystore.location=" + jks},
		"a PKCS12 key store and a PEM trust store": {mutualPort, "security.protocol=SSL\nssl.keystore.password=changeit\nssl.keystore.location=" + p12 +
			"\nssl.truststore.type=PEM\nssl.truststore.location=" + k.ca.File},
		"a PEM key store and PEM text": {mutualPort, "security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location=" + testsecure.File(t, own.KeyPEM+own.CertPEM) +
			"\nssl.truststore.type=PEM\nssl.endpoint.identification.algorithm=\nssl.truststore.certificates=" + inline(k.ca.CertPEM)},
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.New(t, harness.Options{Kafka: k.Cluster})
			address := k.SpareAddress(1, c.port)
			file := testsecure.File(t, fmt.Sprintf("bootstrap.servers=%s\ngroup.id=%s\n%s", address, s.Group, c.file))
			testkafka.Script(t, "tool", "topics", "--bootstrap-server", address, "--command-config", file, "--describe", "--topic", s.Topic)
			flags := []string{"--properties", file, "--topic", s.Topic, "--target", s.App.URL()}
			if got := harness.Run(t, append([]string{"check"}, flags...)...); got.Code != 0 {
				t.Fatalf("got %+v", got)
			}
			s.Produce(harness.Keyed(10, 5)...)
			p := harness.Spawn(t, nil, append([]string{"run", "--metrics", "127.0.0.1:0", "--control", "127.0.0.1:0"}, flags...)...)
			s.Finish()
			p.Stop()
		})
	}
}

// awkwardPassword has what a properties file and JAAS each give a meaning to.
const awkwardPassword = `a"b\c;d=e #f`
