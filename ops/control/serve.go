package control

import (
	"context"
	"log/slog"
	"net"
	"net/http"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/publish"
	"github.com/pushka-sidecar/pushka/ops/telemetry"
	"github.com/pushka-sidecar/pushka/sidecar"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// Process is what a status report says of the program around the sidecar.
type Process struct {
	Version string
	// Flags need no Control: Serve adds the address that it listens on.
	Flags status.Flags
}

// Running describes a process whose listeners are up.
type Running struct {
	Sidecar                *sidecar.Sidecar
	MetricsURL, ControlURL string
}

// Serve runs a sidecar until ctx ends and it has drained, or until a fatal error. The listeners stay
// up through the drain. ready, if not nil, is called once they are up, and must not block.
func Serve(ctx context.Context, cfg *config.Config, log *slog.Logger, process Process, ready func(Running)) error {
	// A port that is taken must fail the start before the group hears of us.
	metricsListener, err := listen("listen.metrics", "tcp", cfg.Listen.Metrics)
	if err != nil {
		return err
	}
	defer metricsListener.Close()
	controlListener, err := listenControl(cfg.Listen.Control)
	if err != nil {
		return err
	}
	defer controlListener.Close()

	tel, err := telemetry.Start(ctx, process.Version, log)
	if err != nil {
		return err
	}
	defer flush(tel, log)
	s, err := sidecar.New(cfg, sidecar.Options{Log: log, Tracer: tel.Tracer()})
	if err != nil {
		return err
	}
	tel.Observe(s.Status)

	publisher := publish.New(s.Producer(), cfg.Publish)
	rpc := publisher.NewGRPCServer()
	defer rpc.Stop()
	metricsAddress, metricsURL := addressOf(metricsListener)
	controlAddress, controlURL := addressOf(controlListener)
	if controlAddress != config.DefaultControl {
		process.Flags.Control = []string{"--control", controlAddress}
	}
	a := &api{sidecar: s, version: process.Version, monitor: status.Monitor{Flags: process.Flags}}
	stop := start(a, log, map[net.Listener]http.Handler{
		metricsListener: probeHandler(s, tel.Handler()),
		controlListener: a.handler(publisher, rpc),
	})
	defer stop()

	log.Info("listening", "metrics", metricsAddress, "control", controlAddress)
	if ready != nil {
		ready(Running{s, metricsURL, controlURL})
	}
	return s.Run(ctx)
}

func flush(tel *telemetry.Telemetry, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), lastWords)
	defer cancel()
	if err := tel.Shutdown(ctx); err != nil {
		log.Warn("the last telemetry could not be exported", "error", err)
	}
}
