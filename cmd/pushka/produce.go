package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/publish"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
)

type produceCmd struct {
	source

	Format       string   `type:"word" enum:"lines,json,raw" default:"lines" help:"lines: each line is a value. json: each line is a record, as in a published batch. raw: the whole input is one value."`
	Key          *string  `short:"k" xor:"key" help:"The key of every record that has none of its own."`
	KeySeparator string   `short:"K" xor:"key" placeholder:"TEXT" help:"Split each line into key and value at the first of these; \\t is a tab."`
	Header       []string `short:"H" sep:"none" placeholder:"NAME=VALUE" help:"A header for every record; may be repeated. A bare NAME has a null value."`
	JSON         bool     `help:"Print each record's line, partition and offset, as JSON lines."`
}

func (c *produceCmd) Run(ctx context.Context, log *slog.Logger) error {
	cfg, input, err := c.prepare()
	if err != nil {
		return err
	}
	cluster, err := connect(cfg.Kafka, log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	topics, err := cluster.Topics(ctx, []string{input.Topic})
	if err != nil {
		return err
	}
	if topics[0].Err != nil {
		return topics[0].Err
	}
	p := producer.New(cluster, log)
	defer p.Close()

	if isTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr, "Type the records, and end with Ctrl-D.")
	}
	confirmed, out := 0, json.NewEncoder(os.Stdout)
	err = input.Copy(ctx, p, os.Stdin, func(position publish.Position) {
		if confirmed++; c.JSON {
			_ = out.Encode(position) // a closed pipe ends the process
		}
	})
	if !c.JSON {
		fmt.Printf("Wrote %s to %s.\n", render.Plural(confirmed, "record"), input.Topic)
	}
	return err
}

func (c *produceCmd) prepare() (*config.Config, *publish.Input, error) {
	if c.KeySeparator != "" && c.Format != publish.Lines {
		return nil, nil, usagef("--key-separator applies only to --format lines")
	}
	cfg, topic, err := c.destination()
	if err != nil {
		return nil, nil, err
	}
	input := &publish.Input{Format: c.Format, Topic: topic, KeySeparator: strings.ReplaceAll(c.KeySeparator, `\t`, "\t")}
	if c.Key != nil {
		input.Key = []byte(*c.Key)
	}
	for _, text := range c.Header {
		name, value, hasValue := strings.Cut(text, "=")
		header := record.Header{Key: name}
		if hasValue {
			header.Value = []byte(value)
		}
		input.Headers = append(input.Headers, header)
	}
	return cfg, input, nil
}

// destination finds the topic: that of --topic, which no subscription need have, or else the subscription's.
func (c *produceCmd) destination() (cfg *config.Config, topic string, err error) {
	from, topics := c.source, c.Topic
	if len(topics) > 0 {
		from.Topic = nil
		cfg, err = from.load(needBrokersOnly)
	} else {
		var sub *config.Subscription
		if cfg, sub, err = from.loadOne(needTopics); err == nil {
			topics = sub.Topics
		}
	}
	if err != nil {
		return nil, "", err
	}
	if len(topics) != 1 || topics[0] == "" || config.IsPattern(topics[0]) || strings.Contains(topics[0], ",") {
		return nil, "", usagef("produce writes to one topic, not to %q; name it with --topic", strings.Join(topics, ","))
	}
	return cfg, topics[0], nil
}
