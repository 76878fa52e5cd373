package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

// securedApache is a broker with ACLs, and a listener for each way of signing in.
type securedApache struct {
	*testkafka.Apache
	ca *testsecure.Authority
}

// The listeners, by their spare port.
const (
	tlsPort = 1 + iota
	mutualPort
	scramPort
	bearerPort
)

func startSecuredApache(t *testing.T) securedApache {
	ca := testsecure.NewAuthority(t)
	own := ca.Issue("broker", 10*time.Hour)
	k := testkafka.StartApache(t, 1,
		"listeners=PLAINTEXT://127.0.0.1:@PORT@,CONTROLLER://127.0.0.1:@CONTROLLER@,"+
			"TLS://127.0.0.1:@PORT1@,MUTUAL://127.0.0.1:@PORT2@,SCRAM://127.0.0.1:@PORT3@,BEARER://127.0.0.1:@PORT4@",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SCRAM:SASL_SSL,BEARER:SASL_SSL",
		"ssl.keystore.type=PEM", "ssl.keystore.location="+testsecure.File(t, own.KeyPEM+own.CertPEM),
		"ssl.truststore.type=PEM", "ssl.truststore.location="+ca.File,
		"listener.name.mutual.ssl.client.auth=required",
		"listener.name.scram.sasl.enabled.mechanisms=SCRAM-SHA-512",
		"listener.name.scram.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"listener.name.bearer.sasl.enabled.mechanisms=OAUTHBEARER", "listener.name.bearer.connections.max.reauth.ms=3600000",
		"listener.name.bearer.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule "+
			`required unsecuredLoginStringClaim_sub="broker";`,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users=User:ANONYMOUS;User:CN=trusted;User:trusted",
	)
	setPassword(t, k.Admin, "hunter2")
	return securedApache{k, ca}
}

// scene returns a scene whose sidecars use one of the listeners.
func (k securedApache) scene(t *testing.T, port int, settings ...string) *harness.Scene {
	return harness.New(t, harness.Options{Kafka: k.Cluster, Settings: k.settings(port, settings...)})
}

func (k securedApache) settings(port int, more ...string) []string {
	return append([]string{"kafka.brokers: [" + k.SpareAddress(1, port) + "]", "kafka.tls.ca_file: " + k.ca.File}, more...)
}

func certificateSettings(t *testing.T, c testsecure.Certificate) []string {
	return []string{"kafka.tls.cert_file: " + testsecure.File(t, c.CertPEM), "kafka.tls.key_file: " + testsecure.File(t, c.KeyPEM)}
}

const scramSetting = "kafka.sasl: {mechanism: scram-sha-512, username: app, password: hunter2}"

func TestOnASecuredApacheKafka(t *testing.T) {
	t.Parallel()
	k := startSecuredApache(t)
	stranger := testsecure.NewAuthority(t)

	t.Run("TLS", func(t *testing.T) {
		s := k.scene(t, tlsPort)
		s.Start()
		exercise(s)
	})
	t.Run("mutual TLS", func(t *testing.T) {
		s := k.scene(t, mutualPort, certificateSettings(t, k.ca.Issue("trusted", time.Hour))...)
		s.Start()
		exercise(s)
	})
	t.Run("tokens that expire", k.outliveTokens)
	t.Run("properties files", k.usePropertiesFiles)
	t.Run("the least ACLs", k.grantLeastACLs)
	t.Run("the state topic's ACLs", k.grantStateTopic)

	for name, c := range map[string]struct {
		port     int
		settings []string
		say      string
	}{
		"another CA":               {tlsPort, []string{"kafka.tls.ca_file: " + stranger.File}, "certificate is not trusted"},
		"no TLS":                   {tlsPort, []string{"kafka.tls: false"}, "set kafka.tls"},
		"no certificate":           {mutualPort, nil, "refused the client certificate"},
		"a stranger's certificate": {mutualPort, certificateSettings(t, stranger.Issue("trusted", time.Hour)), "refused the client certificate"},
		"an expired certificate":   {mutualPort, certificateSettings(t, k.ca.Issue("trusted", -time.Hour)), "refused the client certificate"},
		"no SASL":                  {scramPort, nil, "set kafka.sasl"},
		"a wrong password":         {scramPort, []string{scramSetting, "kafka.sasl.password: hunter3"}, "refused the credentials"},
		"another mechanism":        {scramPort, []string{scramSetting, "kafka.sasl.mechanism: plain"}, "does not offer this SASL mechanism"},
		"a wrong token":            {bearerPort, []string{"kafka.sasl: {mechanism: oauthbearer, token: hunter3}"}, "refused the credentials"},
	} {
		t.Run(name+" is named", func(t *testing.T) {
			sidecar := k.scene(t, c.port, c.settings...).Start()
			if sidecar.AwaitLog(c.say); strings.Contains(sidecar.Output(), "hunter") {
				t.Error("a secret is in the log")
			}
		})
	}
}

// outliveTokens uses the unsigned tokens that Kafka takes by default. The broker ends each session when
// its token expires.
func (k securedApache) outliveTokens(t *testing.T) {
	file := testsecure.File(t, "")
	renew := func() {
		expiry := time.Now().Add(4 * time.Second)
		encode := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"sub":"trusted","iat":%d,"exp":%d}`, time.Now().Unix(), expiry.Unix())
		testsecure.Rewrite(t, file, encode([]byte(`{"alg":"none"}`))+"."+encode(claims)+".")
	}
	renew()
	var renewer sync.WaitGroup
	t.Cleanup(renewer.Wait)
	var renewals atomic.Int64
	renewer.Go(func() {
		for tick := time.Tick(time.Second); ; renewals.Add(1) {
			select {
			case <-t.Context().Done():
				return
			case <-tick:
				renew()
			}
		}
	})
	s := k.scene(t, bearerPort, fmt.Sprintf("kafka.sasl: {mechanism: oauthbearer, token: {file: %q}}", file))
	s.Start()
	dead := exercise(s)
	before := renewals.Load()
	s.Await("the first sessions to end", func() bool { return renewals.Load() > before+5 })
	exercise(s, dead...)
}

// grantLeastACLs follows the table in docs/security.md. Each missing grant is named, and the whole is enough.
func (k securedApache) grantLeastACLs(t *testing.T) {
	out := k.Topic(1)
	s := k.scene(t, scramPort, scramSetting, "publish.topics: ["+out+"]")
	config := s.Config()
	grant := func(acl *kadm.ACLBuilder, operations ...kadm.ACLOperation) { k.grant(t, acl, operations...) }
	logs := func(say string) {
		t.Helper()
		sidecar := s.Start()
		sidecar.AwaitLog(say)
		sidecar.Kill()
	}
	run := func(code int, say string, args ...string) {
		t.Helper()
		if r := harness.Run(t, append(args, "--config", config)...); r.Code != code || !strings.Contains(r.Stdout+r.Stderr, say) {
			t.Fatalf("%q gave %+v, want exit %d and %q", args, r, code, say)
		}
	}

	logs("needs Read on a topic")
	grant(kadm.NewACLs().Topics(s.Topic), kadm.OpRead, kadm.OpDescribeConfigs)
	run(1, "--operation Write --operation DescribeConfigs --topic "+s.DLQTopic, "run")
	grant(kadm.NewACLs().Topics(s.DLQTopic), kadm.OpWrite, kadm.OpDescribeConfigs)
	run(1, "--create --topic "+s.DLQTopic, "run")
	grant(kadm.NewACLs().Topics(s.DLQTopic), kadm.OpCreate)
	logs("grant Read on group")
	grant(kadm.NewACLs().Groups(s.Group), kadm.OpRead)

	sidecar := s.Start()
	exercise(s)
	run(0, s.Topic, "lag")
	run(1, s.Group+".pushka", "pause")
	_, control := sidecar.Addresses()
	publish := httpPublisher(control, out)
	if _, err := publish(t.Context(), "v"); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("publishing without Write gave %v", err)
	}
	grant(kadm.NewACLs().Topics(out), kadm.OpWrite)
	testkafka.Eventually(t, func() error { _, err := publish(t.Context(), "v"); return err })

	sidecar.Stop()
	grant(kadm.NewACLs().Groups(s.Group+".pushka"), kadm.OpRead)
	s.Start().AwaitLog("(?i)assigned")
	run(0, "", "pause")
	run(0, "", "resume")
	run(0, "", "check")

	receipts := s.Group + ".redriven.dlq"
	grant(kadm.NewACLs().Topics(s.DLQTopic, receipts), kadm.OpRead)
	run(0, "bad", "dlq", "list")
	grant(kadm.NewACLs().Topics(receipts), kadm.OpWrite, kadm.OpCreate, kadm.OpDescribeConfigs)
	grant(kadm.NewACLs().Groups(s.Group+".pushka.redrive"), kadm.OpRead)
	s.App.Handle(nil)
	// The letter's key has gone on.
	run(0, "", "dlq", "redrive", "--overtaken")
	if acked := s.App.Acked(); acked != 20 {
		t.Errorf("the app has acked %d records after the redrive, want all 20", acked)
	}
}

// grant allows the user "app" some operations, and waits until the broker knows.
func (k securedApache) grant(t *testing.T, acl *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
	t.Helper()
	acl.Allow("User:app").AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(operations...)
	if created, err := k.Admin.CreateACLs(t.Context(), acl); err != nil || created[0].Err != nil {
		t.Fatal(created, err)
	}
	testkafka.Eventually(t, func() error {
		found, err := k.Admin.DescribeACLs(t.Context(), acl)
		for _, filter := range found {
			if len(filter.Described) == 0 {
				return fmt.Errorf("the broker does not have %+v", filter)
			}
		}
		return err
	})
}
