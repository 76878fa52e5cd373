package status_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// A story changes the snapshot of a healthy subscription, as it is so many seconds after its start.
type story func(s *status.Subscription, second int)

// watch tells a story to a monitor. The healthy subscription acks 1,000 records a second in 10 to 25 ms.
func watch(seconds int, tell story) status.View {
	m := status.Monitor{Flags: status.Flags{Kafka: []string{"--config", "/my files/p.yaml"}, Control: []string{"--control", "127.0.0.1:7"}}}
	at := func(second int) (time.Time, []status.Subscription) {
		s := status.Subscription{Name: "orders", Group: "billing", Mode: "single", Ordering: "key", Phase: status.Running}
		for p := range int32(3) {
			s.Partitions = append(s.Partitions, status.Partition{Topic: "orders", Partition: p, Lag: 10})
		}
		s.Health, s.InFlight, s.Limit, s.Max = dispatcher.Healthy, 20, 256, 256
		s.Verdicts[dispatcher.Ack], s.Latency.Counts[6] = uint64(1000*second), uint64(1000*second)
		tell(&s, second)
		return time.Unix(int64(second), 0), []status.Subscription{s}
	}
	for second := range seconds {
		m.Add(at(second))
	}
	return m.Views(at(seconds))[0]
}

func lag(s *status.Subscription, lags ...int) {
	for i, n := range lags {
		s.Partitions[i].Lag = int64(n)
	}
}

func backlog(s *status.Subscription)    { lag(s, 100_000, 100_000, 100_000) }
func slotsTaken(s *status.Subscription) { s.InFlight, s.Ready = s.Limit, 5000 }

func troubled(s *status.Subscription, state, reason string, since time.Duration) {
	s.Troubled = []dispatcher.Trouble{{Topic: "orders", Partition: 1, Offset: 17, Key: []byte("k"), State: state, Reason: reason, For: since, Behind: 900}}
	s.Waiting = 900
	s.HotKeys = []dispatcher.HotKey{{Topic: "orders", Partition: 1, Key: []byte("k"), Share: 0.3, Waiting: 900}}
	lag(s, 10, 100_000, 10)
}

func held(s *status.Subscription, retryAt time.Time) {
	s.Held = holds.Summary{Keys: 1, Letters: 3, Oldest: []holds.Key{{
		Topic: "orders", Partition: 1, Offset: 17, Key: []byte("k"), Cause: "exhausted", Reason: "shard down", Letters: 3, Since: time.Unix(0, 0), RetryAt: retryAt,
	}}}
}

var stories = []struct {
	name string
	tell story
	// want is the codes, and says what the first finding must mention.
	want, says string
}{
	{"keeping up", func(*status.Subscription, int) {}, "", ""},
	{"catching up briefly at full speed", func(s *status.Subscription, t int) { lag(s, 30_000-1000*t); slotsTaken(s) }, "", ""},
	{"a burst that has only just come", func(s *status.Subscription, t int) {
		if t >= 8 {
			backlog(s)
			slotsTaken(s)
		}
	}, "", ""},
	{"a limit that is still growing", func(s *status.Subscription, t int) { backlog(s); s.Limit = 1 << (t / 2); slotsTaken(s) }, "", ""},
	{"a failure that is being retried", func(s *status.Subscription, _ int) { troubled(s, "backoff", "500", 3*time.Second) }, "", ""},
	{"a slow app's usual call", func(s *status.Subscription, t int) {
		troubled(s, "in flight", "", 12*time.Second)
		s.Waiting = 0
		s.Latency.Counts[6], s.Latency.Counts[15] = 0, uint64(t)
	}, "", ""},

	{"every slot taken", func(s *status.Subscription, _ int) { backlog(s); slotsTaken(s) }, "concurrency_limit", "256 slots"},
	{"fast failures earlier are no sign of saturation", func(s *status.Subscription, _ int) {
		backlog(s)
		slotsTaken(s)
		s.Verdicts[dispatcher.Retry], s.Latency.Counts[0] = 5, 5
	}, "concurrency_limit", ""},
	{"a limit held down", func(s *status.Subscription, _ int) { backlog(s); s.Limit = 12; slotsTaken(s) }, "app_saturated", "12 at once"},
	{"a queue inside the app", func(s *status.Subscription, _ int) { backlog(s); slotsTaken(s); s.Latency.Counts[2] = 1 }, "app_saturated", "under 1ms"},
	{"a busy app", func(s *status.Subscription, _ int) { s.Health, s.HealthReason = dispatcher.Overloaded, "503" }, "app_saturated", "503"},
	{"a hot key", func(s *status.Subscription, _ int) {
		lag(s, 10, 100_000, 10)
		s.Waiting, s.HotKeys = 9000, []dispatcher.HotKey{{Topic: "orders", Partition: 1, Key: []byte("whale"), Share: 0.8, Waiting: 8900}}
	}, "hot_key", `"whale" on orders/1`},
	{"a hot key with a passing failure", func(s *status.Subscription, _ int) { troubled(s, "backoff", "500", time.Second) }, "hot_key", `"k"`},
	{"few keys", func(s *status.Subscription, _ int) { backlog(s); s.Waiting = 9000 }, "few_lanes", "Too few keys"},
	{"partition order", func(s *status.Subscription, _ int) { backlog(s); s.Waiting, s.Ordering = 9000, "partition" }, "few_lanes", "ordering: partition"},
	{"a hot partition", func(s *status.Subscription, _ int) { lag(s, 10, 10, 100_000); slotsTaken(s) }, "hot_partition concurrency_limit", "orders/2"},
	{"a rate limit", func(s *status.Subscription, _ int) { backlog(s); s.Ready, s.RateLimited = 5000, true }, "rate_limit", "1000 records"},
	{"a record that keeps failing", func(s *status.Subscription, _ int) { troubled(s, "backoff", "no such user", time.Minute) }, "stuck_record", "pushka skip --subscription orders orders/1/17 --control 127.0.0.1:7\n"},
	{"a stuck key", func(s *status.Subscription, _ int) {
		troubled(s, "backoff", "500", time.Minute)
		s.Troubled[0].OrderedBy = []byte("a b")
	}, "stuck_record", "skip --key 'a b' "},
	{"a stuck key that is not text", func(s *status.Subscription, _ int) {
		troubled(s, "backoff", "500", time.Minute)
		s.Troubled[0].OrderedBy = []byte{0, 0xff}
	}, "stuck_record", "skip --key-base64 AP8= "},
	{"a held key, which shows no lag", func(s *status.Subscription, _ int) { held(s, time.Unix(70, 0)) }, "held_key", "orders/1/17, is exhausted: shard down"},
	{"a held key's next try", func(s *status.Subscription, t int) { held(s, time.Unix(int64(t)+30, 0)) }, "held_key", "a try in 30s"},
	{"the held key that needs an operator comes first", func(s *status.Subscription, _ int) {
		held(s, time.Unix(70, 0))
		s.Held.Keys, s.Held.Oldest = 2, append(s.Held.Oldest, holds.Key{Topic: "orders", Offset: 5, Since: time.Unix(1, 0)})
	}, "held_key", "pushka dlq redrive --subscription orders --group billing orders/0/5 --config '/my files/p.yaml'\n"},
	{"a held key during an outage", func(s *status.Subscription, _ int) {
		held(s, time.Unix(70, 0))
		s.Health, s.HealthReason = dispatcher.Failing, "500"
	}, "app_failing held_key", ""},
	{"a key that cannot be held", func(s *status.Subscription, _ int) { s.Held.InSource, s.Held.Refusal = 1, "grant Read" }, "held_in_source", "grant Read"},
	{"a record that hangs", func(s *status.Subscription, _ int) { troubled(s, "in flight", "", 20*time.Second) }, "stuck_record", "not answered"},
	{"a dead letter that is refused", func(s *status.Subscription, _ int) { troubled(s, "diverting", "500", time.Minute) }, "stuck_record", "--discard"},
	{"a failing app and not its records", func(s *status.Subscription, _ int) {
		troubled(s, "backoff", "500", time.Minute)
		s.Health, s.HealthReason = dispatcher.Failing, "404 Not Found"
	}, "app_failing", "404"},
	{"an absent app", func(s *status.Subscription, _ int) { s.Phase, s.AppError = status.WaitingForApp, "connection refused" }, "app_absent", "refused"},
	{"no Kafka", func(s *status.Subscription, _ int) { s.KafkaError = "all brokers are down" }, "kafka", "all brokers"},
	{"no Kafka and not an old word on the group", func(s *status.Subscription, _ int) { s.KafkaError, s.Idle = "down", "others hold all" }, "kafka", "down"},
	{"no registry", func(s *status.Subscription, _ int) { backlog(s); s.StageError = "401" }, "registry", "401"},
	{"a wrong decoder", func(s *status.Subscription, _ int) { backlog(s); s.Undecodable = "it is not JSON" }, "undecodable", "trickle: it is not JSON"},
	{"a pause and not its lag", func(s *status.Subscription, _ int) { lag(s, 100_000); s.Partitions[0].Paused = true; slotsTaken(s) }, "paused", "pushka resume --subscription orders --group billing --config '/my files/p.yaml'\n"},
	{"too many members", func(s *status.Subscription, _ int) { s.Partitions, s.Idle = nil, "5 members share 4 partitions" }, "idle_member", "pushka lag --subscription orders --group billing"},
	{"a drain", func(s *status.Subscription, _ int) { s.Phase, s.AppError = status.Drained, "gone" }, "drained", "Restart"},
}

func TestDiagnosisNamesTheCauseAndNothingElse(t *testing.T) {
	for _, c := range stories {
		t.Run(c.name, func(t *testing.T) {
			view := watch(10, c.tell)
			var codes []string
			for _, f := range view.Diagnosis {
				codes = append(codes, f.Code)
			}
			if !slices.Equal(codes, strings.Fields(c.want)) {
				t.Fatalf("got %+v, want %q", view.Diagnosis, c.want)
			}
			if _, text, _ := strings.Cut(status.Report{Subscriptions: []status.View{view}}.Text(), "Diagnosis"); !strings.Contains(text, c.says) {
				t.Errorf("the diagnosis does not mention %q:\n%s", c.says, text)
			}
		})
	}
}

func TestRatesComeFromTheLastFewSecondsAndHistoryIsBounded(t *testing.T) {
	view := watch(1000, func(s *status.Subscription, t int) {
		lag(s, 100_000-50*t)
		s.Latency.Counts[14] = 1_000_000 // long ago
		s.Skipped = map[record.Cause]uint64{record.TooOld: uint64(200 * t)}
		s.Verdicts[dispatcher.Retry] = uint64(3 * t)
	})
	got := view.Rates
	got.P99 = got.P99.Round(time.Millisecond)
	if want := (status.Rates{Finished: 1200, Failed: 3, LagChange: -50, P50: 17500 * time.Microsecond, P99: 25 * time.Millisecond}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if len(view.History) != 300 || !strings.Contains(view.Summary, "16m40s") {
		t.Errorf("%d points, and the summary is %q", len(view.History), view.Summary)
	}
}

func TestTheFirstReportSurvivesJSONAndShowsRecordDataInertly(t *testing.T) {
	const hostile = "\x1b]0;x\a\nDiagnosis\u202e"
	view := watch(0, func(s *status.Subscription, _ int) {
		troubled(s, "backoff", hostile, time.Minute)
		s.Troubled[0].Key, s.HotKeys[0].Key = []byte(hostile), []byte(hostile)
	})
	data, err := json.Marshal(status.Report{Subscriptions: []status.View{view}})
	var report status.Report
	if err != nil || json.Unmarshal(data, &report) != nil {
		t.Fatalf("%s, %v", data, err)
	}
	text := report.Text()
	if strings.ContainsAny(text, "\x1b\a\u202e") || strings.Count(text, "\nDiagnosis") != 1 || strings.Count(text, `\x1b]0;x\a\nDiagnosis\u202e`) != 5 {
		t.Errorf("got:\n%s", text)
	}
}
