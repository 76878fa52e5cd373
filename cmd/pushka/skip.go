package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/ops/control"
)

type skipCmd struct {
	beside
	Record       string        `arg:"" optional:"" help:"The record, as TOPIC/PARTITION/OFFSET. With a key, TOPIC/PARTITION if it waits in more than one."`
	Key          *string       `xor:"key" placeholder:"KEY" help:"Skip every record that this key has now. With an ordering_key, give that key."`
	KeyBase64    *string       `xor:"key" name:"key-base64" placeholder:"KEY" help:"The same, for a key that is not text."`
	Discard      bool          `help:"Give the records up for good, in place of dead-lettering them."`
	Subscription string        `placeholder:"NAME" help:"Which subscription, if more than one holds the record."`
	Timeout      time.Duration `default:"1m" help:"How long to wait for the sidecar."`
}

func (c *skipCmd) Run(ctx context.Context) error {
	skip := c.skipRecord
	if c.Key != nil || c.KeyBase64 != nil {
		skip = c.skipKey
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	what, err := skip(ctx)
	if err != nil {
		return err
	}
	outcome := "Dead-lettered"
	if c.Discard {
		outcome = "Discarded"
	}
	fmt.Printf("%s %s.\n", outcome, render.Text(what))
	return nil
}

func (c *skipCmd) skipRecord(ctx context.Context) (what string, err error) {
	if c.Record == "" {
		return "", usagef("name a record, like orders/3/1042, or give --key")
	}
	tp, offset, ok := parsePosition(c.Record)
	if !ok || tp.Topic == "" {
		return "", usagef("%q is not a record; write it like orders/3/1042, as pushka status does", c.Record)
	}
	client, err := c.client()
	if err != nil {
		return "", err
	}
	err = client.Skip(ctx, control.Skip{Subscription: c.Subscription, TopicPartition: tp, Offset: offset, Discard: c.Discard})
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w; the record may still be skipped, so see pushka status", err)
	}
	return c.Record, err
}

func (c *skipCmd) skipKey(ctx context.Context) (what string, err error) {
	skip := control.SkipKey{Subscription: c.Subscription, Discard: c.Discard}
	if c.Key != nil {
		skip.Key = append([]byte{}, *c.Key...)
	} else if skip.Key, err = base64.StdEncoding.DecodeString(*c.KeyBase64); err != nil {
		return "", usagef("--key-base64 must be standard base64: %v", err)
	}
	if c.Record != "" {
		topic, number, _ := strings.Cut(c.Record, "/")
		partition, err := strconv.ParseUint(number, 10, 31)
		if err != nil || topic == "" {
			return "", usagef("%q is not a partition; beside a key write it like orders/3, or leave it out", c.Record)
		}
		skip.In = record.TopicPartition{Topic: topic, Partition: int32(partition)}
	}
	client, err := c.client()
	if err != nil {
		return "", err
	}
	skipped, err := client.SkipKey(ctx, skip)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w; a skip that has begun goes on while the sidecar keeps the partition, so see pushka status", err)
	}
	return fmt.Sprintf("%s of the key %s on %s", render.Plural(skipped.Records, "record"), render.Key(skip.Key), skipped.TopicPartition), err
}
