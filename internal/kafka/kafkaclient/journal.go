package kafkaclient

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// A fault that has not shown for this long is over. librdkafka repeats a lasting one every 30 s.
	faultMemory = time.Minute
	// reminderInterval is how often a lasting fault is logged again.
	reminderInterval = 5 * time.Minute

	syslogWarning = 4
	syslogDebug   = 7
)

// journal turns the logs of all of a cluster's clients into a few lines, and remembers why
// connections fail.
type journal struct {
	brokers string
	log     *slog.Logger
	events  chan kafka.LogEvent
	// answered is set once any admin call has been, which shows that the settings are right.
	answered atomic.Bool

	mu     sync.Mutex
	faults map[string]fault // keys come from a fixed set
	last   failure
}

type fault struct{ seen, logged time.Time }

type failure struct {
	cause  cause
	detail string
	at     time.Time
}

func newJournal(brokers string, log *slog.Logger) *journal {
	return &journal{brokers: brokers, log: log, events: make(chan kafka.LogEvent, 64), faults: map[string]fault{}}
}

func (j *journal) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-j.events:
			j.record(event)
		}
	}
}

func (j *journal) record(e kafka.LogEvent) {
	message := e.Message
	if strings.HasPrefix(message, "[thrd:") {
		_, message, _ = strings.Cut(message, "]: ")
	}
	switch {
	case e.Level >= syslogDebug:
		// These come only when the debug property asks for them.
		j.log.Info("librdkafka", "client", e.Name, "tag", e.Tag, "detail", message)
	case e.Tag == "FAIL" && (e.Level <= syslogWarning || !isHangUp(message)):
		j.failed(diagnose(message), message)
	case e.Level <= syslogWarning:
		j.warn(e.Tag, "librdkafka", "client", e.Name, "tag", e.Tag, "detail", message)
	default:
		j.log.Debug("librdkafka", "client", e.Name, "tag", e.Tag, "detail", message)
	}
}

// heard takes an error from a client that keeps no log.
func (j *journal) heard(e kafka.Error) {
	if IsConnection(e) && e.Code() != kafka.ErrAllBrokersDown {
		j.failed(diagnose(e.Error()), e.Error())
	}
}

// isHangUp reports whether a working connection was closed, as brokers do with idle ones.
func isHangUp(message string) bool {
	return strings.Contains(message, "in state UP") && diagnose(message) == unreachable
}

// failed notes why a connection could not be made.
func (j *journal) failed(c cause, detail string) {
	j.mu.Lock()
	if j.answered.Load() && (c == needsTLS || c == needsSASL) {
		c = unreachable
	}
	// One broker that is down must not hide that the others refuse us.
	if c != unreachable || j.last.cause == unreachable || time.Since(j.last.at) > faultMemory {
		j.last = failure{c, detail, time.Now()}
	}
	j.mu.Unlock()
	j.warn(c.problem, c.problem, "brokers", j.brokers, "fix", c.fix, "detail", detail)
}

// recovered notes that a broker has answered.
func (j *journal) recovered() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.last = failure{}
	j.answered.Store(true)
}

// trouble says why connections have been failing, or "" if they have not.
func (j *journal) trouble() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if time.Since(j.last.at) > faultMemory {
		return ""
	}
	return fmt.Sprintf("%s (%s)", j.last.cause, j.last.detail)
}

// warn logs a fault when it begins, and rarely while it lasts.
func (j *journal) warn(key, message string, attrs ...any) {
	now := time.Now()
	j.mu.Lock()
	f := j.faults[key]
	due := now.Sub(f.seen) > faultMemory || now.Sub(f.logged) > reminderInterval
	if f.seen = now; due {
		f.logged = now
	}
	j.faults[key] = f
	j.mu.Unlock()
	if due {
		j.log.Warn(message, attrs...)
	}
}
