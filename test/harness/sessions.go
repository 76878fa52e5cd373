package harness

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// clientID lets the broker's description of a group tell the sidecars apart.
func clientID(owner promise.Owner) string { return fmt.Sprint("pushka-", owner) }

// A sessionWatcher asks the broker who is in the group, and tells the history when a sidecar is dropped and when it
// is back. It follows only sidecars that the test has put at risk, so that any other loss of a session has no excuse.
type sessionWatcher struct {
	scene *Scene

	mu       sync.Mutex
	sessions map[*Sidecar]*session
}

// A session is what the broker has said of one sidecar.
type session struct {
	// current is the sidecar's member, which was last seen at listedAt; zero while it has none.
	current  testkafka.Member
	listedAt promise.Moment
	// listed has all of its members in the last answer. One that it has given up stays until it times out.
	listed []testkafka.Member
}

func (w *sessionWatcher) follow(sidecars ...*Sidecar) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, sidecar := range sidecars {
		if w.sessions[sidecar] == nil {
			w.sessions[sidecar] = &session{}
		}
	}
}

// look leaves all as it was if the broker does not answer.
func (w *sessionWatcher) look(ctx context.Context) { _ = w.tryLook(ctx) }

func (w *sessionWatcher) tryLook(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.sessions) == 0 {
		return nil
	}
	s, exited := w.scene, map[*Sidecar]bool{}
	for sidecar := range w.sessions {
		exited[sidecar] = sidecar.Exited()
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	now := s.History.Now()
	members, err := s.Kafka.TryMembers(ctx, s.Group)
	if err != nil {
		return err
	}
	for sidecar, session := range w.sessions {
		session.update(sidecar, members[clientID(sidecar.Owner)], exited[sidecar], now)
	}
	return nil
}

func (s *session) update(sidecar *Sidecar, listed []testkafka.Member, exited bool, now promise.Moment) {
	added := slices.IndexFunc(listed, func(m testkafka.Member) bool { return !slices.Contains(s.listed, m) })
	s.listed = listed
	if s.current.ID != "" {
		present := slices.Contains(listed, s.current)
		expired := !present && !sidecar.toldToStop.Load()
		// A static member stays in the group on purpose.
		couldNotLeave := present && exited && !s.current.Static
		if added >= 0 || expired || couldNotLeave {
			sidecar.scene.History.Dropped(sidecar.Owner, s.listedAt)
			s.current = testkafka.Member{}
		}
	}
	if added >= 0 {
		s.current = listed[added]
		sidecar.scene.History.Rejoined(sidecar.Owner)
	}
	s.listedAt = now
}
