package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	msksigner "github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/oauth"
)

// mskTokens signs tokens for Amazon MSK with the AWS SDK's default chain of credentials. An empty
// region means the SDK's own.
func mskTokens(region string) (tokenSource, error) {
	aws, err := awsconfig.LoadDefaultConfig(context.Background(), awsconfig.WithRegion(region))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	if aws.Region == "" {
		return nil, errors.New("the cluster's AWS region is not known: set kafka.sasl.region, or AWS_REGION")
	}
	return func(ctx context.Context) (kafka.OAuthBearerToken, time.Duration, error) {
		token, err := signForMSK(ctx, aws.Region)
		return token, oauth.HalfLife(token.Expiration), err
	}, nil
}

func signForMSK(ctx context.Context, region string) (kafka.OAuthBearerToken, error) {
	// Loaded anew each time: the SDK would keep keys from a file for ever, and others until they expire.
	aws, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(region))
	if err != nil {
		return kafka.OAuthBearerToken{}, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	keys, err := aws.Credentials.Retrieve(ctx)
	if err != nil {
		// The SDK goes on to quote that output, keys and all.
		if strings.Contains(err.Error(), "parse failed of process output") {
			err = errors.New("credential_process must print one JSON object and nothing else, with Expiration in RFC 3339 form")
		}
		return kafka.OAuthBearerToken{}, fmt.Errorf("finding AWS credentials: %w", err)
	}
	value, expiryMs, err := msksigner.GenerateAuthTokenFromCredentialsProvider(ctx, region, credentials.StaticCredentialsProvider{Value: keys})
	token := kafka.OAuthBearerToken{TokenValue: value, Expiration: time.UnixMilli(expiryMs)}
	// The signer always says 15 minutes, but a token dies with the keys that signed it.
	if keys.CanExpire && keys.Expires.Before(token.Expiration) {
		token.Expiration = keys.Expires
	}
	return token, err
}
