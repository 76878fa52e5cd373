package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/ops/group"
)

type seekCmd struct {
	changing
	To string `required:"" placeholder:"WHERE" help:"earliest, latest, an offset, a time (2026-01-02T15:04:05Z), a span before now (-1h), or TOPIC/PARTITION=OFFSET,…"`
}

func (c *seekCmd) Run(ctx context.Context, log *slog.Logger) error {
	target, err := group.ParseTarget(c.To, time.Now())
	if err != nil {
		return usagef("--to: %w", err)
	}
	return c.run(ctx, log, group.Change{Seek: target})
}

// changing holds the flags and the course that seek, pause and resume share.
type changing struct {
	source
	Partition []string      `short:"p" aliases:"partitions" placeholder:"[TOPIC/]N" help:"Only these partitions, with commas between."`
	DryRun    bool          `help:"Show what would change, and change nothing."`
	Timeout   time.Duration `default:"2m" help:"How long to wait for every partition to follow. The request is then withdrawn."`
	JSON      bool          `help:"Print JSON."`
}

func (c *changing) run(ctx context.Context, log *slog.Logger, change group.Change) error {
	if c.Timeout <= 0 {
		return usagef("--timeout is %s; it must be more than zero", c.Timeout)
	}
	// An unset variable in a script must not widen the change to every partition.
	if c.Partition != nil && len(c.Partition) == 0 {
		return usagef("--partition is empty; leave it out to mean all partitions")
	}
	for _, label := range c.Partition {
		tp, err := group.ParseLabel(label)
		if err != nil {
			return usagef("--partition: %w", err)
		}
		change.Only = append(change.Only, tp)
	}
	g, closeCluster, err := c.openGroup(log)
	if err != nil {
		return err
	}
	defer closeCluster()
	plan, err := g.Plan(ctx, change)
	if err != nil {
		return err
	}

	// The way back is printed before anything changes, also when the result is to be JSON.
	var w io.Writer = os.Stdout
	if c.JSON {
		w = os.Stderr
	}
	if err := writePlan(w, plan); err != nil {
		return err
	}
	if c.DryRun {
		fmt.Fprintln(w, "This was a dry run: nothing was changed.")
	} else {
		err = c.apply(ctx, w, g, plan)
	}
	if c.JSON {
		err = errors.Join(err, render.JSON(os.Stdout, plan))
	}
	return err
}

func (c *changing) apply(ctx context.Context, w io.Writer, g *group.Group, plan *group.Plan) error {
	all := render.Plural(len(plan.Steps), "partition")
	if plan.Members > 0 {
		fmt.Fprintf(w, "Asking the group's %s.\n", render.Plural(plan.Members, "member"))
	} else {
		fmt.Fprintln(w, "The group is stopped, so this is committed for its next start.")
	}
	err := g.Apply(ctx, plan, c.Timeout, func(followed int) { fmt.Fprintf(w, "%d of %s followed so far.\n", followed, all) })
	if err == nil {
		fmt.Fprintf(w, "Done: %s followed.\n", all)
	}
	return err
}

func writePlan(w io.Writer, plan *group.Plan) error {
	if plan.Undo == "" {
		return writePauses(w, plan)
	}
	table := render.NewTable(w, "TOPIC", "PARTITION", "FROM", "TO", "EFFECT")
	var replayed, skipped int64
	for _, step := range plan.Steps {
		effect := "none"
		if distance := *step.To - step.From; distance < 0 {
			replayed, effect = replayed-distance, "replays "+render.Count(-distance)
		} else if distance > 0 {
			skipped, effect = skipped+distance, "skips "+render.Count(distance)
		}
		if step.Paused {
			effect += " (stays paused)"
		}
		table.Row(step.Topic, step.Partition, step.From, *step.To, effect)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\nIn all this replays %s and skips %s.\nTo undo it, seek with: --to %s\n",
		render.Plural(replayed, "offset"), render.Count(skipped), render.Shell(plan.Undo))
	return err
}
