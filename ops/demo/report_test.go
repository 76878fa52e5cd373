package demo

import (
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/config"
)

func TestTheTargetIsShownWithoutItsQuery(t *testing.T) {
	got := describe(config.Target{URL: "http://app/orders?code=hunter2", Mode: config.ModeSingle})
	if want := "http://app/orders, in single mode"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheAuthorOfAnAppIsShownAnOrder(t *testing.T) {
	var out strings.Builder
	d := &demo{Out: &out, broker: &broker{}, cfg: &config.Config{Subscriptions: make([]config.Subscription, 1)}}
	d.introduce()
	if want := string(sample(0).Value); !strings.Contains(out.String(), want) {
		t.Errorf("%s is not in:\n%s", want, &out)
	}
}
