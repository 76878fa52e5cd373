package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/ops/group"
)

type lagCmd struct {
	source
	Watch    bool          `short:"w" help:"Keep printing, until interrupted."`
	Interval time.Duration `default:"2s" help:"The time between two looks of --watch."`
	JSON     bool          `help:"Print JSON; with --watch, a line for each look."`
}

// openGroup connects to the cluster of the group that the flags name.
func (s *source) openGroup(log *slog.Logger) (_ *group.Group, closeCluster func(), _ error) {
	cfg, sub, err := s.loadOne(needGroup)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := connect(cfg.Kafka, log)
	if err != nil {
		return nil, nil, err
	}
	return group.New(cluster, sub), cluster.Close, nil
}

func (c *lagCmd) Run(ctx context.Context, log *slog.Logger) error {
	if c.Interval < 100*time.Millisecond {
		return usagef("--interval is %s; it must be at least 100ms", c.Interval)
	}
	g, closeCluster, err := c.openGroup(log)
	if err != nil {
		return err
	}
	defer closeCluster()
	for previous := (*group.Lag)(nil); ; {
		lag, err := g.Lag(ctx)
		switch {
		case err == nil:
			if err := c.print(lag, previous); err != nil || !c.Watch {
				return err
			}
			previous = lag
		case previous == nil:
			return err
		case ctx.Err() == nil:
			// Whoever watches a group is likely to be watching it through trouble.
			log.Warn("cannot read the lag; trying again", "error", err)
		}
		select {
		case <-time.After(c.Interval):
		case <-ctx.Done():
			return nil
		}
	}
}

// print writes a whole screen at once, so that a watch does not flicker.
func (c *lagCmd) print(lag, previous *group.Lag) error {
	if c.JSON {
		return render.JSON(os.Stdout, lag)
	}
	var screen bytes.Buffer
	if c.Watch && isTerminal(os.Stdout) {
		screen.WriteString("\x1b[H\x1b[2J")
	} else if previous != nil {
		screen.WriteString("\n")
	}
	if err := writeLag(&screen, lag, previous); err != nil {
		return err
	}
	_, err := screen.WriteTo(os.Stdout)
	return err
}

func writeLag(w io.Writer, lag, previous *group.Lag) error {
	table := render.NewTable(w, "TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "UNFINISHED", "OLDEST", "OWNER")
	for _, p := range lag.Partitions {
		committed, behind, unfinished, age, owner := "-", "-", "-", "-", "-"
		if p.Committed != nil {
			committed, behind, unfinished = fmt.Sprint(*p.Committed), fmt.Sprint(*p.Lag), fmt.Sprint(*p.Unfinished)
		}
		if p.OldestAge != nil {
			age = render.Duration(*p.OldestAge)
		}
		if p.Owner != "" {
			owner = p.Owner
		}
		if p.Paused {
			owner += " (paused)"
		}
		table.Row(p.Topic, p.Partition, committed, p.End, behind, unfinished, age, owner)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	trend := ""
	if previous != nil {
		trend = fmt.Sprintf(" (%+.0f/s)", float64(lag.Total-previous.Total)/lag.At.Sub(previous.At).Seconds())
	}
	fmt.Fprintf(w, "\nTotal lag %s%s on %s. Group %s is %s, with %s.\n", render.Count(lag.Total), trend,
		render.Plural(len(lag.Partitions), "partition"), render.Text(lag.Group), lag.State, render.Plural(lag.Members, "member"))
	if lag.Unfinished < lag.Total {
		fmt.Fprintf(w, "Unfinished: %s. The rest of the lag is finished, and waits only for the commit to reach it.\n", render.Count(lag.Unfinished))
	}
	for _, member := range lag.Idle {
		fmt.Fprintf(w, "Idle, with no partitions: %s\n", render.Text(member))
	}
	return nil
}
