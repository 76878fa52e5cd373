package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// A publisher sends one value, and returns where the sidecar says that it was written.
type publisher func(ctx context.Context, value string) (position, error)

type position struct {
	Partition int32
	Offset    int64
}

func httpPublisher(control, topic string) publisher {
	return func(ctx context.Context, value string) (at position, err error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+control+"/v1/publish/"+topic, strings.NewReader(value))
		if err != nil {
			return at, err
		}
		request.Header.Set("Pushka-Key", value)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return at, err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return at, fmt.Errorf("the sidecar answered %s", response.Status)
		}
		err = json.NewDecoder(response.Body).Decode(&at)
		return at, err
	}
}

func grpcPublisher(t *testing.T, control, topic string) publisher {
	conn, err := grpc.NewClient(control, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return func(ctx context.Context, value string) (position, error) {
		record := &pushkav1.PublishRecord{Key: []byte(value), Content: &pushkav1.PublishRecord_Value{Value: []byte(value)}}
		response, err := pushkav1.NewPublisherServiceClient(conn).Publish(ctx, &pushkav1.PublishRequest{Topic: topic, Records: []*pushkav1.PublishRecord{record}})
		if err != nil {
			return position{}, err
		}
		return position{response.GetPositions()[0].GetPartition(), response.GetPositions()[0].GetOffset()}, nil
	}
}

func TestSIGKILLWhilePublishingLosesNothingThatWasConfirmed(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	topic := s.Kafka.Topic(4)
	var mu sync.Mutex
	confirmed := map[string]position{}
	count := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(confirmed)
	}
	for round := range harness.Scaled(3, 20) {
		// The linger keeps records in the sidecar for long enough that the kill is sure to find some.
		sidecar := s.Start("publish.topics: ["+topic+"]", "kafka.properties.linger.ms: 20")
		_, control := sidecar.Addresses()
		ways := []publisher{httpPublisher(control, topic), grpcPublisher(t, control, topic)}
		var callers sync.WaitGroup
		for caller := range 32 {
			callers.Go(func() {
				for i := 0; ; i++ {
					value := fmt.Sprintf("%d-%d-%d", round, caller, i)
					at, err := ways[caller%2](t.Context(), value)
					if err != nil {
						return
					}
					mu.Lock()
					confirmed[value] = at
					mu.Unlock()
				}
			})
		}
		goal := count() + 500
		s.Await("confirmations", func() bool { return count() >= goal })
		sidecar.Kill()
		callers.Wait()
	}
	stored := map[position]string{}
	for _, r := range s.Kafka.Consume(topic) {
		stored[position{r.Partition, r.Offset}] = string(r.Value)
	}
	for value, at := range confirmed {
		if stored[at] != value {
			t.Fatalf("%s was confirmed at %+v, which holds %q", value, at, stored[at])
		}
	}
}

func TestProduceWritesStandardInput(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	brokers, other := strings.Join(s.Kafka.Brokers, ","), s.Kafka.Topic(1)
	for _, c := range []struct {
		input string
		args  []string
		code  int
		say   string
	}{
		{"k\tv\n", []string{"--config", s.Config(), "-K", `\t`, "-H", "a=1,2"}, 0, "Wrote 1 record to " + s.Topic},
		{"\nv", []string{"--config", s.Config(), "--topic", other, "--key=", "--json"}, 0, `{"line":2,"partition":0,"offset":0}`},
		{"v", []string{"--brokers", brokers, "--topic", "typo"}, 1, "does not exist"},
		{"v", []string{"--brokers", brokers, "--topic", other, "--format", "json"}, 1, "line 1"},
		{"v", []string{"--brokers", brokers, "--topic", "a,b"}, 2, "one topic"},
		{"v", []string{"--brokers", brokers}, 2, "--topic"},
	} {
		r := harness.RunWithInput(t, c.input, append([]string{"produce"}, c.args...)...)
		if r.Code != c.code || !strings.Contains(r.Stdout+r.Stderr, c.say) {
			t.Errorf("%q gave %+v, want exit %d and %q", c.args, r, c.code, c.say)
		}
	}
	if got := s.Kafka.Consume(s.Topic); len(got) != 1 || string(got[0].Key) != "k" || testkafka.Header(got[0], "a") != "1,2" {
		t.Errorf("the subscription's topic has %+v", got)
	}
	if got := s.Kafka.Consume(other); len(got) != 1 || got[0].Key == nil {
		t.Errorf("the other topic has %+v, want one record with an empty key", got)
	}
}
