package kafkaclient

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/test/testsecure"
)

// startSTS stands in for AWS's token service. The id of the keys that it gives is the role and its session's name.
func startSTS(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s.%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>`+
			`<SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			r.FormValue("Action"), r.FormValue("RoleArn"), r.FormValue("RoleSessionName"), time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	}))
	t.Cleanup(server.Close)
	// The SDK makes its client for STS before it reads the general AWS_ENDPOINT_URL.
	t.Setenv("AWS_ENDPOINT_URL_STS", server.URL)
}

func TestARolesSessionKeepsItsNameOverRenewals(t *testing.T) {
	startSTS(t)
	identity := map[string]string{"AWS_WEB_IDENTITY_TOKEN_FILE": testsecure.File(t, "jwt"), "AWS_ROLE_ARN": "pod"}
	profiles := map[string]string{"AWS_CONFIG_FILE": testsecure.File(t,
		"[profile keys]\naws_access_key_id=A\naws_secret_access_key=s\n[profile other]\nrole_arn=other\nsource_profile=keys\n")}
	for _, c := range []struct {
		name, givenName, want string
		env                   map[string]string
		sasl                  config.SASL
	}{
		{"a web identity", "", "pod.pushka-", identity, config.SASL{}},
		{"a web identity with a name", "mine", "pod.mine", identity, config.SASL{}},
		{"a profile's role", "", "other.pushka-", profiles, config.SASL{Profile: "other"}},
		{"role_arn", "", "kafka.pushka-", identity, config.SASL{RoleARN: "kafka"}},
		{"session_name", "", "kafka.orders", identity, config.SASL{RoleARN: "kafka", SessionName: "orders"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("AWS_ROLE_SESSION_NAME", c.givenName)
			for name, value := range c.env {
				t.Setenv(name, value)
			}
			tokens, err := mskTokens(config.Kafka{Brokers: []string{"b-1.x.c1.kafka.eu-north-1.amazonaws.com:9098"}, SASL: &c.sasl})
			if err != nil {
				t.Fatal(err)
			}
			signers := map[string]bool{}
			for range 3 {
				token, _, err := tokens(t.Context())
				signed, _ := base64.RawURLEncoding.DecodeString(token.TokenValue)
				_, credential, _ := strings.Cut(string(signed), "X-Amz-Credential=")
				signer, _, _ := strings.Cut(credential, "%2F")
				if err != nil || !strings.HasPrefix(signer, c.want) || !strings.HasPrefix(string(signed), "https://kafka.eu-north-1.") {
					t.Fatalf("got %s and %v, want a token of %s…", signed, err, c.want)
				}
				signers[signer] = true
			}
			if len(signers) != 1 {
				t.Errorf("the tokens are of %v", signers)
			}
		})
	}
}
