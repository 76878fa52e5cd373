package upgrade

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

var update = flag.Bool("update", false, "have the released build write the fixture again")

const fixturePath = "testdata/released.json"

// A fixture is all that the released build left in Kafka at the story's halfway point.
type fixture struct {
	// Commits are by group and partition, and Records by topic.
	Commits map[string]map[int32]storedCommit `json:"commits"`
	Records map[string][]storedRecord         `json:"records"`
}

type storedCommit struct {
	Offset   int64  `json:"offset"`
	Metadata string `json:"metadata"`
}

type storedRecord struct {
	Key     string         `json:"key"`
	Value   string         `json:"value"`
	Headers []storedHeader `json:"headers,omitempty"`
}

type storedHeader struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// fixtureStory has a broker of its own, since stored data names its group and topics.
func fixtureStory(t *testing.T, opts ...kfake.Opt) *story {
	t.Helper()
	kafka := testkafka.StartFake(t, opts...)
	kafka.CreateTopic("orders", partitions)
	return newStory(t, harness.Options{Kafka: kafka, Topic: "orders", Group: "billing"})
}

func TestThisBuildGoesOnFromTheReleasedOnesFixture(t *testing.T) {
	t.Parallel()
	if *update {
		writeFixture(t)
	}
	var f fixture
	text, err := os.ReadFile(fixturePath)
	if err == nil {
		err = json.Unmarshal(text, &f)
	}
	if err != nil {
		t.Fatal(err)
	}
	s := fixtureStory(t)
	s.Produce(s.records...)
	for _, r := range s.with(acked) {
		s.History.Discarded(0, harness.ID(r))
	}
	for topic, records := range f.Records {
		s.Kafka.CreateTopic(topic, 1, "retention.ms=-1")
		for _, stored := range records {
			r := &kgo.Record{Key: []byte(stored.Key), Value: []byte(stored.Value)}
			for _, h := range stored.Headers {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: []byte(h.Value)})
			}
			s.Kafka.Produce(topic, r)
		}
	}
	for group, commits := range f.Commits {
		for partition, c := range commits {
			s.Kafka.Commit(group, s.Topic, partition, c.Offset, c.Metadata)
		}
	}
	s.finish()
}

func writeFixture(t *testing.T) {
	binary := released(t)
	// Kafka 2.7 has no topic ids, which would tie the stored data to this run's topics.
	s := fixtureStory(t, kfake.MaxVersions(kversion.V2_7_0()))
	s.Kafka.CreateTopic(s.DLQTopic, 1, "max.message.bytes=2000000")
	s.begin(binary)

	f := fixture{Commits: map[string]map[int32]storedCommit{}, Records: map[string][]storedRecord{}}
	for _, group := range []string{s.Group, s.Group + ".pushka"} {
		f.Commits[group] = map[int32]storedCommit{}
		for partition, c := range s.Kafka.Committed(group, s.Topic) {
			f.Commits[group][partition] = storedCommit{c.At, c.Metadata}
		}
	}
	for _, topic := range []string{s.DLQTopic, s.Group + ".redriven.dlq"} {
		for _, r := range s.Kafka.Consume(topic) {
			stored := storedRecord{Key: string(r.Key), Value: string(r.Value)}
			for _, h := range r.Headers {
				stored.Headers = append(stored.Headers, storedHeader{h.Key, string(h.Value)})
			}
			f.Records[topic] = append(f.Records[topic], stored)
		}
	}
	text, err := json.MarshalIndent(f, "", "  ")
	if err == nil {
		err = os.WriteFile(fixturePath, append(text, '\n'), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
