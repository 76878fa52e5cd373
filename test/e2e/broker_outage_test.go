package e2e

import (
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// outlastOutage has the app ack a fetched backlog while Kafka is away, and then requires that none of it is
// repeated. It returns how long after Kafka's return delivery went on.
func outlastOutage(t *testing.T, s *harness.Scene, stopKafka func(), restartKafka func(*harness.Sidecar)) time.Duration {
	t.Helper()
	const fetched, later = 3000, 50
	records := harness.Keyed(fetched+later, 100)
	s.Produce(records[:fetched]...)
	released := make(chan struct{})
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Index() >= 400 {
			r.Wait(released)
		}
		return harness.Ack
	})
	sidecar := s.Start("target.timeout: 4m")
	s.Await("the backlog to be fetched", func() bool { return sidecar.Status().Consumed == fetched })
	sidecar.MayLose()
	stopKafka()
	close(released)
	s.AwaitAcked(500)
	restartKafka(sidecar)

	back, acked := time.Now(), s.App.Acked()
	s.Produce(records[fetched:]...)
	s.AwaitAcked(acked + 1)
	took := time.Since(back)
	s.Finish()
	if counts := s.App.Counts(); counts.Deliveries != fetched+later {
		t.Errorf("the app has %+v, want each of %d records once", counts, fetched+later)
	}
	return took
}

func TestAnOutageThatEndsTheSessionRepeatsNothingAndWaitsForNoOldSession(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), Partitions: 2, Settings: []string{shortSession}})
	var away atomic.Bool
	s.Kafka.Fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.Kafka.Fake.KeepControl()
		// A broker that restarts gives each member a new session. This one outlasts the test's patience.
		if join, ok := request.(*kmsg.JoinGroupRequest); ok {
			join.SessionTimeoutMillis = 240_000
		}
		if away.Load() {
			return nil, errors.New("the broker is down"), true
		}
		return nil, nil, false
	})
	outlastOutage(t, s, func() { away.Store(true) }, func(sidecar *harness.Sidecar) {
		sidecar.AwaitLog("partitions lost")
		away.Store(false)
	})
}

func TestDeliveryResumesSoonAfterTheOnlyApacheBrokerReturns(t *testing.T) {
	if os.Getenv(harness.FullVariable) == "" {
		t.Skipf("set %s=1 for an outage of 90 s", harness.FullVariable)
	}
	inCases(t, map[string]string{
		"classic":  "kafka.properties.session.timeout.ms: 45000",
		"consumer": harness.ConsumerProtocol,
	}, func(t *testing.T, protocol string) {
		apache := testkafka.StartApache(t, 1)
		s := harness.New(t, harness.Options{Kafka: apache.Cluster, Partitions: 2, Settings: []string{protocol}})
		took := outlastOutage(t, s, func() { testkafka.Script(t, "stop", apache.Dir) }, func(*harness.Sidecar) {
			time.Sleep(90 * time.Second) // the length of the fault
			if err := apache.Restart(1, "KILL"); err != nil {
				t.Fatal(err)
			}
		})
		if t.Logf("delivery went on %v after Kafka's return", took); took > 10*time.Second {
			t.Fail()
		}
	})
}
