package kafkaclient

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// joined reads the library's private bytes, so this test is what notices an upgrade that changes them.
func TestJoinedFollowsTheMembership(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			k := testkafka.Start(t)
			c, err := New(config.Kafka{Brokers: k.Brokers, Properties: map[string]string{"group.protocol": protocol}}, slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			member, err := c.Consumer(kafka.ConfigMap{"group.id": k.Name("g"), "heartbeat.interval.ms": 100})
			if err != nil {
				t.Fatal(err)
			}
			defer member.Close()
			if err := member.Subscribe(k.Topic(1), nil); err != nil {
				t.Fatal(err)
			}
			testkafka.Eventually(t, func() error {
				member.Poll(0)
				if owned, _ := member.Assignment(); len(owned) == 0 {
					return errors.New("the member has no partitions")
				}
				return nil
			})
			if !member.joined() {
				t.Error("a member with a partition has not joined")
			}
			if !member.leave() || member.joined() {
				t.Error("a member that has left is still joined")
			}
		})
	}
}
