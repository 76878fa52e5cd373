package main

import (
	"context"
	"errors"
	"log/slog"
	"net"

	"github.com/pushka-sidecar/pushka/ops/control"
)

type runCmd struct {
	source
	listeners
}

func (c *runCmd) Run(ctx context.Context, log *slog.Logger) error {
	cfg, err := c.load(needAll, c.overrides()...)
	if err != nil {
		return err
	}
	log.Info("starting", "version", version(), "subscriptions", cfg.Names())
	if unused := cfg.Kafka.Unused; len(unused) > 0 {
		log.Info("passing over properties that have no effect here", "properties", unused)
	}
	tuneRuntime(int64(cfg.Buffer))
	started := false
	err = control.Serve(ctx, cfg, log, control.Process{Version: version(), Flags: c.repeatable(cfg)}, func(control.Running) { started = true })
	// Until the start nothing is asked of the network but two ports, so any other failure is the
	// configuration's, such as a certificate that cannot be read.
	if err != nil && !started && !errors.As(err, new(*net.OpError)) {
		return usageError{err}
	}
	return err
}
