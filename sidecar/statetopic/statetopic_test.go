package statetopic

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

var source = record.TopicPartition{Topic: "orders", Partition: 3}

func newWriter(t *testing.T, k *testkafka.Cluster, group string) *Writer {
	t.Helper()
	cluster, _ := clienttest.Open(t, config.Kafka{Brokers: k.Brokers})
	w := NewWriter(cluster, group, slog.New(slog.DiscardHandler))
	t.Cleanup(w.Close)
	return w
}

func entries(n, size int) offsets.State {
	var s offsets.State
	for i := range n {
		s.Entries = append(s.Entries, offsets.Entry{Key: fmt.Sprintf("%06d", i), Value: strings.Repeat("v", size)})
	}
	return s
}

func (w *Writer) append(t *testing.T, after offsets.Series, s offsets.State) (offsets.Series, error) {
	written, err := w.Write(t.Context(), map[record.TopicPartition]Update{source: {after, s}})
	return written[source], err
}

func (w *Writer) mustAppend(t *testing.T, after offsets.Series, s offsets.State) offsets.Series {
	t.Helper()
	series, err := w.append(t, after, s)
	if err != nil {
		t.Fatal(err)
	}
	return series
}

func (w *Writer) mustHave(t *testing.T, series offsets.Series, want offsets.State) {
	t.Helper()
	if got, err := w.read(t, series.Pointer); err != nil || !slices.Equal(got, want.Entries) {
		t.Errorf("got %d entries and %v, want %d", len(got), err, len(want.Entries))
	}
}

func (w *Writer) read(t *testing.T, p offsets.Pointer) ([]offsets.Entry, error) {
	p.Entries = offsets.CurrentEntries
	states := map[record.TopicPartition]offsets.State{source: {Outside: p}}
	err := Complete(t.Context(), w.cluster, w.group, states)[source]
	return states[source].Entries, err
}

func TestAPointerKeepsItsMeaningWhateverIsWrittenLater(t *testing.T) {
	k := testkafka.Start(t)
	w := newWriter(t, k, k.Name("group"))
	large, later := entries(3000, 1000), entries(2990, 1000)
	first := w.mustAppend(t, offsets.Series{}, large)
	other := w.mustAppend(t, offsets.Series{}, entries(5, 1))
	second := w.mustAppend(t, first, later)
	k.Produce(Name(w.group), &kgo.Record{Key: []byte("a stranger's"), Value: []byte("record")}, &kgo.Record{Key: []byte(w.group)})
	w.mustHave(t, first, large)
	w.mustHave(t, second, later)
	w.mustHave(t, other, entries(5, 1))

	// Compaction keeps the last record of each key.
	keys := map[string]bool{}
	for _, r := range k.Consume(Name(w.group)) {
		if keys[string(r.Key)] {
			t.Errorf("the key %q was written twice", r.Key)
		}
		keys[string(r.Key)] = true
	}
	beyond := second.Pointer
	beyond.Records++
	_, err := w.read(t, beyond)
	clienttest.Says(t, err, Name(w.group), "missing")
}

func TestDiscardingLeavesOtherSeriesAndOtherGroups(t *testing.T) {
	k := testkafka.Start(t)
	group := k.Name("group")
	w, namesake := newWriter(t, k, group+"/a"), newWriter(t, k, group+" a")
	// A topic that somebody made beforehand may have several partitions.
	k.CreateTopic(Name(w.group), 3, "cleanup.policy=compact")
	old := w.mustAppend(t, w.mustAppend(t, offsets.Series{}, entries(1, 1)), entries(2, 1))
	kept := w.mustAppend(t, offsets.Series{}, entries(3, 1))
	theirs := namesake.mustAppend(t, offsets.Series{}, entries(4, 1))

	index := NewIndex(w)
	mustList := func(index *Index, want ...uint64) {
		t.Helper()
		got, err := index.List(t.Context())
		if slices.Sort(want); err != nil || len(got) != 1 || !slices.Equal(slices.Sorted(slices.Values(got[source])), want) {
			t.Fatalf("listed %v and %v, want %v", got, err, want)
		}
	}
	mustList(index, old.Pointer.Series, kept.Pointer.Series)
	if err := index.Discard(t.Context(), map[record.TopicPartition][]uint64{source: {old.Pointer.Series, theirs.Pointer.Series}}); err != nil {
		t.Fatal(err)
	}
	mustList(index, kept.Pointer.Series)
	mustList(NewIndex(namesake), theirs.Pointer.Series)
	w.mustHave(t, kept, entries(3, 1))
}

func TestCompactionRemovesOnlyDiscardedSeries(t *testing.T) {
	k := testkafka.Start(t)
	w := newWriter(t, k, k.Name("group"))
	k.CreateTopic(Name(w.group), 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0")
	old := w.mustAppend(t, offsets.Series{}, entries(1, 1))
	kept := w.mustAppend(t, w.mustAppend(t, offsets.Series{}, entries(2, 1)), entries(3, 1))
	index := NewIndex(w)
	if _, err := index.List(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := index.Discard(t.Context(), map[record.TopicPartition][]uint64{source: {old.Pointer.Series}}); err != nil {
		t.Fatal(err)
	}
	testkafka.Eventually(t, func() error {
		// A former owner writes on, which also makes the log roll.
		w.mustAppend(t, offsets.Series{}, entries(4, 1))
		if k.Fake != nil {
			k.Fake.Compact()
		}
		if _, err := w.read(t, old.Pointer); err == nil {
			return errors.New("the discarded series is still there")
		}
		return nil
	})
	w.mustHave(t, kept, entries(3, 1))
}

func TestASeriesDoesNotGoOnInARecreatedTopic(t *testing.T) {
	k := testkafka.Start(t)
	group := k.Name("group")
	series := newWriter(t, k, group).mustAppend(t, offsets.Series{}, entries(1, 1))
	k.DeleteTopic(Name(group))
	w := newWriter(t, k, group)
	_, err := w.append(t, series, entries(2, 1))
	clienttest.Says(t, err, "recreated")
	w.mustHave(t, w.mustAppend(t, offsets.Series{}, entries(3, 1)), entries(3, 1))
}

func TestRecordsThatCannotBeFetchedAreNotTakenForLost(t *testing.T) {
	k := testkafka.StartFake(t)
	w := newWriter(t, k, "group")
	series := w.mustAppend(t, offsets.Series{}, offsets.State{})
	w.mustHave(t, series, offsets.State{})
	for _, refusal := range []*kerr.Error{kerr.TopicAuthorizationFailed, kerr.NotLeaderForPartition} {
		fault := k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: Name(w.group), Err: refusal, Count: -1})
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			defer cancel()
			_ = fault.Wait(ctx, 2)
		}()
		states := map[record.TopicPartition]offsets.State{source: {Outside: series.Pointer}}
		if err := Complete(ctx, w.cluster, w.group, states)[source]; !errors.Is(err, ErrUnread) {
			t.Errorf("%v gave %v", refusal, err)
		}
		cancel()
		fault.Remove()
	}
	k.DeleteTopic(Name(w.group))
	_, err := w.read(t, series.Pointer)
	clienttest.Says(t, err, "is lost")
}

func TestATopicThatExpiresRecordsIsNotUsed(t *testing.T) {
	k := testkafka.Start(t)
	w := newWriter(t, k, k.Name("group"))
	k.CreateTopic(Name(w.group), 1, "cleanup.policy=compact,delete")
	_, err := w.append(t, offsets.Series{}, entries(1, 1))
	clienttest.Says(t, err, "--add-config cleanup.policy=compact")
	clienttest.Says(t, Check(t.Context(), w.cluster, w.group), "--add-config cleanup.policy=compact")
}

func TestAClusterThatRefusesOurSettingsGetsOnlyCompaction(t *testing.T) {
	k := testkafka.StartFake(t)
	k.Fake.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		create := request.(*kmsg.CreateTopicsRequest)
		refusal := kmsg.CreateTopicsResponseTopic{Topic: create.Topics[0].Topic, ErrorCode: kerr.PolicyViolation.Code}
		k.Fake.KeepControl()
		return &kmsg.CreateTopicsResponse{Version: create.Version, Topics: []kmsg.CreateTopicsResponseTopic{refusal}}, nil, len(create.Topics[0].Configs) > 1
	})
	w := newWriter(t, k, "group")
	w.mustHave(t, w.mustAppend(t, offsets.Series{}, entries(1, 1)), entries(1, 1))
}

func TestNoPatternMatchesTheTopic(t *testing.T) {
	everything := config.Subscription{Topics: []string{"^.*"}}
	for group, want := range map[string]string{
		"Order_processors-2.eu":  "Order_processors-2.eu.state.dlq",
		"a/b@ü":                  "a-b---.state.dlq",
		strings.Repeat("g", 300): strings.Repeat("g", 239) + ".state.dlq",
	} {
		if got := Name(group); got != want || everything.Matches(got) {
			t.Errorf("group %q has the topic %q, want %q and no match", group, got, want)
		}
	}
}

func FuzzKey(f *testing.F) {
	const stored = "order processors orders 3 0123456789abcdef 1"
	if got, ok := decodeKey("order processors", []byte(stored)); !ok || got != (key{source, 0x0123456789abcdef, 1}) {
		f.Fatalf("%q was read as %+v", stored, got)
	}
	f.Add("order processors", "order", stored)
	f.Fuzz(func(t *testing.T, group, other, text string) {
		_, ours := decodeKey(group, []byte(text))
		if _, theirs := decodeKey(other, []byte(text)); ours && theirs && group != other {
			t.Errorf("both %q and %q take %q for theirs", group, other, text)
		}
	})
}
