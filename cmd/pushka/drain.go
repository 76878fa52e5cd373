package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/control"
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
	if err != nil {
		return err
	}
	if err := client.Drain(ctx); err != nil {
		return err
	}
	fmt.Println("Drained. The sidecar takes no more records until it is restarted.")
	return nil
}
