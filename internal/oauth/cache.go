package oauth

import (
	"context"
	"time"
)

// Cache keeps a grant's token for a client that needs one now and then. It is safe for concurrent use.
type Cache struct {
	grant *Grant
	// turn is a lock that a caller can stop waiting for. It guards the fields below.
	turn    chan struct{}
	token   Token
	renewAt time.Time
}

// NewCache returns a cache that is still empty.
func NewCache(grant *Grant) *Cache { return &Cache{grant: grant, turn: make(chan struct{}, 1)} }

// Token returns a token, and renews it once half of its life has passed. While the provider fails, the last one is
// used until it expires. Callers that come at once cause one request.
//
// refused is a token that the server has just refused, and is never returned from the cache; it may be empty.
func (c *Cache) Token(ctx context.Context, refused string) (string, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	usable := func() bool { return c.token.Value != refused && time.Now().Before(c.token.Expiry) }
	if usable() && time.Now().Before(c.renewAt) {
		return c.token.Value, nil
	}
	switch token, err := c.grant.Fetch(ctx); {
	case err == nil:
		c.token = token
	case !usable():
		return "", err
	}
	c.renewAt = time.Now().Add(HalfLife(c.token.Expiry))
	return c.token.Value, nil
}
