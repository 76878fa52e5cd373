// Package demo owns `pushka demo`: an embedded broker, sample orders and a sample app around a real sidecar,
// and the account of what became of the orders.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/ops/control"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

const (
	topic      = "orders"
	group      = "order-processors"
	partitions = 4
)

// ErrSettings marks a mistake in the Options.
var ErrSettings = errors.New("the demo cannot start")

// Options adjust a demo.
type Options struct {
	// Target sets target.url. Without a value the built-in app gets the records.
	Target config.Override
	// Overrides are any further settings of the sidecar.
	Overrides []config.Override
	// Keep makes the demo go on until ctx ends, as it always does with a Target.
	Keep    bool
	Out     io.Writer
	Log     *slog.Logger
	Version string
}

// pace is how many records to produce, and how fast.
type pace struct {
	perSecond int
	// total is 0 for no end.
	total int
}

var (
	briefPace   = pace{perSecond: 2000, total: 10_000}
	endlessPace = pace{perSecond: 100}
)

// demo is one run.
type demo struct {
	Options
	pace    pace
	broker  *broker
	app     *app // nil with the user's own
	cfg     *config.Config
	running control.Running
	// held is the key that was last said to be held, or empty.
	held string
}

// Run shows a sidecar at work, and ends with a summary. It fails if the built-in app's account and Kafka's differ.
func Run(ctx context.Context, o Options) (err error) {
	d := &demo{Options: o, pace: briefPace}
	if o.Keep || o.Target.Value != "" {
		d.pace = endlessPace
	}
	if d.broker, err = startBroker(o.Log); err != nil {
		return err
	}
	defer d.broker.close()
	if o.Target.Value == "" {
		if d.app, err = startApp(); err != nil {
			return err
		}
		defer d.app.close()
		d.Target.Value = d.app.url
	}
	if d.cfg, err = d.configure(); err != nil {
		return fmt.Errorf("%w: %w", ErrSettings, err)
	}
	if err := d.serve(ctx); err != nil {
		return err
	}
	return d.summarize()
}

func (d *demo) configure() (*config.Config, error) {
	settings := []config.Override{
		{Key: "kafka.brokers", Value: d.broker.address},
		{Key: "topics", Value: topic},
		{Key: "group", Value: group},
		// So that the demo runs beside anything, another demo included.
		{Key: "listen.metrics", Value: "127.0.0.1:0"},
		{Key: "listen.control", Value: "127.0.0.1:0"},
		// So that a record's whole life is seen within seconds.
		{Key: "retry.attempts", Value: "4"},
		{Key: "retry.backoff", Value: "100ms"},
		{Key: "retry.max_backoff", Value: "2s"},
		d.Target,
	}
	return config.Source{Overrides: append(settings, d.Overrides...)}.Load()
}

// serve runs the sidecar for as long as the show lasts, and until it has drained.
func (d *demo) serve(ctx context.Context) error {
	tasks, failed := errgroup.WithContext(context.WithoutCancel(ctx))
	// An interrupt ends the traffic first, so that the sidecar can catch up before it stops.
	serving, stop := context.WithCancel(failed)
	defer stop()
	process := control.Process{Version: d.Version, Flags: status.Flags{
		Kafka: []string{"--brokers", d.broker.address, "--topic", topic},
		App:   []string{"--target", config.PublicURL(d.Target.Value)},
	}}
	tasks.Go(func() error {
		return control.Serve(serving, d.cfg, d.Log, process, func(running control.Running) {
			d.running = running
			tasks.Go(func() error {
				defer stop()
				return d.show(serving, ctx.Done())
			})
		})
	})
	return tasks.Wait()
}

// show produces the traffic and prints figures, until all is finished, or until shortly after an interrupt.
func (d *demo) show(ctx context.Context, interrupt <-chan struct{}) error {
	const (
		ticksPerSecond = 20
		catchUpTime    = 2 * time.Second
	)
	d.introduce()
	ticker := time.NewTicker(time.Second / ticksPerSecond)
	defer ticker.Stop()
	var giveUp <-chan time.Time
	for tick := 0; ; {
		select {
		case <-ticker.C:
		case <-interrupt:
			d.printf("\nStopping. Interrupt again to skip the drain.\n")
			interrupt, giveUp = nil, time.After(catchUpTime)
			continue
		case <-giveUp:
			return nil
		case <-ctx.Done():
			return nil
		}
		d.tellOfHolds()
		if tick++; tick%ticksPerSecond == 0 {
			d.printFigures(tick / ticksPerSecond)
			d.broker.trim()
		}
		if giveUp == nil && (d.pace.total == 0 || d.broker.produced < d.pace.total) {
			if err := d.broker.produce(ctx, d.pace.perSecond/ticksPerSecond); err != nil {
				return err
			}
		} else if d.finished() >= d.broker.produced && d.held == "" {
			return nil
		}
	}
}
