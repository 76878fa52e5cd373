// Package kafkaclient owns how Pushka reaches Kafka: the clients' properties, their credentials and
// the rotation of those, librdkafka's log, the admin calls, and the wording of Kafka's errors.
package kafkaclient

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// closeTimeout bounds every Close, since librdkafka's own has no limit.
const closeTimeout = 3 * time.Second

const logsEnabled = "go.logs.channel.enable"

// Cluster makes the clients for one Kafka cluster. It is safe for concurrent use.
type Cluster struct {
	brokers    string
	properties kafka.ConfigMap
	log        *slog.Logger
	journal    *journal
	keyring    *keyring
	admin      *Renewing[*kafka.AdminClient]
	// adminGroup is set once, under adopting.
	adminGroup atomic.Pointer[string]
	adopting   sync.Once

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// New checks the properties and reads the credentials. It does not connect to a broker.
func New(cfg config.Kafka, log *slog.Logger) (*Cluster, error) {
	if err := Validate(cfg); err != nil {
		return nil, err
	}
	c := &Cluster{brokers: addresses(cfg.Brokers), properties: userProperties(cfg), log: log}
	c.journal = newJournal(c.brokers, log)
	var err error
	if c.keyring, err = newKeyring(cfg, c.properties, c.journal); err != nil {
		return nil, err
	}
	if len(cfg.Properties) > 0 {
		if err := tryClient(c.properties, func(p kafka.ConfigMap) { c.keyring.apply(p) }, "security.", "ssl.", "sasl."); err != nil {
			return nil, fmt.Errorf("kafka.properties: %w", err)
		}
	}
	c.admin = newRenewing(c.openAdmin)

	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.workers.Go(func() { c.journal.run(ctx) })
	c.workers.Go(func() { c.keyring.watch(ctx) })
	c.workers.Go(func() { c.keyring.renewTokens(ctx) })
	return c, nil
}

var brokerProtocol = regexp.MustCompile(`\w+://`)

// addresses leaves out each broker's protocol, as Java's clients do. librdkafka would drop a broker whose protocol is
// not exactly the one in use.
func addresses(brokers []string) string {
	return brokerProtocol.ReplaceAllString(strings.Join(brokers, ","), "")
}

// Close ends the admin client and the rotation of credentials. Close the other clients first.
func (c *Cluster) Close() {
	c.admin.Close()
	c.stop()
	c.workers.Wait()
}

// Brokers returns the bootstrap addresses, separated by commas.
func (c *Cluster) Brokers() string { return c.brokers }

// Log returns the logger that the cluster was given.
func (c *Cluster) Log() *slog.Logger { return c.log }

// connect completes a client's properties with the addresses, the log and the current credentials.
// The channel is closed when those credentials are out of date.
func (c *Cluster) connect(properties kafka.ConfigMap) (stale <-chan struct{}) {
	properties["bootstrap.servers"] = c.brokers
	if _, decided := properties[logsEnabled]; !decided {
		properties[logsEnabled], properties["go.logs.channel"] = true, c.journal.events
	}
	return c.keyring.apply(properties)
}

// within runs f and reports whether it returned in time. If not, f is left running.
func within(limit time.Duration, f func()) bool {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
