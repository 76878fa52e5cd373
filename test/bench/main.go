// Command bench measures Pushka beside other gateways. It starts a broker and an app, runs each gateway in
// turn as a process of its own, and checks every run's order and completeness. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/test/bench/report"
)

type options struct {
	Scenarios []string `arg:"" optional:"" default:"targets" help:"Scenarios, groups of them, or all. The default is the group targets."`
	List      bool     `help:"List the scenarios and exit."`

	Broker   string         `enum:"kfake,kafka" default:"kfake" help:"kfake, or kafka for Apache Kafka through scripts/kafka."`
	Rounds   int            `default:"3" help:"How often each gateway runs."`
	Warmup   time.Duration  `default:"500ms" help:"Time from a run's first record to the start of its measurement."`
	Duration time.Duration  `default:"2s" help:"How long a run is measured."`
	Scale    float64        `default:"1" help:"Multiplies the size of every backlog."`
	Patience time.Duration  `default:"15s" help:"How long a gateway may make no progress before its run fails."`
	Only     *regexp.Regexp `placeholder:"REGEXP" help:"Run the gateways whose names match, in place of a scenario's usual ones."`

	Peers   string   `type:"existingdir" placeholder:"DIR" help:"A folder of launch scripts for Dapr and Bento."`
	Gateway []string `sep:"none" placeholder:"NAME:PROTOCOL:COMMAND" help:"Another gateway, as a shell command."`

	Pushka       []string `type:"existingfile" sep:"none" placeholder:"PATH" help:"Use this binary and build none. Repeat it to compare builds in turn."`
	Config       string   `placeholder:"YAML" help:"Settings to merge into Pushka's configuration, such as 'buffer: 32MiB'."`
	Subscription string   `placeholder:"YAML" help:"Settings to merge into its subscription, such as 'concurrency: {max: 64}'."`
	Env          []string `sep:"none" placeholder:"NAME=VALUE" help:"A variable for every gateway."`
	Profile      string   `placeholder:"DIR" help:"Save a CPU profile of each of the sidecar's measurements here."`

	JSON     bool   `xor:"format" help:"Print JSON, with every run."`
	Markdown bool   `xor:"format" help:"Print the tables as Markdown."`
	Update   string `type:"existingfile" placeholder:"PAGE" help:"Put the tables into this Markdown page, at its markers."`
	Chart    string `placeholder:"FILE" help:"Draw the first scenario as SVG."`
}

// usageError marks a mistake in the command line.
type usageError struct{ error }

func main() {
	playRole()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		if errors.As(err, new(usageError)) {
			os.Exit(2)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	var opts options
	if _, err := kong.Must(&opts, kong.Name("bench"), kong.Description("Measures Pushka beside other gateways.")).Parse(args); err != nil {
		return usageError{err}
	}
	if opts.List {
		return listScenarios(out)
	}
	matches, err := opts.matches()
	if err != nil {
		return usageError{err}
	}
	b, err := start(ctx, &opts, progress)
	if err != nil {
		return err
	}
	defer b.close()
	// What was measured before a failure or an interruption is still worth having.
	results, err := b.play(ctx, matches)
	if n := results.Failures(); n > 0 {
		err = errors.Join(err, fmt.Errorf("%d runs failed, for the reasons above", n))
	}
	return errors.Join(err, opts.write(out, results))
}

// Validate is called by kong.
func (o *options) Validate() error {
	if runtime.GOOS != "linux" {
		return errors.New("the benchmark reads other processes' CPU time and memory in a way that needs Linux")
	}
	if o.Rounds < 1 || o.Duration <= 0 || o.Warmup < 0 || o.Patience <= 0 || o.Scale <= 0 || o.Scale > 20 {
		return errors.New("--rounds, --duration, --patience and --scale must be above 0, --warmup at least 0, and --scale at most 20")
	}
	_, err := overlay(settings{}, o.Config, o.Subscription)
	return err
}

func (o *options) write(out io.Writer, results *report.Report) (err error) {
	if len(results.Scenarios) == 0 {
		return nil
	}
	switch {
	case o.JSON:
		err = render.JSON(out, results)
	case o.Markdown:
		err = results.Markdown(out)
	default:
		err = results.Text(out)
	}
	if o.Chart != "" {
		err = errors.Join(err, os.WriteFile(o.Chart, []byte(results.Chart(results.Scenarios[0])), 0o644))
	}
	if o.Update != "" {
		err = errors.Join(err, updatePage(o.Update, results))
	}
	return err
}

func updatePage(path string, results *report.Report) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	filled, err := results.Fill(string(page))
	return errors.Join(err, os.WriteFile(path, []byte(filled), 0o644))
}
