package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/ops/check"
)

type checkCmd struct {
	source
	JSON bool `help:"Print JSON."`
}

func (c *checkCmd) Run(ctx context.Context, log *slog.Logger) error {
	cfg, err := c.load(needAll)
	if err != nil {
		return err
	}
	cluster, err := connect(cfg.Kafka, log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	results := check.Run(ctx, cfg, cluster)

	var failed []string
	table := render.NewTable(os.Stdout)
	for _, r := range results {
		name := r.Check
		if r.Subscription != "" && len(cfg.Subscriptions) > 1 {
			name = r.Subscription + ": " + name
		}
		if r.Level == check.Failed {
			failed = append(failed, name)
		}
		if !c.JSON {
			table.Row(r.Level, name, r.Detail)
		}
	}
	if c.JSON {
		err = render.JSON(os.Stdout, map[string]any{"ok": len(failed) == 0, "checks": results})
	} else {
		err = table.Flush()
	}
	if len(failed) > 0 {
		return fmt.Errorf("%s failed: %s", render.Plural(len(failed), "check"), strings.Join(failed, ", "))
	}
	return err
}
