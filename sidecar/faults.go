package sidecar

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/pushka-sidecar/pushka/internal/kafkaclient"
)

// faults is what is wrong with Kafka now, by the activity that it stops. Each fault is logged once,
// when it begins.
type faults struct {
	log     *slog.Logger
	mu      sync.Mutex
	current map[string]error
}

func newFaults(log *slog.Logger) *faults { return &faults{log: log, current: map[string]error{}} }

// note sets an activity's fault, or with nil clears it.
func (f *faults) note(activity string, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	before, known := f.current[activity]
	// The cluster logs failed connections itself, once for every activity.
	wasLogged := known && !kafkaclient.IsConnection(before)
	if err == nil {
		delete(f.current, activity)
		if wasLogged {
			f.log.Info("can " + activity + " again")
		}
		return
	}
	f.current[activity] = err
	if !kafkaclient.IsConnection(err) && (!wasLogged || kafkaclient.Code(before) != kafkaclient.Code(err)) {
		f.log.Error("cannot "+activity, "error", err)
	}
}

// summary is empty if nothing is wrong.
func (f *faults) summary() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var lines []string
	for _, activity := range slices.Sorted(maps.Keys(f.current)) {
		err := f.current[activity]
		if kafkaclient.IsConnection(err) {
			return err.Error()
		}
		lines = append(lines, "cannot "+activity+": "+err.Error())
	}
	return strings.Join(lines, "; ")
}
