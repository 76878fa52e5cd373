package testkafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestRecordsAndCommitsAreReadBack(t *testing.T) {
	c := testkafka.Start(t)
	topic, group := c.Topic(2), c.Name("group")
	c.GrowTopic(topic, 3)
	c.Produce(topic, &kgo.Record{Partition: 2}, &kgo.Record{Partition: 2}, &kgo.Record{Partition: testkafka.ByKey, Key: []byte("k")})
	if got := len(c.Consume(topic)); got != 3 {
		t.Errorf("read %d records, want 3", got)
	}
	if got := c.Lag(group, topic); got != 3 {
		t.Errorf("a new group lags by %d, want 3", got)
	}
	c.Commit(group, topic, 2, 2, "note")
	if lag, commit := c.Lag(group, topic), c.Committed(group, topic)[2]; lag != 1 || commit.Metadata != "note" {
		t.Errorf("lag %d with %+v, want 1 and the metadata", lag, commit)
	}
	c.DeleteTopic(topic)
	if got := c.Consume(topic); got != nil {
		t.Errorf("a deleted topic has %v", got)
	}
}
