package publish_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/publish"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

const maxRequest = 2 << 20

// rig is the service, over both protocols, with one topic that exists and one, "absent", that does not.
type rig struct {
	t        testing.TB
	kafka    *testkafka.Cluster
	topic    string
	producer *producer.Producer
	url      string
	grpc     pushkav1.PublisherServiceClient
}

func newRig(t testing.TB, k *testkafka.Cluster) *rig {
	t.Helper()
	cluster, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers, Properties: map[string]string{"delivery.timeout.ms": "0"}})
	r := &rig{t: t, kafka: k, topic: k.Topic(1, "retention.ms=-1"), producer: producer.New(cluster, cluster.Log())}
	t.Cleanup(r.producer.Close)
	service := publish.New(r.producer, config.Publish{Topics: []string{r.topic, "absent"}, MaxRequest: maxRequest})

	// Both protocols share a port, as on the control address.
	rpc := service.NewGRPCServer()
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.ProtoMajor == 2 {
			rpc.ServeHTTP(w, request)
		} else {
			service.ServeHTTP(w, request)
		}
	}))
	web.Config.Protocols = new(http.Protocols)
	web.Config.Protocols.SetHTTP1(true)
	web.Config.Protocols.SetUnencryptedHTTP2(true)
	web.Start()
	t.Cleanup(web.Close)
	r.url = web.URL + "/v1/publish/"

	conn, err := grpc.NewClient(web.Listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	r.must(err)
	t.Cleanup(func() { conn.Close() })
	r.grpc = pushkav1.NewPublisherServiceClient(conn)
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// post requires an answer with this status that says this. Each header is "Name: value".
func (r *rig) post(status int, say, path string, body io.Reader, headers ...string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.url+path, body)
	r.must(err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	r.must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	r.must(err)
	if response.StatusCode != status || !strings.Contains(string(answer), say) {
		r.t.Errorf("got %d %s, want %d and %s", response.StatusCode, answer, status, say)
	}
}

func (r *rig) call(code codes.Code, say, topic string, records ...*pushkav1.PublishRecord) *pushkav1.PublishResponse {
	r.t.Helper()
	response, err := r.grpc.Publish(r.t.Context(), &pushkav1.PublishRequest{Topic: topic, Records: records})
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), say) {
		r.t.Errorf("got %v, want %v and %q", err, code, say)
	}
	return response
}

// holds requires that the topic has exactly these records, each as "key value name=value…", with - for null.
func (r *rig) holds(want ...string) []*kgo.Record {
	r.t.Helper()
	show := func(b []byte) string {
		if b == nil {
			return "-"
		}
		return "<" + string(b) + ">"
	}
	var got []string
	records := r.kafka.Consume(r.topic)
	for _, record := range records {
		words := []string{show(record.Key), show(record.Value)}
		for _, h := range record.Headers {
			words = append(words, h.Key+"="+show(h.Value))
		}
		got = append(got, strings.Join(words, " "))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		r.t.Fatalf("the topic has\n%q, want\n%q", got, want)
	}
	return records
}

var text = strings.NewReader

func value(s string) *pushkav1.PublishRecord {
	return &pushkav1.PublishRecord{Content: &pushkav1.PublishRecord_Value{Value: []byte(s)}}
}

func TestEveryFormWritesTheSameRecords(t *testing.T) {
	for name, send := range map[string]func(*rig){
		"single": func(r *rig) {
			r.post(200, `{"partition":0,"offset":0}`, r.topic, text(`{"a": 1}`), "Pushka-Key: a+b%20c", "Pushka-Timestamp: 1700000000000",
				"Pushka-Headers: h=%FF&h=&n&a+b=c")
			r.post(200, `"offset":1`, r.topic, nil, "Pushka-Key-Base64: /w==", "Pushka-Tombstone: true")
			r.post(200, `"offset":2`, r.topic, nil, "Pushka-Key: ")
			r.post(200, `"offset":3`, r.topic, text("v"))
		},
		"batch": func(r *rig) {
			r.post(200, `{"positions":[{"partition":0,"offset":0},{"partition":0,"offset":1},`, r.topic+"/batch", text(`{"records": [
				{"key": "YStiIGM=", "value":  {"a": 1} , "timestamp_ms": 1700000000000, "headers": [
					{"key": "h", "value": "\/w=="}, {"key": "h", "value": ""}, {"key": "n", "value": null}, {"key": "a b", "value": "Yw=="}]},
				{"key": "/w==", "value": null}, {"key": "", "value": "", "headers": null}, {"value": "dg=="}]}`))
		},
		"gRPC": func(r *rig) {
			first, empty := value(`{"a": 1}`), value("")
			first.Key, first.TimestampMs, empty.Key = []byte("a+b c"), 1700000000000, []byte{}
			first.Headers = []*pushkav1.Header{{Key: "h", Value: []byte{0xff}}, {Key: "h", Value: []byte{}}, {Key: "n"}, {Key: "a b", Value: []byte("c")}}
			tombstone := &pushkav1.PublishRecord{Key: []byte{0xff}, Content: &pushkav1.PublishRecord_Tombstone{Tombstone: true}}
			positions := r.call(codes.OK, "", r.topic, first, tombstone, empty, value("v")).GetPositions()
			if len(positions) != 4 || positions[3].GetOffset() != 3 {
				r.t.Errorf("got the positions %v", positions)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testkafka.Start(t))
			send(r)
			records := r.holds("<a+b c> <{\"a\": 1}> h=<\xff> h=<> n=- a b=<c>", "<\xff> -", "<> <>", "- <v>")
			if got := records[0].Timestamp.UnixMilli(); got != 1700000000000 {
				t.Errorf("the timestamp is %d", got)
			}
		})
	}
}

func TestABadRequestIsNamedAndWritesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	for header, say := range map[string]string{
		"Pushka-Key: 100%":                      "percent-encoded",
		"Pushka-Key-Base64: !":                  "base64",
		"Pushka-Headers: a=%z":                  "query string",
		"Pushka-Headers: a%00b=c":               "NUL",
		"Pushka-Tombstone: true":                "body empty",
		"Pushka-Timestamp: today":               "milliseconds",
		"Pushka-Timestamp: 1700000000000000000": "milliseconds",
		"Content-Encoding: gzip":                "uncompressed",
	} {
		r.post(400, say, r.topic, text("v"), header)
	}
	r.post(400, "more than one", r.topic, nil, "Pushka-Key: a", "Pushka-Key-Base64: YQ==")

	const good = `{"records": [{"value": ""}`
	for body, say := range map[string]string{
		``:                              "expected a JSON object",
		`[]`:                            "expected a JSON object",
		`{}`:                            "no records",
		`{"record": []}`:                "unexpected field",
		good:                            "EOF",
		good + `]} {}`:                  "more after",
		good + `]} {`:                   "more after",
		good + `], "records": []}`:      "unexpected field",
		good + `, {"key": "aw=="}]}`:    "for a tombstone, give null",
		good + `, {"value": "hello"}]}`: "must be standard base64",
		good + `, {"value": 5}]}`:       "record 1",
		good + `, {"value": {"a":}}]}`:  "record 1",
		good + `, {"value": "", "partition": 1}]}`:  "partition",
		good + `, {"value": "", "headers": {}}]}`:   "expected a JSON array",
		good + `, {"value": "", "headers": [{}]}]}`: "is missing",
	} {
		r.post(400, say, r.topic+"/batch", text(body))
	}
	r.call(codes.InvalidArgument, "no records", r.topic)
	r.call(codes.InvalidArgument, "record 1: set value", r.topic, value(""), &pushkav1.PublishRecord{Key: []byte("k")})
	r.post(200, `"offset":0`, r.topic, text("first"))
}

func TestOnlyListedTopicsAreWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	other := r.kafka.Topic(1)
	r.post(403, "publish.topics", other, text("v"))
	r.post(403, "publish.topics", other+"/batch", text(`{"records": [{"value": ""}]}`))
	r.call(codes.PermissionDenied, "publish.topics", other, value("v"))
	if got := r.kafka.Ends(other)[0]; got != 0 {
		t.Errorf("the unlisted topic has %d records", got)
	}
	r.post(404, "does not exist", "absent", text("v"))
	r.call(codes.NotFound, "does not exist", "absent", value("v"))
}

func TestOversizeIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	large := strings.Repeat("x", maxRequest+1)
	r.post(413, "publish.max_request", r.topic, text(large), "Expect: 100-continue")
	r.post(413, "publish.max_request", r.topic, io.MultiReader(text(large)))
	r.call(codes.ResourceExhausted, "larger than max", r.topic, value(large))
	r.post(413, "10000 records", r.topic+"/batch", text(`{"records": [`+strings.Repeat(`{"value": ""},`, 10_000)+`{"value": ""}]}`))
	r.call(codes.InvalidArgument, "10000 records", r.topic, slices.Repeat([]*pushkav1.PublishRecord{value("")}, 10_001)...)

	noise := make([]byte, maxRequest-1024)
	rand.Read(noise)
	r.post(413, "max.message.bytes", r.topic, text(string(noise)))
	r.call(codes.InvalidArgument, "1 of 2 records", r.topic, value("small"), value(string(noise)))
	r.holds("- <small>")
}

func TestInvalidRecordsBehindAGoodOneAreNotWorthARetry(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.StartFake(t))
	// A broker refuses the whole batch, and lists the records at fault: here all but the first.
	r.kafka.Fake.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.kafka.Fake.KeepControl()
		topic := request.(*kmsg.ProduceRequest).Topics[0]
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(topic.Partitions[0].Records); err != nil {
			return nil, err, true
		}
		refused := kmsg.NewProduceResponseTopicPartition()
		refused.ErrorCode = kerr.InvalidRecord.Code
		for i := int32(1); i < batch.NumRecords; i++ {
			refused.ErrorRecords = append(refused.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: i})
		}
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{refused}}}
		return response, nil, true
	})
	r.post(400, "no null keys", r.topic+"/batch", text(`{"records": [{"key": "aw==", "value": ""}, {"value": ""}, {"value": ""}]}`))
}

func TestAFullQueueIsRefusedAndNothingIsAnsweredBeforeTheBroker(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.StartFake(t))
	outage := r.kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		r.call(codes.OK, "", r.topic, value("waits"))
	}()
	r.must(outage.Wait(t.Context(), 2))

	_, err := r.producer.Start([]producer.Record{{Topic: r.kafka.Topic(1), Value: make([]byte, 32<<20)}})
	r.must(err)
	r.post(429, "queue is full", r.topic, text("v"))
	r.call(codes.Unavailable, "queue is full", r.topic, value("v"))
	select {
	case <-answered:
		t.Error("a record was answered before the broker took it")
	default:
	}
	outage.Remove()
	<-answered
	r.holds("- <waits>")
}
