// Package config reads and checks Pushka's configuration. What it returns has every default filled in.
package config

import "time"

// Config is the whole configuration of one process.
type Config struct {
	Kafka         Kafka          `yaml:"kafka"`
	Listen        Listen         `yaml:"listen"`
	Buffer        Size           `yaml:"buffer"`
	DrainTimeout  time.Duration  `yaml:"drain_timeout"`
	Subscriptions []Subscription `yaml:"subscriptions"`
	Publish       Publish        `yaml:"publish"`
}

// Size is a number of bytes.
type Size int64

// Kafka says how to reach the cluster.
type Kafka struct {
	Brokers []string `yaml:"brokers"`
	// TLS is nil for plain connections.
	TLS *TLS `yaml:"tls"`
	// SASL is nil for no authentication.
	SASL *SASL `yaml:"sasl"`
	// PropertiesFile is a client.properties, Java's or librdkafka's. Load has read it into the other settings.
	PropertiesFile string `yaml:"properties_file"`
	// Properties are librdkafka's own. Load has translated those that were written for Java.
	Properties map[string]string `yaml:"properties"`

	// TrustStore is Java's ssl.truststore.location, for which librdkafka has no property.
	TrustStore Store
	// Unused names the properties that were passed over, since they have no effect here.
	Unused []string
}

// Store is a file of certificates in JKS, PKCS#12 or PEM form. File is empty for none.
type Store struct {
	File     string
	Password Secret
}

// TLS holds the files for one side of a TLS connection. They are read again when they change.
type TLS struct {
	CAFile   string `yaml:"ca_file"`
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
	// ServerName overrides the name that the peer's certificate must carry. Not for Kafka.
	ServerName         string `yaml:"server_name"`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify"`
}

// SASL mechanisms.
const (
	Plain       = "plain"
	ScramSHA256 = "scram-sha-256"
	ScramSHA512 = "scram-sha-512"
	OAuthBearer = "oauthbearer"
	MSKIAM      = "aws-msk-iam"
)

// SASL says how to sign in to Kafka.
type SASL struct {
	Mechanism string `yaml:"mechanism"`
	Username  Secret `yaml:"username"`
	Password  Secret `yaml:"password"`
	// Token or OIDC gives OAuthBearer its tokens.
	Token Secret `yaml:"token"`
	OIDC  *OIDC  `yaml:"oidc"`
	// The rest is for MSKIAM. RoleARN is a role to assume with the keys that the AWS SDK finds.
	Region      string `yaml:"region"`
	Profile     string `yaml:"profile"`
	RoleARN     string `yaml:"role_arn"`
	SessionName string `yaml:"session_name"`
}

// OIDC describes an OAuth client-credentials grant.
type OIDC struct {
	TokenURL     string            `yaml:"token_url"`
	ClientID     string            `yaml:"client_id"`
	ClientSecret Secret            `yaml:"client_secret"`
	Scope        string            `yaml:"scope"`
	Audience     string            `yaml:"audience"`
	Extensions   map[string]string `yaml:"extensions"`
	CAFile       string            `yaml:"ca_file"`
}

// Listen holds the sidecar's own addresses.
type Listen struct {
	Metrics string `yaml:"metrics"`
	// Control is a loopback host:port, or unix:// and a path.
	Control string `yaml:"control"`
}

// Publish says what the app may produce through the sidecar.
type Publish struct {
	Topics     []string `yaml:"topics"`
	MaxRequest Size     `yaml:"max_request"`
}

// Subscription is one consumer group and the app that gets its records.
type Subscription struct {
	Name string `yaml:"name"`
	// Topics are names, or patterns where they begin with ^.
	Topics      []string    `yaml:"topics"`
	Group       string      `yaml:"group"`
	Start       Start       `yaml:"start"`
	Target      Target      `yaml:"target"`
	Ordering    string      `yaml:"ordering"`
	OrderingKey string      `yaml:"ordering_key"`
	Concurrency Concurrency `yaml:"concurrency"`
	Batch       Batch       `yaml:"batch"`
	Retry       Retry       `yaml:"retry"`
	DeadLetter  DeadLetter  `yaml:"dead_letter"`
	// RateLimit is in records a second; zero for none.
	RateLimit  float64       `yaml:"rate_limit"`
	MaxAge     time.Duration `yaml:"max_age"`
	KeepLatest bool          `yaml:"keep_latest"`
	Tombstones string        `yaml:"tombstones"`
	Decode     Decode        `yaml:"decode"`
	Rules      []Rule        `yaml:"rules"`

	// deadLetters holds the dead-letter topics of all subscriptions.
	deadLetters map[string]bool
}

// Start is where a group begins on a topic for which it has no offsets. The zero value is the
// earliest record.
type Start struct {
	Latest bool
	Time   time.Time
}

// Values of Subscription.Ordering.
const (
	OrderKey       = "key"
	OrderPartition = "partition"
	OrderNone      = "none"
)

// Values of Subscription.Tombstones and Rule.Then.
const (
	Deliver        = "deliver"
	Skip           = "skip"
	Forward        = "forward"
	ThenDeadLetter = "dead_letter"
)

// Values of Target.Mode.
const (
	ModeSingle = "single"
	ModeBatch  = "batch"
	ModeStream = "stream"
)

// Values of Target.Format.
const (
	FormatPushka      = "pushka"
	FormatCloudEvents = "cloudevents"
)

// Target is the app.
type Target struct {
	URL         string        `yaml:"url"`
	Mode        string        `yaml:"mode"`
	Timeout     time.Duration `yaml:"timeout"`
	Health      string        `yaml:"health"`
	MaxRequest  Size          `yaml:"max_request"`
	ContentType string        `yaml:"content_type"`
	Format      string        `yaml:"format"`
	// TLS adjusts grpcs:// and https://; nil for the system's roots and no client certificate.
	TLS *TLS `yaml:"tls"`
	// Headers go with every call, and Token as "Authorization: Bearer …".
	Headers map[string]Secret `yaml:"headers"`
	Token   Secret            `yaml:"token"`
	// OnRebalance is empty for no events, "true" for gRPC's OnRebalance, or the HTTP path to post to.
	OnRebalance string `yaml:"on_rebalance"`
}

// Concurrency limits what the app has at once.
type Concurrency struct {
	Min    int `yaml:"min"`
	Max    int `yaml:"max"`
	PerKey int `yaml:"per_key"`
}

// Batch shapes the calls of batch mode.
type Batch struct {
	MaxRecords int           `yaml:"max_records"`
	MaxWait    time.Duration `yaml:"max_wait"`
	KeyRuns    bool          `yaml:"key_runs"`
}

// Retry is the retry policy.
type Retry struct {
	Attempts   int           `yaml:"attempts"`
	Backoff    time.Duration `yaml:"backoff"`
	MaxBackoff time.Duration `yaml:"max_backoff"`
	// MaxElapsed is zero for no limit.
	MaxElapsed  time.Duration `yaml:"max_elapsed"`
	OutageGuard bool          `yaml:"outage_guard"`
}

// DeadLetter names the topic for records that keep failing.
type DeadLetter struct {
	Topic string `yaml:"topic"`
	// Hold says which dead letters keep their key from going on.
	Hold string `yaml:"hold"`
}

// Values of DeadLetter.Hold.
const (
	HoldFailures = "failures"
	HoldAll      = "all"
	HoldNone     = "none"
)

// Values of Decode.Key and Decode.Value.
const (
	DecodeBytes    = "bytes"
	DecodeString   = "string"
	DecodeJSON     = "json"
	DecodeRegistry = "schema_registry"
)

// IsDocument reports whether a value of Decode.Key or Decode.Value gives fields that an expression can read.
func IsDocument(format string) bool { return format == DecodeJSON || format == DecodeRegistry }

// Decode says how keys and values become JSON.
type Decode struct {
	Key      string   `yaml:"key"`
	Value    string   `yaml:"value"`
	Registry Registry `yaml:"registry"`
}

// Values of Registry.ApicurioID.
const (
	GlobalID  = "global"
	ContentID = "content"
)

// RegistryExtensionHeaders are the HTTP headers in which Confluent Cloud's registry takes the extensions of an OIDC section.
var RegistryExtensionHeaders = map[string]string{"logicalCluster": "Target-Sr-Cluster", "identityPoolId": "Confluent-Identity-Pool-Id"}

// Registry is a schema registry: Confluent's, one with the same API, or Apicurio's.
type Registry struct {
	URL      string `yaml:"url"`
	Username Secret `yaml:"username"`
	Password Secret `yaml:"password"`
	// Token or OIDC gives a bearer token, in place of a password.
	Token Secret `yaml:"token"`
	OIDC  *OIDC  `yaml:"oidc"`
	TLS   *TLS   `yaml:"tls"`
	// ApicurioID says which of Apicurio's ids a record's prefix holds. Empty means its serializers' default.
	ApicurioID string `yaml:"apicurio_id"`
}

// Rule acts on the records for which a CEL expression holds.
type Rule struct {
	When  string `yaml:"when"`
	Then  string `yaml:"then"`
	Topic string `yaml:"topic"`
}
