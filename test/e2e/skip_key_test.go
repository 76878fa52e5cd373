package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestSkipKeyTakesAllOfAKeysRecordsInOrderAndNoOthers(t *testing.T) {
	t.Parallel()
	const total, keys = 600, 3
	key := []byte("\x00\xffstuck")
	for name, c := range map[string]struct {
		mode     harness.Mode
		answer   harness.Answer
		settings []string
		discard  bool
	}{
		"in flight":       {harness.GRPCStream, harness.Hang, nil, false},
		"in a run":        {harness.HTTPBatch, harness.Hang, []string{"batch.key_runs: true", "target.timeout: 3s"}, false},
		"out of memory":   {harness.GRPCSingle, harness.Busy(0), []string{"buffer: 1MiB", "retry.attempts: 0"}, false},
		"partition order": {harness.HTTPSingle, harness.Busy(0), []string{"buffer: 1MiB", "ordering: partition"}, false},
		"discarded":       {harness.GRPCSingle, harness.Busy(0), []string{"buffer: 1MiB"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s, in := inboxScene(t, harness.Options{Mode: c.mode, Settings: c.settings})
			var tried atomic.Bool
			s.App.Handle(func(r *harness.Record) harness.Answer {
				if r.Offset < total && bytes.Equal(r.Key, key) {
					tried.Store(true)
					return c.answer
				}
				return in.take(r)
			})
			records := harness.Keyed(total, keys)
			for i := 0; i < total; i += keys {
				records[i].Key, records[i].Value = key, make([]byte, 16<<10)
			}
			s.Produce(records...)
			sc := s.Start()
			s.Await("the key to be tried", tried.Load)
			if name == "out of memory" || c.discard {
				// The others get through only once the key has given up records.
				s.Await("the other keys", func() bool { return len(in.all()) == total-total/keys })
			}

			args := []string{"skip", controlFlag(sc), "--key-base64", base64.StdEncoding.EncodeToString(key), fmt.Sprint("--discard=", c.discard)}
			if out := operate(t, args...); !strings.Contains(out, "200 records") {
				t.Errorf("it printed %s", out)
			}
			letters := s.Kafka.Consume(s.DLQTopic)
			if want := map[bool]int{false: total / keys}[c.discard]; len(letters) != want {
				t.Fatalf("there are %d letters, want %d", len(letters), want)
			}
			for i, l := range letters {
				if testkafka.Header(l, "pushka-dlq-offset") != strconv.Itoa(i*keys) || testkafka.Header(l, "pushka-dlq-cause") != "operator" {
					t.Fatalf("letter %d has %q", i, l.Headers)
				}
			}
			refuseToOperate(t, 1, "no record of the key", args...)

			s.Produce(&kgo.Record{Key: key, Value: []byte("later")})
			s.Kafka.AwaitNoLag(s.Group, s.Topic)
			acked := map[int64]bool{}
			for _, r := range in.all() {
				acked[r.Offset] = true
			}
			if len(acked) != total-total/keys+1 || !acked[total] {
				t.Errorf("the app acked %d records; the key's later one: %v", len(acked), acked[total])
			}
		})
	}
}

func TestSkipKeyTakesAnOrderingKeyAndAsksWhichPartition(t *testing.T) {
	s, _ := inboxScene(t, harness.Options{Partitions: 2})
	var tried [2]atomic.Bool
	s.App.Handle(func(r *harness.Record) harness.Answer {
		tried[r.Partition].Store(true)
		return harness.Busy(0)
	})
	s.Produce(&kgo.Record{Key: []byte("1"), Value: []byte("a")}, &kgo.Record{Key: []byte("2"), Value: []byte("a")},
		&kgo.Record{Key: []byte("a"), Value: []byte("b")}, &kgo.Record{Partition: 1, Key: []byte("3"), Value: []byte("a")})
	sc := s.Start("ordering_key: value")
	s.Await("both partitions to be tried", func() bool { return tried[0].Load() && tried[1].Load() })

	refuseToOperate(t, 1, s.Topic+"/1", "skip", controlFlag(sc), "--key", "a")
	refuseToOperate(t, 2, "orders/3", "skip", controlFlag(sc), "--key", "a", s.Topic+"/0/0")
	refuseToOperate(t, 2, "base64", "skip", controlFlag(sc), "--key-base64", "!")
	refuseToOperate(t, 2, "--key", "skip", controlFlag(sc))
	if out := operate(t, "skip", controlFlag(sc), "--key", "a", s.Topic+"/0"); !strings.Contains(out, "2 records") || len(s.Kafka.Consume(s.DLQTopic)) != 2 {
		t.Errorf("it printed %s", out)
	}
}
