package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/sidecar/status"
	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// operate runs a command that must succeed, and returns what it printed.
func operate(t *testing.T, args ...string) string {
	t.Helper()
	result := harness.Run(t, args...)
	if result.Code != 0 {
		t.Fatalf("pushka %v exited with %d:\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// refuseToOperate runs a command that must fail, and say why.
func refuseToOperate(t *testing.T, code int, says string, args ...string) {
	t.Helper()
	if result := harness.Run(t, args...); result.Code != code || !strings.Contains(result.Stdout+result.Stderr, says) {
		t.Errorf("pushka %v: got %+v, want exit %d and %q", args, result, code, says)
	}
}

func controlFlag(sc *harness.Sidecar) string {
	_, control := sc.Addresses()
	return "--control=" + control
}

// awaitDiagnosis waits until one of the sidecars has exactly these findings, and returns the first.
func awaitDiagnosis(t *testing.T, codes string, sidecars ...*harness.Sidecar) (first status.Finding) {
	t.Helper()
	testkafka.Eventually(t, func() (err error) {
		for _, sc := range sidecars {
			view := sc.Status()
			var got []string
			for _, f := range view.Diagnosis {
				got = append(got, f.Code)
			}
			if strings.Join(got, " ") == codes {
				first = view.Diagnosis[0]
				return nil
			}
			err = fmt.Errorf("waiting for %q:\n%s", codes, status.Report{Subscriptions: []status.View{view}}.Text())
		}
		return err
	})
	return first
}

func TestEachCauseOfLagIsNamed(t *testing.T) {
	t.Parallel()
	var oneWorker sync.Mutex
	slow := taking(100 * time.Millisecond)
	for name, c := range map[string]struct {
		want, says string
		app        harness.Handler
		shape      func(i int, r *kgo.Record)
		settings   []string
	}{
		"hot key": {"hot_key", `"whale"`, slow, func(i int, r *kgo.Record) {
			if i%10 > 0 {
				r.Key = []byte("whale")
			}
		}, nil},
		"hot partition":     {"hot_partition concurrency_limit", "/2 is hot", slow, func(_ int, r *kgo.Record) { r.Partition = 2 }, []string{"concurrency.max: 4"}},
		"concurrency limit": {"concurrency_limit", "All 4 slots", slow, nil, []string{"concurrency.max: 4"}},
		"partition order":   {"few_lanes", "ordering: partition", slow, nil, []string{"ordering: partition"}},
		"rate limit":        {"rate_limit", "rate_limit", nil, nil, []string{"rate_limit: 20"}},
		"one worker": {"app_saturated", "saturated", func(r *harness.Record) harness.Answer {
			oneWorker.Lock()
			defer oneWorker.Unlock()
			return taking(20 * time.Millisecond)(r)
		}, nil, nil},
		"busy app":    {"app_saturated", "busy", always(harness.Status(503)), nil, nil},
		"failing app": {"app_failing", "no database", always(harness.Retry("no database")), nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.New(t, harness.Options{Partitions: 3, Unchecked: true})
			records := harness.Keyed(9000, 9000)
			for i, r := range records {
				if c.shape != nil {
					c.shape(i, r)
				}
			}
			s.Produce(records...)
			s.App.Handle(c.app)
			if f := awaitDiagnosis(t, c.want, s.Start(c.settings...)); !strings.Contains(f.Problem, c.says) || f.Remedy == "" {
				t.Errorf("got %+v, want it to say %q", f, c.says)
			}
		})
	}
}

func TestAnAbsentAppIsNamedAndFailsOnlyReadiness(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.App.Stop()
	sc := s.Start()
	awaitDiagnosis(t, "app_absent", sc)
	live, _ := sc.Get("/livez")
	if ready, why := sc.Get("/readyz"); live != 200 || ready != 503 || !strings.Contains(why, "app") {
		t.Errorf("livez %d, readyz %d %s", live, ready, why)
	}
	s.App.Start()
	s.Await("readiness", func() bool { code, _ := sc.Get("/readyz"); return code == 200 })
}

func TestLostBrokersAreNamed(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	awaitDiagnosis(t, "kafka", s.Start("kafka.brokers: ["+harness.ReservePort(t)+"]"))
}

func TestAnAbsentRegistryIsNamed(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Produce(&kgo.Record{Value: []byte{0, 0, 0, 0, 1, 2}})
	awaitDiagnosis(t, "registry", s.Start("decode.value: schema_registry", "decode.registry.url: http://"+harness.ReservePort(t)))
}

func TestAMemberTooManyIsNamedByStatusAndLag(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	first, second := s.Start(), s.Start()
	awaitDiagnosis(t, "idle_member", first, second)
	s.Await("lag to show the idle member", func() bool {
		return strings.Count(operate(t, "lag", "--config", first.Config), "Idle, with no partitions") == 1
	})
}

func TestAStuckRecordIsNamedAndTheSuggestedCommandFreesItsKey(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	ids := s.Produce(harness.Keyed(300, 10)...)
	s.App.Handle(only(harness.Retry("no such \x1b[31muser"), 3, 294))
	sc := s.Start("retry.attempts: 0", "retry.backoff: 1s", "retry.max_backoff: 2s", "retry.outage_guard: false")
	finding := awaitDiagnosis(t, "stuck_record", sc)
	if text := operate(t, "status", controlFlag(sc)); !strings.Contains(text, `no such \x1b[31muser`) || !strings.Contains(text, finding.Command) {
		t.Errorf("status printed:\n%s", text)
	}

	refuseToOperate(t, 1, "/0/1", "skip", controlFlag(sc), ids[1].String())
	refuseToOperate(t, 2, "orders/3/1042", "skip", controlFlag(sc), s.Topic+"/0")
	operate(t, append(strings.Fields(finding.Command)[1:], controlFlag(sc))...)
	operate(t, "skip", "--discard", controlFlag(sc), ids[294].String())
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	if letters := s.DeadLetters(); len(letters) != 1 || testkafka.Header(letters[ids[3]], "pushka-dlq-cause") != "operator" || s.App.Acked() != 298 {
		t.Errorf("%d acks, and the dead letters are %v", s.App.Acked(), letters)
	}
	_, metrics := sc.Get("/metrics")
	for _, name := range []string{"dead_letters", "skipped"} {
		if line := fmt.Sprintf("pushka_%s_total{cause=\"operator\",group=%q,subscription=%[2]q} 1\n", name, s.Group); !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %s", line)
		}
	}
}

func TestAHealthyRunGetsNoDiagnosis(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 3})
	s.App.Handle(taking(5 * time.Millisecond))
	s.Produce(harness.Keyed(500, 100)...) // a backlog to catch up on
	sc := s.Start()
	s.AwaitAcked(1)
	began := time.Now()
	s.Await("longer than a diagnosis takes", func() bool {
		view := sc.Status()
		if len(view.Diagnosis) > 0 {
			t.Fatal(status.Report{Subscriptions: []status.View{view}}.Text())
		}
		s.Produce(harness.Keyed(10, 10)...)
		return time.Since(began) > 7*status.SampleEvery
	})
	s.Finish()
	if text := operate(t, "status", controlFlag(sc)); !strings.Contains(text, "Nothing found wrong") {
		t.Errorf("status printed:\n%s", text)
	}
}
