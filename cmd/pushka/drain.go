package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/ops/control"
)

// beside holds the flags that find a running sidecar. They read the variables that run does, so in
// the sidecar's container none is needed.
type beside struct {
	Control string `env:"PUSHKA_CONTROL" placeholder:"ADDRESS" help:"The sidecar's control address: a loopback HOST:PORT, or unix://PATH."`
	Config  string `short:"c" env:"PUSHKA_CONFIG" placeholder:"FILE" help:"The sidecar's configuration file, to find that address in."`
}

func (b *beside) client() (*control.Client, error) {
	address := b.Control
	if address == "" && b.Config != "" {
		// The sidecar may have its brokers from a flag. These are never dialled.
		cfg, err := (&source{Config: b.Config, Brokers: []string{"localhost:9092"}}).load(needBrokersOnly)
		if err != nil {
			return nil, err
		}
		address = cfg.Listen.Control
	}
	client, err := control.NewClient(cmp.Or(address, config.DefaultControl))
	if err != nil {
		return nil, usageError{err}
	}
	return client, nil
}

type drainCmd struct{ beside }

// Run has no deadline of its own: the sidecar's drain has one.
func (c *drainCmd) Run(ctx context.Context) error {
	client, err := c.client()
	if err == nil {
		err = client.Drain(ctx)
	} else if c.Control == "" && drainDespiteFile(ctx, c.Config) {
		err = nil
	}
	if err != nil {
		return err
	}
	fmt.Println("Drained. The sidecar takes no more records until it is restarted.")
	return nil
}

// drainDespiteFile reads only the control address from a configuration that does not load, and reports whether
// a sidecar there has drained. The kubelet updates a ConfigMap under running pods, so the file that their
// preStop hook finds may have the next release's keys and variables.
func drainDespiteFile(ctx context.Context, path string) bool {
	address, err := config.ControlAddress(path)
	if err != nil {
		return false
	}
	client, err := control.NewClient(address)
	return err == nil && client.Drain(ctx) == nil
}
