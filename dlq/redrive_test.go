package dlq

import (
	"testing"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// emptyQueue returns a queue whose topics do not exist.
func emptyQueue(t *testing.T, k *testkafka.Cluster) (*Queue, *clienttest.Log) {
	t.Helper()
	c, log := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	sub := &config.Subscription{Group: "billing", DeadLetter: config.DeadLetter{Topic: k.Name("dead")}}
	return NewQueue(c, sub, nil, c.Log()), log
}

func TestReceiptsGoOnlyToATopicThatKeepsThem(t *testing.T) {
	t.Parallel()
	k := testkafka.Start(t)
	q, log := emptyQueue(t, k)
	if err := q.ensureReceipts(t.Context()); err != nil || log.Count("created the receipt topic") != 1 || log.Count("dead-letter topic") > 0 {
		t.Errorf("creating the topic gave %v", err)
	}
	q.sub.DeadLetter.Topic = k.Name("other")
	k.CreateTopic(q.receiptTopic(), 1, "retention.ms=604800000")
	clienttest.Says(t, q.ensureReceipts(t.Context()), "unusable receipt topic", "retention.ms=604800000",
		"--topic "+q.receiptTopic()+" --add-config retention.ms=-1,retention.bytes=-1")
}

func TestAMistypedGroupIsAnErrorAndNotAnEmptyQueue(t *testing.T) {
	t.Parallel()
	q, _ := emptyQueue(t, testkafka.Start(t))
	_, readErr := q.Read(t.Context(), Filter{}, nil)
	_, redriveErr := q.Redrive(t.Context(), Redrive{})
	for _, err := range []error{readErr, redriveErr} {
		clienttest.Says(t, err, q.sub.DeadLetter.Topic, `group "billing"`, "does not exist")
	}
}
