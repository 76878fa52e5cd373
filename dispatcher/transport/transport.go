// Package transport picks the transport that a subscription's target names. Its tests are the conformance
// suite that every transport has to pass.
package transport

import (
	"context"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/grpctarget"
	"github.com/pushka-sidecar/pushka/dispatcher/transport/httptarget"
	"github.com/pushka-sidecar/pushka/internal/config"
)

// New returns the transport to sub's app. It reads the target's files, and does not connect yet.
func New(sub *config.Subscription) (dispatcher.Transport, error) {
	if sub.Target.Endpoint().GRPC {
		return grpctarget.New(sub)
	}
	return httptarget.New(sub)
}

// FindCatchAll returns an error if a web page, and not a handler, seems to be where sub's records would go.
// certain says that none would be delivered. It sends the app no record.
func FindCatchAll(ctx context.Context, sub *config.Subscription) (certain bool, err error) {
	if sub.Target.Endpoint().GRPC {
		return false, nil
	}
	return httptarget.FindCatchAll(ctx, sub)
}
