package sidecar

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
)

// coordinatorPatience is how long a group's coordinator may take to move or load before that is an error.
const coordinatorPatience = 5 * time.Second

// faults is what is wrong with Kafka now, by the activity that it stops. Each fault is logged once.
type faults struct {
	log     *slog.Logger
	mu      sync.Mutex
	current map[string]fault
	// waiting says that the log last told of Kafka being away.
	waiting bool
}

type fault struct {
	err error
	// since is when the activity began to fail, and logged the last error that the log has told of.
	since  time.Time
	logged error
}

func newFaults(log *slog.Logger) *faults { return &faults{log: log, current: map[string]fault{}} }

// note sets an activity's fault, or with nil clears it.
func (f *faults) note(activity string, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.tellOfKafka()
	now, known := f.current[activity]
	if err == nil {
		delete(f.current, activity)
		if now.logged != nil {
			f.log.Info("can " + activity + " again")
		}
		return
	}
	if !known {
		now.since = time.Now()
	}
	now.err = err
	switch {
	case kafkaclient.IsConnection(err):
		now.logged = nil
	case coordinatorMoving(err) && time.Since(now.since) < coordinatorPatience:
		f.log.Debug("cannot "+activity+" yet", "error", err)
	case now.logged == nil || kafkaclient.Code(now.logged) != kafkaclient.Code(err):
		now.logged = err
		f.log.Error("cannot "+activity, "error", err)
	}
	f.current[activity] = now
}

// tellOfKafka logs when Kafka stops answering and when it is back, once for all activities.
func (f *faults) tellOfKafka() {
	err := f.connectionFault()
	switch {
	case err != nil && !f.waiting:
		f.log.Warn("waiting for Kafka", "error", err)
	case err == nil && f.waiting:
		f.log.Info("Kafka is back")
	}
	f.waiting = err != nil
}

func (f *faults) connectionFault() error {
	for _, activity := range slices.Sorted(maps.Keys(f.current)) {
		if err := f.current[activity].err; kafkaclient.IsConnection(err) {
			return err
		}
	}
	return nil
}

// coordinatorMoving reports whether err is one that every restart of a broker causes for a moment.
func coordinatorMoving(err error) bool {
	return slices.Contains([]kafka.ErrorCode{
		kafka.ErrCoordinatorLoadInProgress, kafka.ErrCoordinatorNotAvailable, kafka.ErrNotCoordinator, kafka.ErrWaitCoord,
	}, kafkaclient.Code(err))
}

// summary is empty if nothing is wrong.
func (f *faults) summary() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.connectionFault(); err != nil {
		return err.Error()
	}
	var lines []string
	for _, activity := range slices.Sorted(maps.Keys(f.current)) {
		lines = append(lines, "cannot "+activity+": "+f.current[activity].err.Error())
	}
	return strings.Join(lines, "; ")
}
