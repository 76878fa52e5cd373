package requests

import (
	"errors"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func connect(t *testing.T, k *testkafka.Cluster) *kafkaclient.Cluster {
	t.Helper()
	c, err := kafkaclient.New(config.Kafka{Brokers: k.Brokers}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestReadReturnsOnlyTheRequestsThatStand(t *testing.T) {
	k := testkafka.Start(t)
	c, group := connect(t, k), k.Name("group")
	p := kafkaclient.Topic{Name: k.Topic(6), Partitions: 6}.List()
	soon := time.UnixMilli(time.Now().Add(time.Hour).UnixMilli())
	want := map[kafkaclient.TP]Request{
		p[0]: {ID: 7, Seek: true, Offset: 42, Expires: soon},
		p[1]: {ID: 8, Paused: true},
	}
	written := maps.Clone(want)
	written[p[2]] = Request{ID: 9, Seek: true, Expires: time.Now().Add(-time.Second)}
	written[p[3]] = Request{}
	w, err := NewWriter(t.Context(), c, group, p[0].Topic)
	if err != nil {
		t.Fatal(err)
	}
	if err := w.Write(t.Context(), written); err != nil {
		t.Fatal(err)
	}
	w.Release()
	k.Commit(Companion(group), p[4].Topic, 4, 1, "someone else's")
	if got, err := Read(t.Context(), c, group, p); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestAMissingACLSaysWhatToGrant(t *testing.T) {
	k := testkafka.StartFake(t)
	p := kafkaclient.Topic{Name: k.Topic(1), Partitions: 1}.List()
	k.Fake.ControlKey(int16(kmsg.OffsetFetch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.OffsetFetchResponse)
		resp.ErrorCode = kerr.GroupAuthorizationFailed.Code
		resp.Groups = []kmsg.OffsetFetchResponseGroup{{Group: "g.pushka", ErrorCode: resp.ErrorCode}}
		return resp, nil, true
	})
	if _, err := Read(t.Context(), connect(t, k), "g", p); !errors.Is(err, ErrForbidden) || !strings.Contains(err.Error(), `"g.pushka"`) {
		t.Errorf("got %v", err)
	}
}

func TestVersion1StaysReadable(t *testing.T) {
	got, ok := decode(kafkaclient.Commit{Offset: 5, Metadata: "pushka-request1 id=12 paused=true seek=true expires=1000"})
	if want := (Request{ID: 12, Paused: true, Seek: true, Offset: 5, Expires: time.UnixMilli(1000)}); !ok || got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func FuzzDecodeAcceptsOnlyUsableRequests(f *testing.F) {
	f.Add(int64(5), "pushka-request1 id=12 paused=true seek=true expires=1000")
	f.Add(int64(-1), "pushka-request1 id=9223372036854775807 paused=t seek=1 expires=-1 more")
	f.Fuzz(func(t *testing.T, offset int64, metadata string) {
		if r, ok := decode(kafkaclient.Commit{Offset: offset, Metadata: metadata}); ok {
			if again, _ := decode(encode(r)); again != r || r.ID <= 0 || r.Offset < 0 {
				t.Errorf("%q gave %+v", metadata, r)
			}
		}
	})
}
