package e2e

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// storedLetter is a dead letter in the documented format, for the record at an offset of partition 0. Its value is that offset.
func storedLetter(s *harness.Scene, offset int, key, cause, reason string) *kgo.Record {
	r := &kgo.Record{Partition: testkafka.ByKey, Key: []byte(key), Value: []byte(strconv.Itoa(offset))}
	for _, h := range [][2]string{
		{"version", "1"}, {"topic", s.Topic}, {"partition", "0"}, {"offset", strconv.Itoa(offset)}, {"timestamp", "1000"},
		{"group", s.Group}, {"attempts", "8"}, {"cause", cause}, {"reason", reason},
	} {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: "pushka-dlq-" + h[0], Value: []byte(h[1])})
	}
	return r
}

// storeLetters makes the dead-letter topic with n letters, which take turns among keys and between two causes.
func storeLetters(s *harness.Scene, partitions, n, keys int) {
	s.Kafka.CreateTopic(s.DLQTopic, partitions)
	letters := make([]*kgo.Record, n)
	for i := range letters {
		letters[i] = storedLetter(s, i, fmt.Sprint("key-", i%keys), []string{"exhausted", "rejected"}[i%2], fmt.Sprintf("order ord-%d is bad", i))
	}
	s.Kafka.Produce(s.DLQTopic, letters...)
}

func dlqCommand(t *testing.T, wantCode int, config string, args ...string) harness.Result {
	t.Helper()
	result := harness.Run(t, slices.Concat([]string{"dlq"}, args, []string{"--config", config})...)
	if result.Code != wantCode {
		t.Fatalf("dlq %v exited %d, want %d:\n%.2000s%s", args, result.Code, wantCode, result.Stdout, result.Stderr)
	}
	return result
}

type letterList struct {
	Letters []map[string]any
	Summary struct {
		Pending, Redriven, Others, Invalid int
		Reasons                            []struct{ Cause, Reason string }
	}
}

func listLetters(t *testing.T, config string, args ...string) (list letterList) {
	t.Helper()
	if err := json.Unmarshal([]byte(dlqCommand(t, 0, config, append(args, "--json")...).Stdout), &list); err != nil {
		t.Fatal(err)
	}
	return list
}

func expectStates(t *testing.T, config string, pending, redriven int) {
	t.Helper()
	if got := listLetters(t, config, "list", "--summary").Summary; got.Pending != pending || got.Redriven != redriven {
		t.Fatalf("%d pending and %d redriven, want %d and %d", got.Pending, got.Redriven, pending, redriven)
	}
}

// expectOnceInOrder requires that the records are n different ones, and that those of a lane have rising offsets.
func expectOnceInOrder(t *testing.T, records []*harness.Record, n int, lane func(*harness.Record) string) {
	t.Helper()
	last := map[string]int64{}
	for _, r := range records {
		if before, ok := last[lane(r)]; ok && r.Offset <= before {
			t.Fatalf("lane %q got offset %d after %d", lane(r), r.Offset, before)
		}
		last[lane(r)] = r.Offset
	}
	if len(records) != n {
		t.Fatalf("the app got %d records, want %d", len(records), n)
	}
}

func kafkaKey(r *harness.Record) string { return string(r.Key) }

func TestRedriveGivesTheAppTheOriginalAndKeepsWhatFailsAgain(t *testing.T) {
	s, in := inboxScene(t, harness.Options{Partitions: 2})
	s.App.Handle(func(*harness.Record) harness.Answer { return harness.Reject("bad deploy") })
	original := &kgo.Record{Partition: 1, Key: []byte("k\xff"), Timestamp: time.Now().Add(-time.Hour).Truncate(time.Second),
		Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "a"}}}
	s.Produce(&kgo.Record{Partition: 1, Key: []byte("still bad"), Value: []byte("v")}, original)
	s.Start()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)

	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Offset == 0 {
			return harness.Reject("still so")
		}
		return in.take(r)
	})
	config := s.Config("max_age: 1s")
	if out := dlqCommand(t, 0, config, "redrive").Stdout; !strings.Contains(out, "1 acked, 1 dead-lettered again") {
		t.Errorf("it printed %s", out)
	}
	if r := in.all()[0]; r.ID != harness.ID(original) || string(r.Key) != "k\xff" || r.Value != nil || !r.Redriven ||
		r.TimestampMs != original.Timestamp.UnixMilli() || !reflect.DeepEqual(r.Headers, original.Headers) {
		t.Errorf("the app got %+v", r)
	}
	if pending := listLetters(t, config, "list", "--pending").Letters; len(pending) != 1 || !strings.Contains(pending[0]["reason"].(string), "still so") {
		t.Errorf("pending: %v", pending)
	}

	s.App.Handle(in.take)
	dlqCommand(t, 0, config, "redrive", s.Topic+"/1/0")
	expectStates(t, config, 0, 3)
	if ends := s.Kafka.Ends(s.Topic); ends[0]+ends[1] != 2 || len(in.all()) != 2 {
		t.Errorf("the source topic ends at %v, and the app got %d records", ends, len(in.all()))
	}
}

func TestManyInterleavedLettersAreRedrivenOnceAcrossFilters(t *testing.T) {
	s, in := inboxScene(t, harness.Options{Mode: harness.GRPCBatch})
	const keys = 1001
	n := 100_000
	if harness.Race() {
		n /= 10
	}
	storeLetters(s, 3, n, keys)
	config := s.Config()

	started := time.Now()
	table := dlqCommand(t, 0, config, "list").Stdout
	t.Logf("listed in %v", time.Since(started))
	if strings.Count(table, " pending ") != n || strings.Count(table, "order # is bad") != 2 {
		t.Errorf("the list ends with %s", table[max(0, len(table)-500):])
	}

	started = time.Now()
	dlqCommand(t, 0, config, "redrive", "--cause", "rejected")
	t.Logf("redrove half in %v", time.Since(started))
	expectOnceInOrder(t, in.all(), n/2, kafkaKey)
	expectStates(t, config, n/2, n/2)
	dlqCommand(t, 0, config, "redrive", "--key", "key-7")
	dlqCommand(t, 0, config, "redrive")
	expectOnceInOrder(t, in.all(), n, func(r *harness.Record) string { return fmt.Sprint(r.Offset%keys, r.Offset%2) })
	expectStates(t, config, 0, n)
	if end := s.Kafka.Ends(s.Topic)[0]; end != 0 {
		t.Errorf("another group would find %d records in the source topic", end)
	}
}

func TestInterruptedRedriveGoesOnWithoutRepeatsAndKeepsASecondOut(t *testing.T) {
	s, in := inboxScene(t, harness.Options{})
	const n = 2000
	storeLetters(s, 2, n, 100)
	config := s.Config()
	// One key is held up while the others run ahead, until there is a call in flight too.
	released := make(chan struct{})
	s.App.Handle(func(r *harness.Record) harness.Answer {
		switch r.Offset {
		case 0:
			return harness.Busy(0)
		case 1:
			r.Wait(released)
		}
		return in.take(r)
	})
	first := harness.Spawn(t, nil, "dlq", "redrive", "--config", config)
	s.Await("all other keys", func() bool { return len(in.all()) == n-2*n/100 })
	if second := dlqCommand(t, 1, config, "redrive"); !strings.Contains(second.Stderr, "another redrive is running") {
		t.Errorf("the second said %s", second.Stderr)
	}
	first.Signal(syscall.SIGINT)
	close(released)
	if code := first.Wait(); code != 1 || len(first.Logs("same command")) != 1 || len(first.Logs("Read .* of 2,000")) == 0 {
		t.Errorf("it exited %d after %s", code, first.Output())
	}

	s.App.Handle(in.take)
	dlqCommand(t, 0, config, "redrive")
	expectOnceInOrder(t, in.all(), n, kafkaKey)
}

func TestFrozenRedriveLosesItsLockAndStopsWhenItWakes(t *testing.T) {
	s, in := inboxScene(t, harness.Options{})
	storeLetters(s, 1, 100, 100)
	config := s.Config("target.timeout: 10m", "drain_timeout: 1s")
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Offset == 0 {
			return harness.Hang
		}
		return in.take(r)
	})
	first := harness.Spawn(t, nil, "dlq", "redrive", "--config", config)
	s.Await("the acks", func() bool { return len(in.all()) == 99 })
	s.Await("their receipts", func() bool { return listLetters(t, config, "list", "--summary").Summary.Redriven == 99 })
	// To Kafka this is a crash.
	first.Signal(syscall.SIGSTOP)

	s.App.Handle(in.take)
	dlqCommand(t, 0, config, "redrive")
	first.Signal(syscall.SIGCONT)
	if code := first.Wait(); code != 1 || len(first.Logs("another may have begun")) != 1 {
		t.Errorf("it exited %d after %s", code, first.Output())
	}
	expectOnceInOrder(t, in.all(), 100, kafkaKey)
}

func TestRedriveKeepsPartitionOrderAndEndsAtWhatExisted(t *testing.T) {
	s, in := inboxScene(t, harness.Options{Mode: harness.GRPCBatch})
	s.Kafka.CreateTopic(s.DLQTopic, 32)
	// Each partition gets far more than the reader holds of it, in runs, and many letters share a millisecond.
	const n = 600
	start := time.Now().Add(-time.Hour)
	for i := range n {
		letter := storedLetter(s, i, fmt.Sprint(i), "exhausted", "")
		letter.Partition, letter.Timestamp, letter.Value = int32(i/200*3+i%3), start.Add(time.Duration(i/7)*time.Millisecond), make([]byte, 20_000)
		s.Kafka.Produce(s.DLQTopic, letter)
	}
	var late atomic.Bool
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if !late.Swap(true) {
			if err := testkafka.Produce(s.Kafka.Client, s.DLQTopic, storedLetter(s, n, "late", "exhausted", "")); err != nil {
				t.Error(err)
			}
		}
		return in.take(r)
	})
	config := s.Config("ordering: partition")
	dlqCommand(t, 0, config, "redrive")
	expectOnceInOrder(t, in.all(), n, func(*harness.Record) string { return "the partition" })
	expectStates(t, config, 1, n)
}

func TestRedriveLeavesWhatARuleSkipsAndStartsAfreshOnARecreatedTopic(t *testing.T) {
	s, in := inboxScene(t, harness.Options{})
	storeLetters(s, 1, 3, 1)
	config := s.Config("keep_latest: true", `rules: [{when: 'value == "1"', then: skip}]`)
	dlqCommand(t, 0, config, "redrive")
	if got := in.values(); got != "0 2" {
		t.Errorf("the app got %s", got)
	}
	expectStates(t, config, 1, 2)

	s.Kafka.DeleteTopic(s.DLQTopic)
	storeLetters(s, 1, 3, 1)
	expectStates(t, config, 3, 0)
}

func TestListAndShowChooseThisGroupsLettersAndPrintThemInert(t *testing.T) {
	s, in := inboxScene(t, harness.Options{})
	config := s.Config()
	if none := dlqCommand(t, 1, config, "list"); !strings.Contains(none.Stderr, "does not exist") {
		t.Errorf("without a topic: %+v", none)
	}
	s.Kafka.CreateTopic(s.DLQTopic, 1)
	old, hostile, other := storedLetter(s, 5, "", "crashed", "old"), storedLetter(s, 6, "\x1b[2J\xff", "rejected", "a\n\x1b]0;b\u009b"), storedLetter(s, 7, "k", "rule", "")
	old.Timestamp, hostile.Value, other.Headers[5].Value = time.Now().Add(-48*time.Hour), []byte("\x1b[31m"), []byte("another group")
	s.Kafka.Produce(s.DLQTopic, old, &kgo.Record{Value: []byte("stray")}, hostile, other)

	if out := dlqCommand(t, 0, config, "list", "--key", "nobody").Stdout; !strings.HasPrefix(out, "0 matching dead letters") {
		t.Errorf("a filter that takes nothing printed %s", out)
	}
	for _, args := range [][]string{{"list"}, {"list", "--json"}, {"show"}, {"show", "--json"}, {"redrive", "--dry-run"}} {
		result := dlqCommand(t, 0, config, args...)
		if strings.ContainsAny(result.Stdout, "\x1b\u009b") || !utf8.ValidString(result.Stdout) || !strings.Contains(result.Stderr, "cannot be read") {
			t.Errorf("%v: %q, %q", args, result.Stdout, result.Stderr)
		}
	}
	if sum := listLetters(t, config, "list").Summary; sum.Pending != 2 || sum.Others != 1 || sum.Invalid != 1 || len(sum.Reasons) != 2 {
		t.Errorf("the summary is %+v", sum)
	}
	for flag, want := range map[string]float64{"--since=1d": 2, "--cause=crashed,rule": 0, "--key=": 0, "0/2": 2, s.Topic + "/0/5": 0} {
		if got := listLetters(t, config, "list", flag).Letters; len(got) != 1 || got[0]["offset"] != want {
			t.Errorf("%s gave %v", flag, got)
		}
	}
	if got := listLetters(t, config, "show", "0/2").Letters[0]; got["key_base64"] != "G1sySv8=" || got["value"] != "\x1b[31m" {
		t.Errorf("show gave %q", got)
	}
	if got := listLetters(t, s.Config("decode.value: json"), "show").Letters; got[0]["decoded_value"] != 5.0 || got[1]["decoded_value"] != nil {
		t.Errorf("with decoding, show gave %q", got)
	}
	dlqCommand(t, 1, config, "show", "0/3")
	dlqCommand(t, 1, config, "show", "9/0")
	for _, bad := range []string{"--since=yesterday", "--cause=typo", "17"} {
		dlqCommand(t, 2, config, "redrive", bad)
	}
	s.App.Stop()
	if down := dlqCommand(t, 1, config, "redrive"); !strings.Contains(down.Stderr, "--target") || len(in.all()) > 0 {
		t.Errorf("without an app: %+v", down)
	}
}
