package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/ops/group"
)

type pauseCmd struct{ changing }

func (c *pauseCmd) Run(ctx context.Context, log *slog.Logger) error {
	return c.run(ctx, log, group.Change{Paused: true})
}

type resumeCmd struct{ changing }

func (c *resumeCmd) Run(ctx context.Context, log *slog.Logger) error {
	return c.run(ctx, log, group.Change{Paused: false})
}

func writePauses(w io.Writer, plan *group.Plan) error {
	table := render.NewTable(w, "TOPIC", "PARTITION", "COMMITTED", "WILL BE")
	for _, step := range plan.Steps {
		state := "running"
		if step.Paused {
			state = "paused"
		}
		table.Row(step.Topic, step.Partition, step.From, state)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintln(w)
	return err
}
