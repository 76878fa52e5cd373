package httptarget

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/transport/internal/link"
)

const (
	// maxIdle is under the 2 s after which gunicorn closes an idle connection.
	maxIdle = time.Second
	// trustedIdle is how long an idle connection is used without first asking the kernel if it is open.
	trustedIdle = 5 * time.Millisecond
	// maxAnswerHead bounds the headers of an answer.
	maxAnswerHead = 16 << 10
)

// pool keeps idle connections. It sets no limit on their number: the scheduler limits calls.
type pool struct {
	link *link.Link

	mu sync.Mutex
	// idle is oldest first. Calls take the newest, so that those not needed grow old.
	idle []*conn
	// sweeper is not nil while a sweep is due.
	sweeper *time.Timer
	closed  bool
}

func (p *pool) dial(ctx context.Context) (*conn, error) {
	socket, err := p.link.Dial(ctx)
	if err != nil {
		return nil, err
	}
	return newConn(socket), nil
}

// take returns an idle connection, or nil if there is none.
func (p *pool) take() *conn {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		c := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		// Some servers write to an idle connection, to announce a 408.
		if idle := time.Since(c.idleSince); idle < trustedIdle || idle < maxIdle && c.socket.Quiet() {
			return c
		}
		c.drop()
	}
}

func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		c.drop()
		return
	}
	p.idle = append(p.idle, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(maxIdle, p.sweep)
	}
}

func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := 0
	for old < len(p.idle) && time.Since(p.idle[old].idleSince) >= maxIdle {
		old++
	}
	p.dropOldest(old)
	if len(p.idle) == 0 {
		p.sweeper = nil
		return
	}
	p.sweeper.Reset(maxIdle - time.Since(p.idle[0].idleSince))
}

// flush drops every idle connection.
func (p *pool) flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropOldest(len(p.idle))
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	p.dropOldest(len(p.idle))
}

func (p *pool) dropOldest(n int) {
	for _, c := range p.idle[:n] {
		c.drop()
	}
	p.idle = slices.Delete(p.idle, 0, n)
}
