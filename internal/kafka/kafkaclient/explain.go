package kafkaclient

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Code returns the code of the Kafka error in err's chain, or kafka.ErrNoError if there is none.
func Code(err error) kafka.ErrorCode {
	if e, ok := errors.AsType[kafka.Error](err); ok {
		return e.Code()
	}
	return kafka.ErrNoError
}

// IsConnection reports whether err means that a broker could not be reached, or did not let us in.
// The cluster logs the cause of such errors itself.
func IsConnection(err error) bool {
	switch Code(err) {
	case kafka.ErrTransport, kafka.ErrAllBrokersDown, kafka.ErrResolve, kafka.ErrSsl, kafka.ErrAuthentication,
		kafka.ErrTimedOut, kafka.ErrTimedOutQueue, kafka.ErrMsgTimedOut:
		return true
	default:
		return errors.Is(err, context.DeadlineExceeded)
	}
}

type explained struct {
	error
	remedy string
}

func (e explained) Error() string {
	return strings.Replace(e.error.Error(), context.DeadlineExceeded.Error(), "timed out", 1) + "; " + e.remedy
}

func (e explained) Unwrap() error { return e.error }

// Explain adds the likely cause and its fix to an error from a Kafka client, once.
func (c *Cluster) Explain(err error) error {
	if _, done := errors.AsType[explained](err); done || err == nil {
		return err
	}
	if remedy, ok := remedies[Code(err)]; ok {
		return explained{err, remedy.words(c.properties)}
	}
	if !IsConnection(err) {
		return err
	}
	// A call only times out; why the connection failed is in librdkafka's log.
	if trouble := c.journal.trouble(); trouble != "" {
		return explained{err, trouble}
	}
	if cause := diagnose(err.Error()); cause != unreachable {
		return explained{err, cause.String()}
	}
	return explained{err, "no answer from Kafka at " + c.brokers}
}

// A cause is a reason why connections fail.
type cause struct{ problem, fix string }

func (c cause) String() string { return c.problem + ": " + c.fix }

var (
	unreachable = cause{"cannot reach Kafka", "check kafka.brokers, and that the addresses which the brokers advertise can be reached from here"}
	noToken     = cause{"cannot get a token for Kafka", "check kafka.sasl"}
	needsTLS    = cause{"Kafka closed the connection at once", "unless it is restarting, this port needs TLS or a valid client certificate: set kafka.tls"}
	needsSASL   = cause{"Kafka closed the connection at the first request", "unless it is restarting, this port needs authentication: set kafka.sasl"}
)

// symptoms map librdkafka's and OpenSSL's wording, in lower case, to causes. The first match counts.
var symptoms = []struct {
	phrases []string
	cause
}{
	{
		[]string{"certificate verify failed"},
		cause{"Kafka's certificate is not trusted", "kafka.tls.ca_file must hold its CA, and it must be in date and name the broker's host"},
	},
	{
		[]string{"certificate required", "bad certificate", "unknown ca", "certificate expired", "certificate unknown", "certificate revoked"},
		cause{"Kafka refused the client certificate", "kafka.tls.cert_file must be set, in date, and signed by a CA that the brokers trust"},
	},
	{
		[]string{"ssl handshake", "in state ssl_handshake"},
		cause{"the TLS handshake with Kafka failed", "check that this port speaks TLS, and whether it needs a client certificate"},
	},
	{[]string{"timed out"}, unreachable},
	{
		[]string{"unsupported sasl mechanism", "mechanism handshake failed", "in state auth_handshake"},
		cause{"Kafka does not offer this SASL mechanism on this port", "check kafka.sasl.mechanism and the port"},
	},
	{
		[]string{"sasl authentication error", "saslauthenticate", "in state auth", "in state reauth"},
		cause{"Kafka refused the credentials", "the username, password or token in kafka.sasl is wrong or has expired"},
	},
}

func diagnose(message string) cause {
	message = strings.ToLower(message)
	for _, s := range symptoms {
		for _, phrase := range s.phrases {
			if strings.Contains(message, phrase) {
				return s.cause
			}
		}
	}
	if !strings.Contains(message, "disconnected") {
		return unreachable
	}
	// A broker hangs up without a word on a client that speaks the wrong protocol.
	switch {
	case strings.Contains(message, "in state apiversion_query"):
		return needsTLS
	case briefConnection.MatchString(message) && !strings.Contains(message, "sasl_"):
		return needsSASL
	default:
		return unreachable
	}
}

var briefConnection = regexp.MustCompile(`after \d\d?\d?ms in state up`)
