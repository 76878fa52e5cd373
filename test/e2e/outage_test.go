package e2e

import (
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/sidecar/status"
	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// With these settings a record's attempts are spent in half a second, so even a short outage would show a flood.
var (
	hastyRetries = []string{"retry.attempts: 5", "retry.backoff: 100ms", "retry.max_backoff: 100ms"}
	outageLength = harness.Scaled(2*time.Second, 15*time.Second)
)

// taking is an app that acks after a while.
func taking(d time.Duration) harness.Handler {
	return func(r *harness.Record) harness.Answer {
		r.Sleep(d)
		return harness.Ack
	}
}

// strike starts a sidecar on a backlog, and has the app give this answer to everything once it has acked a part.
// It returns when the outage has lasted its length.
func strike(s *harness.Scene, answer harness.Answer) *harness.Sidecar {
	s.Produce(harness.Keyed(1500, 150)...)
	var mu sync.Mutex
	calls := 0
	s.App.Handle(func(*harness.Record) harness.Answer {
		mu.Lock()
		defer mu.Unlock()
		if calls++; calls > 300 {
			return answer
		}
		return harness.Ack
	})
	sidecar := s.Start(hastyRetries...)
	s.Await("the outage to begin", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return calls > 300
	})
	time.Sleep(outageLength)
	return sidecar
}

func TestAnAppThatFailsEverythingForAWhileCausesNoDeadLetters(t *testing.T) {
	type outage struct {
		mode   harness.Mode
		answer harness.Answer
	}
	cases := map[string]outage{
		"404 http-single":   {harness.HTTPSingle, harness.Status(404)},
		"404 grpc-stream":   {harness.GRPCStream, harness.Status(404)},
		"503 http-batch":    {harness.HTTPBatch, harness.Status(503)},
		"503 grpc-single":   {harness.GRPCSingle, harness.Status(503)},
		"named grpc-batch":  {harness.GRPCBatch, harness.Outage(harness.Retry("database is down"))},
		"named grpc-stream": {harness.GRPCStream, harness.Outage(harness.Retry("database is down"))},
	}
	for _, mode := range harness.Modes {
		cases["500 "+mode.String()] = outage{mode, harness.Status(500)}
	}
	inCases(t, cases, func(t *testing.T, c outage) {
		s := harness.New(t, harness.Options{Mode: c.mode, Partitions: 3})
		sidecar := strike(s, c.answer)
		sidecar.AwaitLog(complaint)
		s.App.Handle(nil)
		s.Finish()
		if lines := sidecar.Logs(complaint); len(lines) > 40 {
			t.Errorf("the log complains %d times", len(lines))
		}
	})
}

func TestAnAppThatRejectsEverythingByStatusCausesAHandfulOfDeadLettersAtMost(t *testing.T) {
	inModes(t, []harness.Mode{harness.GRPCSingle, harness.HTTPSingle, harness.HTTPBatch}, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 3, Rules: promise.Rules{Trickle: 4}})
		s.App.Handle(always(harness.Status(400)))
		s.Produce(harness.Keyed(1000, 200)...)
		s.Start().AwaitLog("the app is failing, not the records")
		before := s.App.Counts().Deliveries
		s.Await("some probes", func() bool { return s.App.Counts().Deliveries >= before+3 })
		s.App.Handle(nil)
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
		s.Check()
	})
}

// Acks that were under way when the outage began come in among its first rejects.
func TestRejectsThatBeginInFullFlowCauseAHandfulOfDeadLettersAtMost(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 3, Rules: promise.Rules{Trickle: 4}})
		strike(s, harness.Status(400))
		s.App.Handle(nil)
		s.Kafka.AwaitNoLag(s.Group, s.Topic)
		s.Check()
	})
}

func TestAnAppThatGoesDownAndComesBackCausesNoDeadLetters(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 3})
		s.App.Handle(taking(time.Millisecond))
		sidecar := s.Start(hastyRetries...)
		_, stop := s.Feed(400, 100)
		s.AwaitAcked(100)
		s.App.Stop()
		s.Await("the status to say that the app is away", func() bool { return sidecar.Status().Health == dispatcher.Down })
		time.Sleep(outageLength)
		s.App.Start()
		stop()
		s.Finish()
	})
}

func TestAWrongTargetCommitsNothingAndTheLogNamesItAndTheStatus(t *testing.T) {
	type mistake struct {
		mode   harness.Mode
		status int
		says   string
	}
	inCases(t, map[string]mistake{
		"mistyped path":        {harness.HTTPSingle, 404, "404"},
		"redirect":             {harness.HTTPSingle, 302, "302"},
		"redirect of a batch":  {harness.HTTPBatch, 302, "302"},
		"unimplemented method": {harness.GRPCBatch, 404, "(?i)unimplemented"},
	}, func(t *testing.T, c mistake) {
		s := harness.New(t, harness.Options{Mode: c.mode})
		s.Produce(harness.Keyed(3, 3)...)
		s.App.Handle(always(harness.Status(c.status)))
		sidecar := s.Start("retry.attempts: 1")
		sidecar.AwaitLog(complaint, c.says, regexp.QuoteMeta(s.App.URL()))
		s.Await("each record to be tried again", func() bool { return s.App.Counts().Deliveries > 6 })
		sidecar.Stop()
		if commit, letters := s.Commit(0), s.DeadLetters(); commit.Base > 0 || len(commit.Marks) > 0 || len(letters) > 0 {
			t.Errorf("committed %+v, with %d dead letters", commit, len(letters))
		}
	})
}

func TestBusyKeysWaitWhileTheOthersFlow(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 2})
		for i, id := range s.Produce(harness.Keyed(2000, 100)...)[:100] {
			if i%10 == 0 {
				s.History.Stuck(id)
			}
		}
		s.App.Handle(func(r *harness.Record) harness.Answer {
			if strings.HasSuffix(string(r.Key), "0") {
				return harness.Busy(100 * time.Millisecond)
			}
			return harness.Ack
		})
		s.Start("retry.attempts: 1")
		s.AwaitAcked(1800)
		time.Sleep(harness.Scaled(0, outageLength))
		s.Check()
		s.App.Handle(nil)
		s.Finish()
	})
}

func TestTheTimeThatABusyAppAsksForIsHonouredAndCountsNoAttempt(t *testing.T) {
	inModes(t, harness.Modes, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode})
		s.Produce(harness.Keyed(1, 1)...)
		s.App.Handle(func(*harness.Record) harness.Answer {
			s.App.Handle(nil)
			return harness.Busy(time.Second)
		})
		s.Start()
		s.Finish()
		got := s.App.Deliveries()
		if waited := got[1].At.Sub(got[0].At); waited < time.Second || got[1].Attempt != 1 {
			t.Errorf("attempt %d came after %v, want 1 after a second", got[1].Attempt, waited)
		}
	})
}

func TestNoOrderOfStoppingAddsADeadLetter(t *testing.T) {
	inCases(t, map[string]func(*harness.Scene, *harness.Sidecar){
		"sidecar first": func(s *harness.Scene, sidecar *harness.Sidecar) {
			sidecar.Stop()
			s.App.Stop()
		},
		"app first": func(s *harness.Scene, sidecar *harness.Sidecar) {
			s.App.Stop()
			sidecar.AwaitLog(complaint)
			sidecar.Stop()
		},
		"together": func(s *harness.Scene, sidecar *harness.Sidecar) {
			sidecar.Signal(syscall.SIGTERM)
			s.App.Stop()
			sidecar.Wait()
		},
	}, func(t *testing.T, stop func(*harness.Scene, *harness.Sidecar)) {
		s := harness.New(t, harness.Options{Partitions: 2, Settings: []string{"retry.attempts: 1"}})
		s.Produce(harness.Keyed(2000, 20)...)
		s.App.Handle(taking(50 * time.Millisecond))
		sidecar := s.Start()
		s.AwaitAcked(50)
		stop(s, sidecar)
		s.App.Handle(nil)
		s.App.Start()
		s.Start()
		s.Finish()
	})
}

func TestTheSidecarJoinsOnlyOnceTheAppSaysThatItIsHealthy(t *testing.T) {
	inModes(t, harness.Singles, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode})
		s.App.SetHealthy(false)
		s.Produce(harness.Keyed(10, 10)...)
		sidecar := s.Start(s.Health())
		sidecar.AwaitLog(complaint)
		s.Await("the sidecar to wait", func() bool { return sidecar.Status().Phase == status.WaitingForApp })
		if commit, calls := s.Commit(0), s.App.Counts().Calls; commit.Base > 0 || calls > 0 {
			t.Errorf("the sidecar made %d calls and committed %d", calls, commit.Base)
		}
		s.App.SetHealthy(true)
		s.Finish()
	})
}

func TestAMemberWhoseAppStaysAwayLeavesItsPartitionsToOthersAndRejoins(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 2})
	// The second scene lends only its app, which never gets a record.
	pod := harness.New(t, harness.Options{Kafka: s.Kafka, Topic: s.Topic, Unchecked: true})
	healthy, orphan := s.Start(), s.Start("target.url: "+pod.App.URL())
	s.AwaitShared(healthy, orphan)
	pod.App.Stop()
	s.Produce(harness.Keyed(100, 20)...)
	s.Finish()
	pod.App.Start()
	s.AwaitShared(healthy, orphan)
}
