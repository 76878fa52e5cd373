package sidecar

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// notifyTimeout bounds a rebalance event's call.
const notifyTimeout = 2 * time.Second

// rebalanceEvents counts rebalances, and tells the app of them if it asked for that. It is safe for concurrent use.
type rebalanceEvents struct {
	// transport is nil unless the app wants to be told.
	transport dispatcher.Transport
	log       *slog.Logger
	count     atomic.Uint64

	// mu is held while the app is told, so that events keep their order.
	mu sync.Mutex
	// held is the partitions that the events so far leave assigned.
	held map[record.TopicPartition]bool
}

func (e *rebalanceEvents) assigned(names []record.TopicPartition) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, name := range names {
		e.held[name] = true
	}
	e.tell(dispatcher.Rebalance{Assigned: names})
}

// gone leaves out the partitions that are gone already, as when a rebalance takes some during a shutdown.
func (e *rebalanceEvents) gone(names []record.TopicPartition, lost bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var news []record.TopicPartition
	for _, name := range names {
		if e.held[name] {
			delete(e.held, name)
			news = append(news, name)
		}
	}
	if lost {
		e.tell(dispatcher.Rebalance{Lost: news})
	} else {
		e.tell(dispatcher.Rebalance{Revoked: news})
	}
}

func (e *rebalanceEvents) tell(change dispatcher.Rebalance) {
	if len(change.Assigned)+len(change.Revoked)+len(change.Lost) == 0 {
		return
	}
	if e.count.Add(1); e.transport == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	if err := e.transport.Notify(ctx, change); err != nil {
		e.log.Warn("the app did not take a rebalance event", "error", err)
	}
}
