package demo

import (
	"testing"

	"github.com/pushka-sidecar/pushka/internal/config"
)

func TestTheTargetIsShownWithoutItsQuery(t *testing.T) {
	got := describe(config.Target{URL: "http://app/orders?code=hunter2", Mode: config.ModeSingle})
	if want := "http://app/orders, in single mode"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
