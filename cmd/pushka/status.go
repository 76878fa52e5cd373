package main

import (
	"context"
	"os"
	"time"

	"github.com/pushka-sidecar/pushka/internal/render"
)

type statusCmd struct {
	beside
	JSON bool `help:"Print JSON."`
}

func (c *statusCmd) Run(ctx context.Context) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	report, err := client.Status(ctx)
	if err != nil {
		return err
	}
	if c.JSON {
		return render.JSON(os.Stdout, report)
	}
	_, err = os.Stdout.WriteString(report.Text())
	return err
}
