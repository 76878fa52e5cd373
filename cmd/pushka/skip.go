package main

import (
	"context"
	"fmt"
	"time"

	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/ops/control"
)

type skipCmd struct {
	beside
	Record       string        `arg:"" help:"The record, as TOPIC/PARTITION/OFFSET."`
	Discard      bool          `help:"Give the record up for good, in place of dead-lettering it."`
	Subscription string        `placeholder:"NAME" help:"Which subscription, if more than one holds the record."`
	Timeout      time.Duration `default:"1m" help:"How long to wait for the sidecar."`
}

func (c *skipCmd) Run(ctx context.Context) error {
	tp, offset, ok := parsePosition(c.Record)
	if !ok || tp.Topic == "" {
		return usagef("%q is not a record; write it like orders/3/1042, as pushka status does", c.Record)
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	if err := client.Skip(ctx, control.Skip{Subscription: c.Subscription, TopicPartition: tp, Offset: offset, Discard: c.Discard}); err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("%w; the record may still be skipped, so see pushka status", err)
		}
		return err
	}
	outcome := "Dead-lettered"
	if c.Discard {
		outcome = "Discarded"
	}
	fmt.Printf("%s %s.\n", outcome, render.Text(c.Record))
	return nil
}
