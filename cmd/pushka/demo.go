package main

import (
	"context"
	"errors"
	"os"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/ops/demo"
)

type demoCmd struct {
	Target string `placeholder:"URL" help:"Feed your own app, until interrupted, in place of the built-in one."`
	Mode   string `placeholder:"MODE" predictor:"mode" help:"How the app gets records: single (the default), batch or stream."`
	Keep   bool   `help:"Go on until interrupted, to look at the status page and try the other commands."`
	listeners
}

func (c *demoCmd) Run(ctx context.Context, logs logging) error {
	// The figures tell the story. Warnings matter only where they are about the user's own app.
	if logs.LogLevel == "info" {
		logs.LogLevel = map[bool]string{true: "error", false: "warn"}[c.Target == ""]
	}
	tuneRuntime(config.DefaultBuffer)
	err := demo.Run(ctx, demo.Options{
		Target:    config.Override{Origin: "--target", Key: "target.url", Value: c.Target},
		Overrides: append(c.overrides(), config.Override{Origin: "--mode", Key: "target.mode", Value: c.Mode}),
		Keep:      c.Keep,
		Out:       os.Stdout,
		Log:       logs.logger(os.Stderr),
		Version:   version(),
	})
	if errors.Is(err, demo.ErrSettings) {
		return usageError{err}
	}
	return err
}
