package membership

import (
	"time"

	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/record"
)

const requestsEvery = time.Second

// requestReader keeps one reading of the requests in flight at most.
//
// A request is read twice. The first reading drains its partition. The command may give up during that wait,
// so it is the reading that begins after the drain which is followed.
type requestReader struct {
	dueAt   time.Time
	reading bool
	// drained is the partitions that had drained when the reading began.
	drained []*Partition
}

func (m *Machine) readRequests(now time.Time) {
	r := &m.requests
	if r.reading || now.Before(r.dueAt) || len(m.owned) == 0 {
		return
	}
	r.reading, r.dueAt = true, now.Add(requestsEvery)
	r.drained = partsOf(filter(m.draining, func(a *assignment) bool { return a.drained }))
	m.host.ReadRequests(m.Owned())
}

// Requested gives the requests that stand, in answer to a Host's ReadRequests. If they could not be read
// there are none, and a drained partition goes on from where it is.
func (m *Machine) Requested(now time.Time, standing map[record.TopicPartition]requests.Request) {
	m.requests.reading = false
	for _, p := range m.requests.drained {
		a := m.owned[p.Name]
		if a == nil || a.part != p || a.goal != startAgain {
			continue
		}
		from, request := p.exactPosition(), standing[p.Name]
		to := from.Follow(request)
		// The next commit records that the request was followed.
		followed := to.Request != from.Request
		if m.start(a, p.Name, to, p.outside.again(followed && request.Seek)); followed {
			m.log.Info("following an operator's request", "partition", p.Name.String(),
				"seek", request.Seek, "from", from.Base, "to", to.Base, "paused", to.Paused)
		}
	}
	m.requests.drained = nil

	var asked []*assignment
	for _, name := range m.Owned() {
		if a := m.owned[name]; standing[name].ID > a.part.From.Request {
			asked = append(asked, a)
		}
	}
	m.drain(now, asked, startAgain)
	m.Tick(now)
}
