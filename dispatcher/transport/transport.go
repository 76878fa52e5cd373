// Package transport picks the transport that a subscription's target names. Its tests are the conformance
// suite that every transport has to pass.
package transport

import (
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
