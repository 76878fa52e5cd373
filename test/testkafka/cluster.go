// Package testkafka gives a test a Kafka cluster, and its own view of what is in it. It uses franz-go, so
// that what the sidecar wrote with librdkafka is read back by another client.
package testkafka

import (
	"context"
	"crypto/rand"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// BrokersVariable names the environment variable that holds the addresses of a cluster to use in place of kfake.
const BrokersVariable = "PUSHKA_TEST_BROKERS"

// Patience is how long a test waits for something that should happen. Only a failing test spends it.
const Patience = 90 * time.Second

// Cluster is a Kafka cluster, whose methods fail the test on any error. Other tests may be using it too.
type Cluster struct {
	Brokers []string
	// Fake is nil on Apache Kafka.
	Fake *kfake.Cluster
	// Client produces to the partition that a record names, or by its key if that is ByKey. It is replaced
	// when a topic grows or is deleted.
	Client *kgo.Client
	Admin  *kadm.Client

	t    testing.TB
	opts []kgo.Opt
	// admin is apart from Client because purging its metadata would reset a producer's sequence numbers.
	admin *kgo.Client
}

// Start returns the cluster that BrokersVariable names, and otherwise a kfake of the test's own.
func Start(t testing.TB) *Cluster {
	t.Helper()
	if brokers := os.Getenv(BrokersVariable); brokers != "" {
		return Connect(t, strings.Split(brokers, ","))
	}
	return StartFake(t)
}

// StartFake always starts a kfake, for a test that injects faults. Its group settings are those of scripts/kafka.
func StartFake(t testing.TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	fake, err := kfake.NewCluster(append([]kfake.Opt{
		kfake.NumBrokers(1),
		kfake.GroupMinSessionTimeout(time.Second),
		kfake.BrokerConfigs(map[string]string{
			"group.consumer.heartbeat.interval.ms": "500",
			"group.consumer.session.timeout.ms":    "10000",
		}),
	}, opts...)...)
	if err != nil {
		t.Fatalf("starting kfake: %v", err)
	}
	t.Cleanup(fake.Close)
	c := Connect(t, fake.ListenAddrs())
	c.Fake = fake
	return c
}

// Connect uses a cluster that is running already. The options, such as credentials, go to every client.
func Connect(t testing.TB, brokers []string, opts ...kgo.Opt) *Cluster {
	t.Helper()
	c := &Cluster{Brokers: brokers, t: t, opts: opts}
	c.Client = c.NewClient()
	c.admin = c.NewClient()
	c.Admin = kadm.NewClient(c.admin)
	return c
}

// NewClient returns another client, which is closed when the test ends.
func (c *Cluster) NewClient(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	base := append([]kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.UnknownTopicRetries(-1),
		kgo.RecordPartitioner(partitioner{}),
		kgo.ProducerLinger(0),
		kgo.DisableClientMetrics(),
	}, c.opts...)
	client, err := kgo.NewClient(append(base, opts...)...)
	c.must(err, "making a client")
	c.t.Cleanup(client.Close)
	return client
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns a name for a topic or group that no other test uses.
func (c *Cluster) Name(prefix string) string {
	return notInNames.ReplaceAllString(strings.ToLower(prefix+"-"+rand.Text()[:10]), "-")
}

// Eventually waits until check returns nil, and fails the test with its last error if that takes too long.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still, after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// retry repeats a request while the cluster is not ready for it, as after a topic's creation or a restart.
func (c *Cluster) retry(request func(ctx context.Context) error) {
	c.t.Helper()
	Eventually(c.t, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), Patience/3)
		defer cancel()
		return request(ctx)
	})
}

func (c *Cluster) must(err error, doing string) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%s: %v", doing, err)
	}
}
