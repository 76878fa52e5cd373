package kafkaclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	msksigner "github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/oauth"
)

// mskHost finds the region in the name of an MSK broker, as AWS's library for Java does.
var mskHost = regexp.MustCompile(`\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com\b`)

// msk signs tokens for Amazon MSK with the AWS SDK's default chain of credentials.
type msk struct {
	sasl   *config.SASL
	region string
	// session names every role's session for which the user gives no name. The SDK would make up a new one each time,
	// and since it is part of the principal, brokers would refuse to re-authenticate a connection.
	session string
}

func mskTokens(cfg config.Kafka) (tokenSource, error) {
	m := &msk{sasl: cfg.SASL, region: cfg.SASL.Region, session: "pushka-" + rand.Text()}
	if found := mskHost.FindStringSubmatch(strings.Join(cfg.Brokers, ",")); found != nil {
		m.region = cmp.Or(m.region, found[1])
	}
	loaded, err := m.load(context.Background())
	if err != nil {
		return nil, err
	}
	if m.region = loaded.Region; m.region == "" {
		return nil, errors.New("the cluster's AWS region is not known: set kafka.sasl.region, or AWS_REGION")
	}
	return func(ctx context.Context) (kafka.OAuthBearerToken, time.Duration, error) {
		token, err := m.sign(ctx)
		return token, oauth.HalfLife(token.Expiration), err
	}, nil
}

// load is called for each token: the SDK would keep keys from a file for ever, and others until they expire.
func (m *msk) load(ctx context.Context) (aws.Config, error) {
	sessionName := func(own string) string { return cmp.Or(m.sasl.SessionName, own, m.session) }
	nameSession := func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = sessionName(o.RoleSessionName) }
	loaded, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(m.region), awsconfig.WithSharedConfigProfile(m.sasl.Profile),
		awsconfig.WithAssumeRoleCredentialOptions(nameSession),
		awsconfig.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = sessionName(o.RoleSessionName) }))
	if err != nil {
		return loaded, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	if m.sasl.RoleARN != "" {
		loaded.Credentials = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(loaded), m.sasl.RoleARN, nameSession)
	}
	return loaded, nil
}

func (m *msk) sign(ctx context.Context) (kafka.OAuthBearerToken, error) {
	loaded, err := m.load(ctx)
	if err != nil {
		return kafka.OAuthBearerToken{}, err
	}
	keys, err := loaded.Credentials.Retrieve(ctx)
	if err != nil {
		// The SDK goes on to quote that output, keys and all.
		if strings.Contains(err.Error(), "parse failed of process output") {
			err = errors.New("credential_process must print one JSON object and nothing else, with Expiration in RFC 3339 form")
		}
		return kafka.OAuthBearerToken{}, fmt.Errorf("finding AWS credentials: %w", err)
	}
	value, expiryMs, err := msksigner.GenerateAuthTokenFromCredentialsProvider(ctx, m.region, credentials.StaticCredentialsProvider{Value: keys})
	token := kafka.OAuthBearerToken{TokenValue: value, Expiration: time.UnixMilli(expiryMs)}
	// The signer always says 15 minutes, but a token dies with the keys that signed it.
	if keys.CanExpire && keys.Expires.Before(token.Expiration) {
		token.Expiration = keys.Expires
	}
	return token, err
}
